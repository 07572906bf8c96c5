package autodiff

import (
	"cmp"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// pin is an integer value that a rule has taken to be constant.
type pin struct {
	node  *ir.Node
	value *ir.Value
	want  []int
}

// Pin returns the size of an axis as a number. If the size is dynamic, the input dimensions that
// it follows become static, so the graph serves fewer shapes. Prefer [ir.Value.Dim].
func (c *Call) Pin(v *ir.Value, axis int) int {
	axis = v.Axis(axis)
	if v.Shape[axis] != tensor.Dynamic {
		return v.Shape[axis]
	}
	size := v.Seen[axis]
	for _, dim := range c.engine.dynamicAxes() {
		if v.SameDim(axis, dim.input, dim.axis) {
			c.engine.pinnedAxes = append(c.engine.pinnedAxes, dim)
			return size
		}
	}
	c.engine.pins = append(c.engine.pins, pin{node: c.Node, value: v.Dim(axis), want: []int{size}})
	return size
}

// PinInts returns the elements of an integer or boolean value as numbers, pinning the input
// dimensions that they follow. It reports false if they depend on what the inputs hold.
func (c *Call) PinInts(v *ir.Value) ([]int, bool) {
	if values, ok := v.ConstInts(); ok {
		return values, true
	}
	if FollowsData(v) {
		return nil, false
	}
	values, ok := c.Peek(v)
	if ok {
		c.engine.pins = append(c.engine.pins, pin{node: c.Node, value: v, want: slices.Clone(values)})
	}
	return values, ok
}

// Peek returns what an integer or boolean value holds in the probe. Other runs may differ.
func (c *Call) Peek(v *ir.Value) ([]int, bool) {
	if values, ok := c.engine.observed[v.Source()]; ok {
		return slices.Clone(values), true
	}
	answers, err := c.engine.evaluate(c.ctx, []*ir.Value{v}, nil)
	if err != nil {
		c.engine.failure = cmp.Or(c.engine.failure, err)
		return nil, false
	}
	return answers[0], true
}

// FollowsData reports whether v depends on more of the inputs than their shapes.
func FollowsData(v *ir.Value) bool {
	isInput := func(v *ir.Value) bool { return v != nil && v.Producer == nil && v.Example != nil }
	return isInput(v) || slices.ContainsFunc(ir.SortedAfter(isSize, v), func(node *ir.Node) bool {
		return IsRandom(node) || slices.ContainsFunc(node.Reads(), isInput)
	})
}

func isSize(v *ir.Value) bool {
	return v.From("Shape") != nil || v.From("Size") != nil || v.From("SequenceLength") != nil
}
