package layers

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// denseResizeLimit is the longest axis whose interpolation is undone by a matrix product. Beyond
// it, adding up the few taps of each position is faster.
const denseResizeLimit = 256

// resizeGradient transposes the resampling. It never works out where a position falls, since that
// depends on many attributes and on the runtime's rounding. Instead it has the node resample a
// known pattern, and reads the taps from the result.
func resizeGradient(c *call) []*ir.Value {
	if c.Text("mode", "nearest") != "nearest" {
		gradient := c.DY
		for _, axis := range slices.Backward(resizedAxes(c)) {
			gradient = undoInterpolation(c, gradient, axis)
		}
		return []*ir.Value{gradient}
	}
	if factors, ok := repeatFactors(c); ok {
		mean := ir.Op("AveragePool", c.DY).With("kernel_shape", factors).With("strides", factors)
		return []*ir.Value{mean.Scale(float64(tensor.Elements(factors)))}
	}
	return []*ir.Value{undoNearest(c)}
}

// repeatFactors reports whether the node just repeats each position of an image, and how often.
func repeatFactors(c *call) ([]int, bool) {
	scales := c.In(2).Constant()
	if scales == nil || c.X.Rank() < 3 || c.X.Rank() > 5 || scales.Len() != c.X.Rank() || c.Has("axes") ||
		c.Text("coordinate_transformation_mode", "") != "asymmetric" || c.Text("nearest_mode", "") != "floor" {
		return nil, false
	}
	factors := make([]int, scales.Len())
	for i := range factors {
		if factors[i] = int(scales.At(i)); float64(factors[i]) != scales.At(i) {
			return nil, false
		}
	}
	return factors[2:], allEqual(factors[:2], 1)
}

// undoNearest resamples the input's positions, counted from 1 so that 0 stands for extrapolation.
func undoNearest(c *call) *ir.Value {
	slots := elements(c.X).Add(ir.Ints(1))
	one := ir.Const(tensor.Scalar(int32(1)))
	positions := ir.Op("Range", one, slots.Cast(tensor.Int32).Scalar(), one).ReshapeLike(c.X)
	sources := c.Apply(positions, c.In(1), c.In(2), c.In(3)).With("extrapolation_value", 0.0).Out(0)
	sums := scatterAdd(slots, 0, sources.ReshapeTo(-1), c.DY.ReshapeTo(-1))
	return sums.Slice(0, 1, math.MaxInt).ReshapeLike(c.X)
}

// listedAxes returns the axes that the node's roi, scales and sizes speak of, in their order.
func listedAxes(c *call) []int {
	axes := c.Ints("axes")
	if len(axes) == 0 {
		return ir.Span(0, c.X.Rank())
	}
	for i, axis := range axes {
		axes[i] = c.X.Axis(axis)
	}
	return axes
}

// resizedAxes returns the listed axes, without those that the node leaves as they are.
func resizedAxes(c *call) []int {
	var resized []int
	for entry, axis := range listedAxes(c) {
		if !keepsAxis(c, entry, axis) {
			resized = append(resized, axis)
		}
	}
	return resized
}

func keepsAxis(c *call, entry, axis int) bool {
	x, y := c.X, c.Y
	switch scales := c.In(2).Constant(); {
	case axis == 0 && x.Rank() >= 4:
		return true // the runtime interpolates no batch of images
	case axis == 1 && x.Rank() >= 4 && x.Seen[3] != y.Seen[3]:
		return true // nor their channels, and those are evidently not last
	case crops(c):
		return false
	case hasSizes(c):
		return x.SameDim(axis, y, axis) && !keepsAspectRatio(c)
	default:
		return scales != nil && scales.At(entry) == 1
	}
}

func crops(c *call) bool { return c.Text("coordinate_transformation_mode", "") == "tf_crop_and_resize" }

func hasSizes(c *call) bool { return c.In(3) != nil && tensor.Elements(c.In(3).Seen) > 0 }

func keepsAspectRatio(c *call) bool {
	return hasSizes(c) && c.Text("keep_aspect_ratio_policy", "stretch") != "stretch"
}

