package autodiff

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Unbroadcast sums a gradient down to the shape of x. The gradient has the shape that x and the
// operands broadcast to, except that its last matrixAxes axes are x's own already.
//
// Whether a dynamic axis was stretched can differ from run to run, so unless the facts rule it
// out the graph decides at run time.
func Unbroadcast(gradient, x *ir.Value, matrixAxes int, operands ...*ir.Value) *ir.Value {
	operands = slices.DeleteFunc(slices.Clone(operands), func(v *ir.Value) bool { return v == nil })
	rank := x.Rank()
	for _, operand := range operands {
		rank = max(rank, operand.Rank())
	}
	gradient = gradient.Sum(ir.Span(0, rank-x.Rank())...)

	var stretched []int
	for axis := range x.Rank() - matrixAxes {
		fromEnd := axis - x.Rank()
		if !slices.ContainsFunc(operands, func(other *ir.Value) bool { return mayStretch(other, x, fromEnd) }) {
			continue
		}
		if x.Shape[axis] == tensor.Dynamic {
			return SumTo(gradient, x)
		}
		stretched = append(stretched, axis)
	}
	return gradient.SumKeep(stretched...)
}

// mayStretch reports whether other can be longer than x on an axis that is counted from the end.
func mayStretch(other, x *ir.Value, axis int) bool {
	if other.Axis(axis) < 0 || other.Shape[other.Axis(axis)] == 1 || x.SameDim(axis, other, axis) {
		return false
	}
	size := x.Shape[x.Axis(axis)]
	return size == 1 || size == tensor.Dynamic
}

// SumTo sums a gradient of the rank of x along the axes on which, at run time, their sizes differ.
func SumTo(gradient, x *ir.Value) *ir.Value {
	differs := ir.Op("Shape", gradient).Equal(x.Dims()).Not()
	axes := ir.Op("NonZero", differs).Squeeze(0)
	return ir.Op("ReduceSum", gradient, axes).With("noop_with_empty_axes", 1)
}
