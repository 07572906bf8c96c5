package graph

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// fixRows makes axis 0 static in a chunked graph, and in one for single examples, which then has
// no sizes to work out at run time.
func (b *builder) fixRows() {
	for _, input := range b.fed {
		if input.Rank() > 0 && input.Shape[0] == tensor.Dynamic && (b.chunk > 0 || b.singleRows()) {
			input.Shape = slices.Clone(input.Shape)
			input.Shape[0] = batch.Rows(input.Example)
		}
	}
	if b.chunk > 0 && b.mismatch.Rows > b.chunk && b.differentiates() {
		b.warn(fmt.Sprintf("the graph's batch size is fixed at %d and cannot be freed, so larger batches run in pieces; "+
			"an export with a dynamic batch would train faster", b.chunk))
	}
	if b.chunk > 1 {
		b.rows = &ir.Value{Facts: ir.Facts{DType: tensor.Int64, Shape: []int{1}}}
	}
}

func (b *builder) singleRows() bool {
	return !slices.ContainsFunc(b.fed, func(input *ir.Value) bool {
		return input.Rank() > 0 && input.Shape[0] == tensor.Dynamic && batch.Rows(input.Example) != 1
	})
}

// trim cuts the padding off a chunk's value, whose examples lie along the given axis.
func (b *builder) trim(v *ir.Value, axis int) *ir.Value {
	if !b.isPadded(v, axis) {
		return v
	}
	trimmed := ir.Op("Slice", v, ir.Ints(0), b.realEntries(v, axis), ir.Ints(axis))
	trimmed.Facts = ir.Facts{DType: v.DType, Shape: slices.Clone(v.Shape), Seen: v.Seen}
	trimmed.Shape[axis] = tensor.Dynamic
	return trimmed
}

func (b *builder) isPadded(v *ir.Value, axis int) bool {
	return b.rows != nil && axis >= 0 && axis < len(v.Seen) && v.Seen[axis]%b.chunk == 0
}

// realEntries allows for several entries per example, as flattened tokens have.
func (b *builder) realEntries(v *ir.Value, axis int) *ir.Value {
	return v.Dim(axis).Div(ir.Ints(b.chunk)).Mul(b.rows)
}

// pad gives the gradient of v, which was trimmed along axis 0, zeros for the padding.
func (b *builder) pad(gradient, v *ir.Value) *ir.Value {
	if b.rows == nil {
		return gradient
	}
	return ir.Op("Pad", gradient, ir.Concat(0, ir.Ints(0), v.Dim(0).Sub(b.realEntries(v, 0))), nil, ir.Ints(0))
}

// addInputs puts, before each of the graph's inputs, whatever turns the caller's tensor into it.
func (b *builder) addInputs() {
	inputs := slices.DeleteFunc(b.g.Inputs, func(v *ir.Value) bool { return slices.Contains(b.fed, v) })
	for i, state := range inputs {
		if state.Rank() == 0 { // a weight or a statistic
			inputs[i] = ir.Input(state.Name, state.DType, []int{1})
			state.Become(ir.Op("Squeeze", inputs[i]))
		}
	}
	for _, input := range b.fed {
		outer := b.adapt(input)
		b.listInput(outer, input)
		inputs = append(inputs, outer)
	}
	b.g.Inputs = inputs
}

// adapt returns the input that takes the batch's own form of a value.
func (b *builder) adapt(input *ir.Value) *ir.Value {
	given := b.Example[input.Name]
	if given == nil || input.Example == nil { // the loss has made this input to fit
		return input
	}
	outer := ir.Input(input.Name, given.DType(), input.Shape)
	v := outer.Cast(input.DType)
	switch rank := len(given.Shape()); {
	case input.Rank() == 0 && rank > 0:
		outer.Shape = append([]int{tensor.Dynamic}, given.Shape()[1:]...)
		v = ir.Op("Gather", ir.Op("Reshape", v, ir.Ints(-1)), ir.Int(0))
		b.program.checks.scalars = append(b.program.checks.scalars, input.Name)
	case rank > input.Rank():
		outer.Shape, v = append(outer.Shape, 1), v.Squeeze(-1)
	case rank < input.Rank():
		outer.Shape, v = outer.Shape[:rank], v.Unsqueeze(-1)
	}
	if _, hasRows := b.mismatch.Axes[input.Name]; hasRows && b.rows != nil {
		outer.Shape[0] = tensor.Dynamic
		if b.rows.Producer == nil {
			b.rows.Become(ir.Op("Shape", outer).With("end", 1))
		}
		v = v.Gather(0, ir.Op("Mod", ir.Ints(ir.Span(0, b.chunk)...), b.rows))
	}
	input.Become(v)
	return outer
}

// listInput describes an input to the caller, and notes which inputs must have the same rows.
func (b *builder) listInput(outer, inner *ir.Value) {
	spec := tensor.Spec{Name: outer.Name, DType: outer.DType, Shape: append([]int{}, outer.Shape...)}
	if len(inner.DimNames) == len(spec.Shape) {
		spec.DimNames = inner.DimNames
	}
	_, inPieces := b.mismatch.Axes[spec.Name]
	isTarget := spec.Name == b.program.checks.target
	if inPieces = b.chunk > 0 && (inPieces || isTarget && len(spec.Shape) > 0); inPieces {
		spec.Shape[0] = tensor.Dynamic
	}
	b.program.Inputs = append(b.program.Inputs, spec)

	checks := &b.program.checks
	switch {
	case len(spec.Shape) == 0 || spec.Shape[0] != tensor.Dynamic || slices.Contains(checks.scalars, spec.Name):
	case checks.rows == "":
		checks.rows = spec.Name
	case inPieces || isTarget && b.targetFollowsRows:
		checks.sameRows = append(checks.sameRows, spec.Name)
	}
}

// noteLeanerBatches records that a single row, and the model's own fixed size, get other programs.
func (b *builder) noteLeanerBatches() {
	var single, fixed []inputSize
	for _, input := range b.fed {
		if axis, ok := b.mismatch.Axes[input.Name]; ok {
			fixed = append(fixed, inputSize{input.Name, axis, b.mismatch.Fixed})
		}
		if b.chunk == 0 && input.Example != nil && input.Rank() > 0 && input.Shape[0] == tensor.Dynamic {
			single = append(single, inputSize{input.Name, 0, 1})
		}
	}
	for _, sizes := range [][]inputSize{single, fixed} {
		if len(sizes) > 0 && b.differentiates() {
			b.program.checks.leaner = append(b.program.checks.leaner, sizes)
		}
	}
}
