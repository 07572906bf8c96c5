package rules

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Attention splits its heads with a chain of transposes and reshapes, and each transpose is a copy.
// These lowerings put the transposes last, where they merge into one that a product can absorb.
// They give facts to all that they build, since another probe would cost more than they save.

// delayed is the operator whose first input alone has a gradient, and which moves ahead of a Transpose.
func delayed(rule func(c *call) *ir.Value, swap func(c *call, source *ir.Value, order []int) *ir.Value) operator {
	o := gradient(rule)
	o.Lower = func(c *call) []*ir.Value {
		if inner := c.X.From("Transpose"); inner != nil && inner.In(0).Known() && c.Y.Known() {
			if y := swap(c, inner.In(0), permutation(inner)); y != nil {
				return list(y)
			}
		}
		return nil
	}
	return o
}

// transposedInto transposes v, which thereby takes the shape of y.
func transposedInto(y, v *ir.Value, order []int) *ir.Value {
	back := ir.Inverse(order)
	v.Facts = ir.Facts{DType: y.DType, Shape: ir.Permuted(y.Shape, back), Seen: ir.Permuted(y.Seen, back), Symbols: ir.Permuted(y.Symbols, back)}
	return v.Transpose(order...)
}

func mergeTransposes(c *call, _ *ir.Value, _ []int) *ir.Value {
	if !c.X.From("Transpose").Has("perm") {
		return nil
	}
	return c.X.Transpose(permutation(c.Node)...)
}

// without returns the order that is left of a transpose once some axes of its source are dropped.
func without(order, dropped []int) []int {
	kept := slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return slices.Contains(dropped, axis) })
	sorted := slices.Sorted(slices.Values(kept))
	for i, axis := range kept {
		kept[i] = slices.Index(sorted, axis)
	}
	return kept
}

func squeezeFirst(c *call, source *ir.Value, order []int) *ir.Value {
	axes, known := c.In(1).ConstInts()
	if !known || len(axes) == 0 || c.Y.Rank() == 0 {
		return nil
	}
	for i, axis := range axes {
		axes[i] = order[c.X.Axis(axis)]
	}
	return transposedInto(c.Y, source.Squeeze(axes...), without(order, axes))
}

func selectFirst(c *call, source *ir.Value, order []int) *ir.Value {
	axis := order[c.X.Axis(c.Int("axis", 0))]
	if c.In(1).Constant() == nil || c.In(1).Rank() > 0 || axis == len(order)-1 { // selecting along the last axis would copy single values
		return nil
	}
	return transposedInto(c.Y, source.Gather(axis, c.In(1)), without(order, []int{axis}))
}

// regroupFirst serves a Reshape that regroups only leading axes, which were neighbours before the transpose too.
func regroupFirst(c *call, source *ir.Value, order []int) *ir.Value {
	from, to := c.X.Rank(), c.Y.Rank()
	for from > 1 && to > 1 && c.X.SameDim(from-1, c.Y, to-1) {
		from, to = from-1, to-1
	}
	if from == c.X.Rank() || !slices.Equal(order[:from], ir.Span(order[0], order[0]+from)) || mayCopySizes(c) {
		return nil
	}
	first := order[0]
	regrouped := ir.Span(first, first+to)
	for _, axis := range order[from:] {
		if axis > first {
			axis += to - from
		}
		regrouped = append(regrouped, axis)
	}
	shape := c.In(1).Gather(0, ir.Ints(ir.Inverse(regrouped)...))
	shape.Facts = ir.Facts{DType: tensor.Int64, Shape: []int{c.Y.Rank()}, Seen: []int{c.Y.Rank()}}
	return transposedInto(c.Y, ir.Op("Reshape", source, shape).With("allowzero", 1), regrouped)
}

// mayCopySizes reports whether a Reshape may state a 0, which stands for its input's size on that axis.
func mayCopySizes(c *call) bool {
	return c.Int("allowzero", 0) == 0 && !isSizes(c.In(1))
}

// isSizes reports whether a list holds only sizes of axes, and constants other than 0.
func isSizes(v *ir.Value) bool {
	if values, known := v.ConstInts(); known {
		return !slices.Contains(values, 0)
	}
	switch node := v.Source().Producer; {
	case node == nil:
		return false
	case node.Operator() == "Concat":
		return !slices.ContainsFunc(node.Inputs, func(part *ir.Value) bool { return !isSizes(part) })
	case slices.Contains([]string{"Slice", "Gather", "Reshape", "Squeeze", "Unsqueeze"}, node.Operator()):
		return isSizes(node.In(0))
	default:
		return node.Operator() == "Shape"
	}
}
