package compile

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// intake turns the caller's tensors into the graph's inputs, and records what a batch must satisfy.
type intake struct {
	example batch.Batch
	sizing  sizing
	padding padding
	program *Program
	// targetFollowsRows is true if the target is sure to have a row for each of the batch's.
	targetFollowsRows bool
}

// add puts, before each of the graph's inputs, whatever turns the caller's tensor into it.
func (in intake) add(g *ir.Graph, fed []*ir.Value) {
	inputs := slices.DeleteFunc(g.Inputs, func(v *ir.Value) bool { return slices.Contains(fed, v) })
	for i, state := range inputs {
		if state.Rank() == 0 { // a weight or a statistic
			inputs[i] = ir.Input(state.Name, state.DType, []int{1})
			state.Become(ir.Op("Squeeze", inputs[i]))
		}
	}
	for _, input := range fed {
		outer := in.adapt(input)
		in.listInput(outer, input)
		inputs = append(inputs, outer)
	}
	g.Inputs = inputs
}

// adapt returns the input that takes the batch's own form of a value.
func (in intake) adapt(input *ir.Value) *ir.Value {
	given := in.example[input.Name]
	if given == nil || input.Example == nil { // the loss has made this input to fit
		return input
	}
	outer := ir.Input(input.Name, given.DType(), input.Shape)
	v := outer.Cast(input.DType)
	switch rank := len(given.Shape()); {
	case input.Rank() == 0 && rank > 0:
		outer.Shape = append([]int{tensor.Dynamic}, given.Shape()[1:]...)
		v = ir.Op("Gather", ir.Op("Reshape", v, ir.Ints(-1)), ir.Int(0))
		in.program.checks.scalars = append(in.program.checks.scalars, input.Name)
	case rank > input.Rank():
		outer.Shape, v = append(outer.Shape, 1), v.Squeeze(-1)
	case rank < input.Rank():
		outer.Shape, v = outer.Shape[:rank], v.Unsqueeze(-1)
	}
	if _, hasRows := in.sizing.mismatch.Axes[input.Name]; hasRows && in.padding.rows != nil {
		outer.Shape[0] = tensor.Dynamic
		v = in.padding.fill(v, outer)
	}
	input.Become(v)
	return outer
}

// listInput describes an input to the caller, and notes which inputs must have the same rows.
func (in intake) listInput(outer, inner *ir.Value) {
	spec := tensor.Spec{Name: outer.Name, DType: outer.DType, Shape: append([]int{}, outer.Shape...)}
	if len(inner.DimNames) == len(spec.Shape) {
		spec.DimNames = inner.DimNames
	}
	_, inPieces := in.sizing.mismatch.Axes[spec.Name]
	isTarget := spec.Name == in.program.checks.target || spec.Name == RowWeights
	if inPieces = in.sizing.chunk > 0 && (inPieces || isTarget && len(spec.Shape) > 0); inPieces {
		spec.Shape[0] = tensor.Dynamic
	}
	in.program.Inputs = append(in.program.Inputs, spec)

	checks := &in.program.checks
	switch {
	case len(spec.Shape) == 0 || spec.Shape[0] != tensor.Dynamic || slices.Contains(checks.scalars, spec.Name):
	case checks.rows == "":
		checks.rows = spec.Name
	case inPieces || isTarget && in.targetFollowsRows:
		checks.sameRows = append(checks.sameRows, spec.Name)
	}
}

// noteLeanerBatches records that a single row, and the model's own fixed size, get other programs.
func (in intake) noteLeanerBatches(fed []*ir.Value) {
	var single, fixed []inputSize
	for _, input := range fed {
		if axis, ok := in.sizing.mismatch.Axes[input.Name]; ok {
			fixed = append(fixed, inputSize{input.Name, axis, in.sizing.mismatch.Fixed})
		}
		if in.sizing.chunk == 0 && input.Example != nil && hasOpenRows(input) {
			single = append(single, inputSize{input.Name, 0, 1})
		}
	}
	for _, sizes := range [][]inputSize{single, fixed} {
		if len(sizes) > 0 {
			in.program.checks.leaner = append(in.program.checks.leaner, sizes)
		}
	}
}