// undoInterpolation maps one axis of the gradient from the output's size to the input's.
func undoInterpolation(c *call, gradient *ir.Value, axis int) *ir.Value {
	last := c.X.Rank() - 1
	length := c.X.Dim(axis)
	positions := ir.Iota(length)
	short := c.X.Shape[axis] <= denseResizeLimit && (c.X.Shape[axis] != tensor.Dynamic || last >= 3)
	if short || c.Int("antialias", 0) != 0 {
		weights := resampleRows(c, axis, positions.Unsqueeze(1).Equal(positions).Float())
		if axis == last-1 {
			return weights.MatMul(gradient)
		}
		return alongLastAxis(gradient, axis, last, func(v *ir.Value) *ir.Value { return v.MatMul(weights.Transpose(1, 0)) })
	}

	weights, sources := combTaps(c, axis, positions)
	return alongLastAxis(gradient, axis, last, func(v *ir.Value) *ir.Value {
		terms := ir.Op("Flatten", v).With("axis", last).Unsqueeze(1).Mul(weights).ReshapeTo(0, -1)
		sums := scatterAdd(shape(terms.Dim(0), length), 1, sources.ReshapeTo(1, -1).Expand(terms.Dims()), terms)
		return sums.Reshape(shape(v.DimRange(0, last), length))
	})
}

// combTaps returns the weight and the source of each tap, as tables [taps, output positions].
// Each comb is 1 at every few positions, so far apart that an output reads only one of them.
func combTaps(c *call, axis int, positions *ir.Value) (weights, sources *ir.Value) {
	taps := 2
	if c.Text("mode", "") == "cubic" {
		taps = 4
	}
	combs := ir.Op("Mod", positions, ir.Int(taps)).Equal(ir.Iota(ir.Ints(taps)).Unsqueeze(1)).Float()
	weights = resampleRows(c, axis, combs)

	// A float32 holds too few digits for a position times a weight, so it is sent in two halves.
	const base = 1 << 12
	digit := func(digits *ir.Value) *ir.Value {
		return ir.Op("Round", resampleRows(c, axis, combs.Mul(digits.Float())).Div(orOne(weights))).Cast(tensor.Int64)
	}
	sources = digit(positions.Div(ir.Int(base))).Mul(ir.Int(base)).Add(digit(ir.Op("Mod", positions, ir.Int(base))))
	return weights, ir.Op("Clip", sources, ir.Int(0), c.X.Dim(axis).Sub(ir.Ints(1)).Scalar())
}

// alongLastAxis applies a function to v with an axis and the last one swapped.
func alongLastAxis(v *ir.Value, axis, last int, apply func(*ir.Value) *ir.Value) *ir.Value {
	order := ir.Span(0, last+1)
	order[axis], order[last] = last, axis
	return apply(v.Transpose(order...)).Transpose(order...)
}

// resampleRows resamples each row of a matrix as the node does one axis of its input.
func resampleRows(c *call, axis int, rows *ir.Value) *ir.Value {
	listed := listedAxes(c)
	entry := slices.Index(listed, axis)
	width, target := companionAxis(c)

	var roi, scales, sizes *ir.Value
	if crops(c) {
		start, end := c.In(1).Slice(0, entry, entry+1), c.In(1).Slice(0, len(listed)+entry, len(listed)+entry+1)
		roi = ir.Concat(0, start, ir.Floats(0), end, ir.Floats(1))
	}
	if hasSizes(c) {
		sizes = shape(element(c.In(3), entry), target)
	} else {
		scales = ir.Concat(0, c.In(2).Slice(0, entry, entry+1), target.Float())
	}
	image := rows.Unsqueeze(0, 3).Expand(shape(1, 1, 1, width))
	resampled := c.Apply(image, roi, scales, sizes).With("axes", []int{2, 3}).With("extrapolation_value", 0.0).Out(0)
	return resampled.Slice(3, 0, 1).Squeeze(0, 3)
}

// companionAxis returns the size and the requested size of a second axis, along which a pattern is
// constant. It stands for the input's other axes, which matter in two ways. Under an aspect ratio
// policy one of them decides the scale. And the runtime only copies if no axis changes its size.
func companionAxis(c *call) (width, target *ir.Value) {
	if !keepsAspectRatio(c) {
		changes := c.Y.Dims().Sub(c.X.Dims()).Abs().SumKeep(0).Min(ir.Int(1))
		return ir.Ints(1), changes.Add(ir.Ints(1))
	}
	lengths := c.X.Dims().Gather(0, ir.Ints(listedAxes(c)...))
	choose := "ArgMin"
	if c.Text("keep_aspect_ratio_policy", "") == "not_smaller" {
		choose = "ArgMax"
	}
	deciding := ir.Op(choose, c.In(3).Float().Div(lengths.Float()))
	return lengths.Gather(0, deciding), c.In(3).Gather(0, deciding)
}
