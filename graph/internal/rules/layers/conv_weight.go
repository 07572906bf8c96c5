package layers

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// narrowProduct is the width up to which a factor is better on the right of a matrix product: the
// runtime copies that side into its own layout.
const narrowProduct = 128

// largestColumns bounds the values that may be gathered under the taps, for each example.
var largestColumns = 1 << 24

// weightGradient multiplies dy by the source's values under each tap. The runtime's Gather copies
// whole rows, so the forms differ in which axis they put last to make those rows long.
func (k convolution) weightGradient(source, dy *ir.Value) *ir.Value {
	var gradient *ir.Value
	switch {
	case allEqual(k.kernel, 1) && k.groups == 1 && k.unpadded():
		gradient = k.pointwiseWeightGradient(source, dy)
	case k.inputs*tensor.Elements(k.kernel)*k.positions > largestColumns:
		gradient = k.convolvedWeightGradient(source, dy)
	case k.groups == 1 && k.inputs > k.batch:
		gradient = k.channelsLastWeightGradient(source, dy)
	default:
		gradient = k.batchLastWeightGradient(source, dy)
	}
	return gradient.ReshapeTo(k.weightShape()...)
}

// pointwiseWeightGradient needs no taps. It sums one product for each example, unless those
// products would be larger than the maps, which it then transposes for a single one.
func (k convolution) pointwiseWeightGradient(source, dy *ir.Value) *ir.Value {
	if !allEqual(k.strides, 1) {
		source = ir.Op("Slice", source, k.before, k.source, k.axes(), ir.Ints(k.strides...))
	}
	source, dy = source.ReshapeTo(0, 0, -1), dy.ReshapeTo(0, 0, -1)
	if k.inputs*k.outputs <= k.positions*(k.inputs+k.outputs) {
		return rowProducts(dy, source, k.outputs, k.inputs).Sum(0)
	}
	byChannel := func(v *ir.Value) *ir.Value { return v.Transpose(1, 0, 2).ReshapeTo(0, -1) }
	return ir.Gemm(byChannel(dy), byChannel(source), false, true)
}

func (k convolution) channelsLastWeightGradient(source, dy *ir.Value) *ir.Value {
	padded := padSpatial(channelsLast(source, k.rank()), k.before, k.after, 1).ReshapeTo(0, -1, k.inputs)
	columns := padded.Gather(1, k.taps().Transpose(1, 0)).ReshapeTo(-1, tensor.Elements(k.kernel)*k.inputs)
	rows := channelsLast(dy, k.rank()).ReshapeTo(-1, k.outputs)
	if k.outputs <= narrowProduct {
		return ir.Gemm(columns, rows, true, false).ReshapeTo(-1, k.inputs, k.outputs).Transpose(2, 1, 0)
	}
	return ir.Gemm(rows, columns, true, false).ReshapeTo(k.outputs, -1, k.inputs).Transpose(0, 2, 1)
}

func (k convolution) batchLastWeightGradient(source, dy *ir.Value) *ir.Value {
	padded := padSpatial(source, k.before, k.after, 2).ReshapeTo(0, 0, -1).Transpose(1, 2, 0)
	outputs, taps := k.outputs/k.groups, k.inputs/k.groups*tensor.Elements(k.kernel)
	columns := padded.Gather(1, k.taps()).ReshapeTo(k.groups, taps, -1)
	rows := dy.ReshapeTo(0, -1).Transpose(1, 0).ReshapeTo(k.groups, outputs, -1)
	return rowProducts(rows, columns, outputs, taps)
}

// convolvedWeightGradient takes the examples as channels, and dy as the kernel. It is slower than
// gathering, but needs no copy of the source for each tap.
func (k convolution) convolvedWeightGradient(source, dy *ir.Value) *ir.Value {
	swapped := append([]int{1, 0}, ir.Span(2, 2+k.rank())...)
	padded := padSpatial(source, k.before, k.after, 2)
	images := padded.ReshapeTo(0, k.groups, k.inputs/k.groups, -1).Transpose(2, 1, 0, 3).
		Reshape(shape(k.inputs/k.groups, -1, k.before.Add(k.source).Add(k.after)))
	taps := ir.Op("Conv", images, dy.Transpose(swapped...)).
		With("strides", k.dilations).With("dilations", k.strides).With("group", k.groups)
	return k.trimTaps(taps).Transpose(swapped...)
}

// trimTaps cuts off the further taps that come of source positions which no window reached.
func (k convolution) trimTaps(taps *ir.Value) *ir.Value {
	return ir.Op("Slice", taps, ir.Ints(repeated(0, k.rank())...), ir.Ints(k.kernel...), k.axes())
}

// rowProducts is transposedProduct with the factor that has fewer rows on the right. A single row
// stays on the left, where the runtime has a kernel for it.
func rowProducts(a, b *ir.Value, aRows, bRows int) *ir.Value {
	if aRows > 1 && aRows < bRows {
		return transposedProduct(b, a).Transpose(0, 2, 1)
	}
	return transposedProduct(a, b)
}

// channelsLast moves the channels behind a number of spatial axes.
func channelsLast(v *ir.Value, rank int) *ir.Value {
	return v.Transpose(append(append([]int{0}, ir.Span(2, 2+rank)...), 1)...)
}
