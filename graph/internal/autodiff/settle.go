package autodiff

import (
	"context"
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// inputAxis is one dynamic dimension of an input.
type inputAxis struct {
	input *ir.Value
	axis  int
}

// settlePins makes static the input dimensions that pinned values may follow. The batch is spared
// if trials show that it does not move the sizes that they are computed from. That is evidence and
// not proof, so the graph also checks each value on every run.
func (e *Engine) settlePins(ctx context.Context) error {
	for _, dim := range e.pinnedAxes {
		dim.fix()
	}
	pins := slices.DeleteFunc(e.pins, func(p pin) bool { return len(p.want) == 0 })
	e.pins, e.pinnedAxes = nil, nil
	if e.failure != nil || len(pins) == 0 || len(e.Blockers) > 0 {
		return e.failure
	}
	sizes, batch := sizesBehind(pins), e.batchAxes()
	upstream, spareBatch := ir.Leaves(sizes...), e.ignoreBatch(ctx, sizes, batch)
	for _, dim := range e.dynamicAxes() {
		if upstream[dim.input] && (!spareBatch || !slices.Contains(batch, dim)) {
			dim.fix()
		}
	}
	if len(sizes) > 0 {
		e.graph.Checks = append(e.graph.Checks, check(pins))
	}
	return ctx.Err()
}

// sizesBehind returns the dimensions, lengths and ranks that pinned values are computed from.
func sizesBehind(pins []pin) []*ir.Value {
	var sizes, roots []*ir.Value
	for _, p := range pins {
		roots = append(roots, p.value)
	}
	ir.SortedAfter(func(v *ir.Value) bool {
		node := v.Source().Producer
		picksSizes := node != nil && (node.Op == "Gather" || node.Op == "Slice") && isSize(node.In(0))
		if picksSizes || isSize(v) {
			sizes = append(sizes, v)
		}
		return picksSizes || isSize(v)
	}, roots...)
	return sizes
}

// ignoreBatch reports whether values stay the same at a few other batch sizes.
func (e *Engine) ignoreBatch(ctx context.Context, values []*ir.Value, batch []inputAxis) bool {
	if len(batch) == 0 {
		return false
	}
	var first [][]int
	for _, size := range slices.Compact([]int{1, batch[0].size(), batch[0].size() + 1, batch[0].size() + 2}) {
		overrides := map[string]*tensor.Tensor{}
		for _, dim := range batch {
			overrides[dim.input.Name] = resized(dim.input.Example, dim.axis, size)
		}
		answers, err := e.evaluate(ctx, values, overrides)
		if err != nil || first != nil && !slices.EqualFunc(answers, first, slices.Equal) {
			return false
		}
		first = answers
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
	indices := make([]int, size)
	for i := range indices {
		indices[i] = i % max(t.Shape()[axis], 1)
	}
	if taken, err := t.Take(axis, indices); err == nil {
		return taken
	}
	return t
}
