package normalize

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// flattenSoftmax spells out that the older operators treat all axes from the given one as one.
func flattenSoftmax(node *ir.Node) error {
	x, axis := node.In(0), node.Int("axis", 1)
	if axis == -1 {
		return nil
	}
	rows := ir.Op("Flatten", x).With("axis", axis)
	return replace(node, ir.Op("Reshape", ir.Op(node.Op, rows), ir.Op("Shape", x)))
}

// refineSoftmax undoes flattenSoftmax where a single axis is longer than 1.
func refineSoftmax(reshape *ir.Node) bool {
	if reshape.Operator() != "Reshape" || reshape.Opset != 0 {
		return false
	}
	softmax, shape := reshape.In(0).Producer, reshape.In(1).From("Shape")
	if softmax == nil || shape == nil || !slices.Contains([]string{"Softmax", "LogSoftmax", "Hardmax"}, softmax.Op) {
		return false
	}
	x, flatten := shape.In(0), softmax.In(0).From("Flatten")
	if flatten == nil || flatten.In(0) != x {
		return false
	}
	long := slices.DeleteFunc(ir.Span(x.Axis(flatten.Int("axis", 1)), x.Rank()), func(axis int) bool { return x.Shape[axis] == 1 })
	if len(long) > 1 {
		return false
	}
	direct := ir.Op(softmax.Op, x).With("axis", append(long, -1)[0])
	direct.Producer.Name = softmax.Name
	reshape.Out(0).Become(direct)
	return true
}
