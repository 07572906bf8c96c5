package autodiff

import (
	"cmp"
	"context"
	"fmt"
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

// inputAxis is one dynamic dimension of an input.
type inputAxis struct {
	input *ir.Value
	axis  int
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
			c.engine.pins = append(c.engine.pins, pin{node: c.Node, value: dim.input, want: []int{dim.axis}})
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
	isSize := func(v *ir.Value) bool {
		return v.From("Shape") != nil || v.From("Size") != nil || v.From("SequenceLength") != nil
	}
	isInput := func(v *ir.Value) bool { return v != nil && v.Producer == nil && v.Example != nil }
	return isInput(v) || slices.ContainsFunc(ir.SortedAfter(isSize, v), func(node *ir.Node) bool {
		return isRandom(node) || slices.ContainsFunc(node.Reads(), isInput)
	})
}

// settlePins makes static the input dimensions that pinned values may follow. The batch is spared
// if trials show that they do not follow it. That is evidence and not proof, so the graph also
// checks each value on every run.
func (e *Engine) settlePins(ctx context.Context) error {
	var computed []pin
	for _, p := range e.pins {
		if p.value.Producer == nil {
			inputAxis{p.value, p.want[0]}.fix()
		} else if len(p.want) > 0 {
			computed = append(computed, p)
		}
	}
	e.pins = nil
	if e.failure != nil || len(computed) == 0 || len(e.Blockers) > 0 {
		return e.failure
	}
	values := make([]*ir.Value, len(computed))
	for i, p := range computed {
		values[i] = p.value
	}
	batch, upstream := e.batchAxes(), ir.Leaves(values...)
	spareBatch := e.holdAtOtherSizes(ctx, computed, values, batch)
	for _, dim := range e.dynamicAxes() {
		if upstream[dim.input] && (!spareBatch || !slices.Contains(batch, dim)) {
			dim.fix()
		}
	}
	e.graph.Checks = append(e.graph.Checks, check(computed))
	return ctx.Err()
}

func (e *Engine) holdAtOtherSizes(ctx context.Context, pins []pin, values []*ir.Value, batch []inputAxis) bool {
	if len(batch) == 0 {
		return false
	}
	size := batch[0].input.Seen[batch[0].axis]
	for _, other := range []int{1, size + 1, max(size-1, 3)} {
		overrides := map[string]*tensor.Tensor{}
		for _, dim := range batch {
			overrides[dim.input.Name] = resized(dim.input.Example, dim.axis, other)
		}
		answers, err := e.evaluate(ctx, values, overrides)
		if err != nil || !slices.EqualFunc(answers, pins, func(got []int, p pin) bool { return slices.Equal(got, p.want) }) {
			return false
		}
	}
	return true
}

// check returns a value whose computation fails unless the pins hold.
func check(pins []pin) *ir.Value {
	var got []*ir.Value
	var want []int
	for _, p := range pins {
		got = append(got, p.value.Cast(tensor.Int64).ReshapeTo(len(p.want)))
		want = append(want, p.want...)
	}
	distance := ir.Concat(0, got...).Sub(ir.Ints(want...)).Abs().SumKeep(0)
	checked := ir.Ints(0).Gather(0, distance)
	checked.Producer.Name = fmt.Sprintf("a size that the gradient of %s or a later node relies on has changed with the data", pins[0].node.Label())
	return checked
}

func (e *Engine) dynamicAxes() []inputAxis {
	var axes []inputAxis
	for _, input := range e.graph.Inputs {
		for axis, size := range input.Shape {
			if size == tensor.Dynamic {
				axes = append(axes, inputAxis{input, axis})
			}
		}
	}
	return axes
}

// batchAxes guesses which axes count examples: the first dynamic one, and in each other input the
// axis of the same size that shares its name, or else comes first.
func (e *Engine) batchAxes() []inputAxis {
	var batch []inputAxis
	axes := e.dynamicAxes()
	for _, input := range e.graph.Inputs {
		best := -1
		for i, dim := range axes {
			if dim.input != input || dim.size() != axes[0].size() {
				continue
			}
			if best < 0 || dim.name() == axes[0].name() && axes[best].name() != dim.name() {
				best = i
			}
		}
		if best >= 0 {
			batch = append(batch, axes[best])
		}
	}
	return batch
}

func (d inputAxis) size() int { return d.input.Seen[d.axis] }

func (d inputAxis) name() string {
	if d.axis >= len(d.input.DimNames) {
		return ""
	}
	return d.input.DimNames[d.axis]
}

func (d inputAxis) fix() {
	d.input.Shape = slices.Clone(d.input.Shape)
	d.input.Shape[d.axis] = d.size()
}

// resized cuts or repeats t along an axis.
func resized(t *tensor.Tensor, axis, size int) *tensor.Tensor {
	shape := slices.Clone(t.Shape())
	old := shape[axis]
	shape[axis] = size
	out, err := tensor.Zeros(t.DType(), shape...)
	if err != nil || t.Len() == 0 {
		return out
	}
	stride := t.DType().Size()
	for _, dim := range shape[axis+1:] {
		stride *= dim
	}
	for row := range len(out.Bytes()) / stride {
		from := row/size*old + row%size%old
		copy(out.Bytes()[row*stride:], t.Bytes()[from*stride:(from+1)*stride])
	}
	return out
}
