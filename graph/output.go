package graph

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/labels"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// ScoredOutput returns the output that a loss applies to: the one that [Loss.Output] names, the only
// one of floats, or else the one that is named like scores, such as "logits". Under [LossOutput] it
// is the loss itself, and with no kind of loss an output named "loss" is preferred. Outputs that
// observe a [Request.Tracked] statistic or continue a state do not count.
func (m *Model) ScoredOutput(l Loss, tracked map[string]string) (tensor.Spec, error) {
	choice := loss.Choice{Name: l.Output, Tracked: m.Fed(tracked), OwnLoss: l.Kind == LossOutput, MayBeOwnLoss: l.Kind == ""}
	if m.exported != nil { // an exported gradient graph has a loss already
		choice = loss.Choice{First: true}
	}
	output, err := choice.Among(m.Outputs())
	if err != nil {
		return output, blame.Input("%w", err)
	}
	return output, nil
}

// Activation says how an output is already normalised, in whatever way the model spells it:
// "softmax", "log_softmax", "sigmoid", or "" for none of those.
func (m *Model) Activation(output string) string {
	g, err := weights.Read(m.working())
	if err != nil || g.Output(output) == nil {
		return ""
	}
	return loss.FindEnding(g.Output(output)).Activation
}

// Labels returns the names that the model gives to an output's classes, in the order of its scores,
// or nil if it gives none. They come from the graph, as scikit-learn's exports have them, or else
// from metadata such as id2label or names. Integer labels are given in decimal.
func (m *Model) Labels(output string) []string {
	spec, ok := batch.Find(m.Outputs(), output)
	if !ok {
		return nil
	}
	if found := labels.InGraph(m.outline, spec); found != nil {
		return found
	}
	return labels.InMetadata(m.Metadata(), spec)
}
