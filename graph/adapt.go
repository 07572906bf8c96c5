package graph

import (
	"context"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/compile"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Pool says how a [Head] reduces a value to one vector for each example. The zero value chooses
// by the value's rank: [PoolNone] for 2, [PoolMean] for 3 and [PoolAverage] above.
type Pool string

const (
	// PoolMean averages [batch, tokens, features] over the tokens that the mask keeps.
	PoolMean Pool = rewrite.PoolMean
	// PoolFirst takes the first token of [batch, tokens, features].
	PoolFirst Pool = rewrite.PoolFirst
	// PoolAverage averages [batch, channels, ...] over its positions.
	PoolAverage Pool = rewrite.PoolAverage
	// PoolNone applies the layer to the last axis, so a sequence gets an output for each token.
	PoolNone Pool = rewrite.PoolNone
)

// Head is a fresh linear layer on top of a part of a model.
type Head struct {
	// Value names the value at which the model is cut, or a weight, which stands for the input of its
	// layer. If it is empty, the head replaces a last linear layer, or else goes on the only float output.
	Value string
	Pool  Pool
	// Mask names the [batch, tokens] input that is 0 at padding, for [PoolMean]. If it is empty, an
	// input with "mask" in its name is used.
	Mask string
	// Outputs is the number of classes or targets.
	Outputs int
	// Seed draws the layer's first weights.
	Seed uint64
}

// WithHead cuts the model and adds a linear layer, with the weights "head.weight" and "head.bias"
// and the single output "output". Nodes, weights and inputs that it does not need are dropped, and so
// is the metadata that described the old outputs, such as their labels.
func (m *Model) WithHead(ctx context.Context, rt Runtime, head Head) (*Model, error) {
	switch {
	case m.exported != nil:
		return nil, blame.Input("a model with an exported gradient graph cannot take a new head")
	case head.Outputs < 1:
		return nil, blame.Input("a head needs at least one output, got %d", head.Outputs)
	}
	value, err := m.describeValue(ctx, rt, head.Value)
	if err != nil {
		return nil, blame.InputUnlessKnown(ctx, err)
	}
	backbone := m.running()
	if slices.ContainsFunc(m.Outputs(), func(output tensor.Spec) bool { return output.Name == value.Name }) {
		backbone = rewrite.WithoutCache(rewrite.SeparateStatistics(m.proto())) // classical operators stay, as in the hashes of stored runs
	}
	proto, names, err := rewrite.AddHead(backbone, rewrite.Head{
		Value: value, Pool: string(head.Pool), Mask: head.Mask, Outputs: head.Outputs, Seed: head.Seed,
	})
	if err != nil {
		return nil, blame.Input("%w", err)
	}
	rewrite.ForgetOutputs(proto)
	headed := *m
	headed.head = names
	return headed.with(proto), nil
}

// HasNewHead reports whether [Model.WithHead] has replaced the outputs that the model was opened with.
func (m *Model) HasNewHead() bool { return len(m.head) > 0 }

// describeValue finds the shape of an inner value by running the model up to it.
func (m *Model) describeValue(ctx context.Context, rt Runtime, name string) (tensor.Spec, error) {
	if name == "" {
		floats := slices.DeleteFunc(m.Outputs(), func(output tensor.Spec) bool { return !output.DType.IsFloat() })
		if len(floats) != 1 {
			return tensor.Spec{}, blame.Input("name the value to put the head on; the model's outputs are %v", m.Outputs())
		}
		name = rewrite.BeforeLastLayer(m.running(), floats[0].Name)
	}
	cut, err := rewrite.Cut(m.running(), tensor.Spec{Name: rewrite.CutPoint(m.running(), name)})
	if err != nil {
		return tensor.Spec{}, err
	}
	return compile.Trials(rt, operators(), cut).Describe(ctx)
}
