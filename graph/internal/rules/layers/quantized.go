package layers

import (
	"cmp"
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The rules here leave the forward pass as it is, and differentiate it as if nothing were rounded.
// The gradient of an integer is a float: the slope by the number that it holds.
// Weights are expanded only after a gradient exists. The runtime would otherwise expand every layer's
// as it loads the graph, or as a step begins, and keep them all.

func quantizeGradient(c *call) []*ir.Value {
	if c.Y.DType.Size() == 0 {
		return c.Refuse("it quantises to a type other than integers of 8 or 16 bits")
	}
	const halfAStep = 0.51 // with room for float32's own rounding
	step := stepOf(c)
	unsaturated := c.X.Sub(dequantized(c, c.Y, c.In(2))).Div(step).Abs().Less(ir.Float(halfAStep))
	return []*ir.Value{c.DY.Div(step).Mul(unsaturated.Float())}
}

func dequantizeGradient(c *call) []*ir.Value { return []*ir.Value{c.DY.Mul(stepOf(c))} }

func dynamicQuantizeGradient(c *call) []*ir.Value { return []*ir.Value{c.DY.Div(c.Out(1))} }

// stepOf returns the scale of each element of a QuantizeLinear or DequantizeLinear.
func stepOf(c *call) *ir.Value {
	if scale := c.In(1); scale.Static() && tensor.Elements(scale.Shape) == 1 {
		return scale.Scalar()
	}
	return dequantized(c, ir.Op("ConstantOfShape", c.X.Dims()).With("value", tensor.Vector[int8](1)), nil)
}

// dequantized applies the scales of a QuantizeLinear or DequantizeLinear to integers.
func dequantized(c *call, integers, zero *ir.Value) *ir.Value {
	return ir.Op("DequantizeLinear", integers, c.In(1), zero).With("axis", c.Int("axis", 1)).With("block_size", c.Int("block_size", 0))
}

func matMulIntegerGradient(c *call) []*ir.Value { return integerProduct(c, c.DY, c.In(2), c.In(3)) }

func matMulIntegerToFloatGradient(c *call) []*ir.Value {
	return withBias(c, 6, integerProduct(c, c.DY.Mul(c.In(2).Mul(c.In(3))), c.In(4), c.In(5)))
}

func dynamicQuantizeMatMulGradient(c *call) []*ir.Value {
	return withBias(c, 4, integerProduct(c, c.DY.Mul(c.In(2)), nil, c.In(3)))
}

// integerProduct returns the gradients of the product of the first two inputs, less their zero points.
func integerProduct(c *call, dy, leftZero, rightZero *ir.Value) []*ir.Value {
	left, right := c.X, c.In(1)
	if left.Rank() < 2 || right.Rank() < 2 {
		return c.Refuse("one of its factors is a vector")
	}
	swapped := func(v *ir.Value, rank int) *ir.Value {
		return v.Transpose(append(ir.Span(0, rank-2), rank-1, rank-2)...)
	}
	dLeft := dy.MatMul(swapped(centered(right.After(dy), rightZero), right.Rank()))
	dRight := swapped(centered(left, leftZero), left.Rank()).MatMul(dy)
	return []*ir.Value{autodiff.Unbroadcast(dLeft, left, 2, right), autodiff.Unbroadcast(dRight, right, 2, left)}
}

func convIntegerGradient(c *call) []*ir.Value {
	zero := c.In(3)
	if zero != nil {
		zero = zero.Reshape(shape(-1, repeated(1, c.X.Rank()-1)))
	}
	conv := newConvolution(c, slidingWindow(c, kernelOf(c)), c.Y)
	return []*ir.Value{conv.sourceGradient(c.DY, centered(c.In(1).After(c.DY), zero))}
}

// packedLayer is a MatMulNBits.
type packedLayer struct {
	*call
	inputs, outputs, bits, block, blocks int
}

func newPackedLayer(c *call) packedLayer {
	l := packedLayer{call: c, inputs: c.Int("K", 1), outputs: c.Int("N", 1), bits: c.Int("bits", 4), block: c.Int("block_size", 1)}
	l.blocks = (l.inputs + l.block - 1) / l.block
	return l
}

// zeros returns the zero points as floats of [outputs, blocks, 1], once a value exists, or nil if the layer has none.
func (l packedLayer) zeros(awaited *ir.Value) *ir.Value {
	given := l.In(3)
	if given == nil {
		return nil
	}
	if !given.DType.IsFloat() {
		given = interleave(unpack(given.After(awaited), l.bits))
	}
	return given.ReshapeTo(l.outputs, -1, 1).Slice(1, 0, l.blocks)
}

func (l packedLayer) isCustom() bool {
	return custom.Serves(l.call) && l.bits == 4 && l.inputs%l.block == 0 && l.In(4) == nil
}

func (l packedLayer) times(x *ir.Value, transpose bool) *ir.Value {
	return custom.QuantizedLinear(x, l.In(1).ReshapeTo(l.outputs, l.blocks, l.block/2), l.In(2), l.zeros(x), transpose)
}

// customMatMulNBits spares the runtime expanding the whole of a weight that is an input, in every run.
func customMatMulNBits(c *call) []*ir.Value {
	l := newPackedLayer(c)
	if !l.isCustom() {
		return nil
	}
	y := l.times(c.X, true)
	if bias := c.In(5); bias != nil {
		y = y.Like(c.Y).Add(bias)
	}
	return []*ir.Value{y}
}

// matMulNBitsGradient, in standard operators, takes one product for each place in a byte and interleaves those.
// That spares a pass over the weights, which are far larger.
func matMulNBitsGradient(c *call) []*ir.Value {
	if c.In(4) != nil {
		return c.Refuse("its blocks are reordered by g_idx, which is not supported")
	}
	l := newPackedLayer(c)
	if l.isCustom() {
		c.Replace(customMatMulNBits(c)...)
		return withBias(c, 5, []*ir.Value{l.times(c.DY, false)})
	}
	scales, zeros := c.In(2).ReshapeTo(l.outputs, l.blocks, 1), cmp.Or(l.zeros(c.DY), ir.Float(math.Exp2(float64(l.bits-1))))
	rows := c.DY.ReshapeTo(-1, l.outputs)
	places := unpack(c.In(1).After(c.DY).ReshapeTo(l.outputs, l.blocks, -1), l.bits)
	for i, digits := range places {
		places[i] = rows.MatMul(digits.Sub(zeros).Mul(scales).ReshapeTo(l.outputs, -1))
	}
	dx := interleave(places).ReshapeTo(-1, l.blocks*l.block).Slice(1, 0, l.inputs)
	return withBias(c, 5, []*ir.Value{dx.ReshapeLike(c.X)})
}

// unpack returns the numbers of so many bits that bytes hold, as floats, the lowest first.
func unpack(bytes *ir.Value, bits int) []*ir.Value {
	var places []*ir.Value
	rest, base := bytes.Float(), math.Exp2(float64(bits))
	for range 8/bits - 1 {
		higher := ir.Op("Floor", rest.Scale(1/base))
		places, rest = append(places, rest.Sub(higher.Scale(base))), higher
	}
	return append(places, rest)
}

// interleave stacks values along a new last axis.
func interleave(values []*ir.Value) *ir.Value {
	columns := make([]*ir.Value, len(values))
	for i, v := range values {
		columns[i] = v.Unsqueeze(-1)
	}
	return ir.Concat(-1, columns...)
}

func centered(integers, zero *ir.Value) *ir.Value {
	if zero == nil {
		return integers.Float()
	}
	return integers.Float().Sub(zero.Float())
}

// withBias adds the gradient of a bias on the last axis, which is that input of the node.
func withBias(c *call, input int, gradients []*ir.Value) []*ir.Value {
	all := make([]*ir.Value, input+1)
	copy(all, gradients)
	all[input] = c.DY.Sum(ir.Span(0, c.Y.Rank()-1)...)
	return all
}
