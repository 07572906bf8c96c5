package batch

import (
	"context"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/normalize"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// trialInlineLimit is the size above which a trial reads a constant in place.
const trialInlineLimit = 1 << 18

// outputPrefix keeps a trial's outputs from having an input's name.
const outputPrefix = "onnxtrain/output/"

// Trials runs a model in inference mode, to learn how it treats its inputs.
type Trials struct {
	Runtime autodiff.Runtime
	Table   autodiff.Table
	// Read returns a fresh graph of the model.
	Read func() (*ir.Graph, error)
}

// Feed gives a graph's inputs their examples, in the form that the graph reads them.
func Feed(g *ir.Graph, b Batch) {
	for _, input := range g.Inputs {
		value := b[input.Name]
		if value == nil {
			continue
		}
		if input.Shape != nil && input.Rank() == 0 {
			flat, _ := value.Reshape(value.Len())
			value, _ = Take(flat, 0, []int{0}).Reshape()
		}
		input.Example = normalize.Narrow(value)
	}
}

// trial is a probed graph that is ready to run on other inputs.
type trial struct {
	runtime autodiff.Runtime
	graph   *ir.Graph
}

func (t Trials) prepare(ctx context.Context, g *ir.Graph, b Batch) (trial, error) {
	Feed(g, b)
	if _, err := autodiff.Prepare(ctx, t.Runtime, t.Table, g, autodiff.Mode{BatchNorm: autodiff.BatchNormFrozen}); err != nil {
		return trial{}, err
	}
	g.Outputs = slices.DeleteFunc(g.Outputs, func(output ir.Output) bool { return !output.Value.DType.IsFloat() })
	for i := range g.Outputs {
		g.Outputs[i].Name = outputPrefix + g.Outputs[i].Name
	}
	return trial{t.Runtime, g}, nil
}

// run returns the float outputs, in order.
func (t trial) run(ctx context.Context, b Batch) ([]*tensor.Tensor, error) {
	if len(t.graph.Outputs) == 0 {
		return nil, nil
	}
	Feed(t.graph, b)
	model, inputs, err := ir.Encode(t.graph, trialInlineLimit)
	if err != nil {
		return nil, err
	}
	for _, input := range t.graph.Inputs {
		inputs[input.Name] = input.Example
	}
	results, err := t.runtime.Run(ctx, model, inputs)
	if err != nil {
		return nil, err
	}
	outputs := make([]*tensor.Tensor, len(t.graph.Outputs))
	for i, output := range t.graph.Outputs {
		outputs[i] = results[output.Name]
	}
	return outputs, nil
}
