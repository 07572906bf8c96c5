package compile

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// addOwnLoss takes the loss from the graph. Its terms are the target's elements, or else the rows.
func (o *objective) addOwnLoss() ([]autodiff.Seed, error) {
	output := o.forward.g.Value(o.task.Output)
	if !output.DType.IsFloat() {
		return nil, fmt.Errorf("the loss %q must be a tensor of floats", o.task.Output)
	}
	o.scores = output
	terms := ir.Floats(1)
	if at := slices.IndexFunc(o.forward.fed, func(input *ir.Value) bool { return input.Rank() > 0 }); at >= 0 {
		terms = o.forward.padding.trim(o.forward.fed[at], 0).Dim(0).Float()
	}
	if target := o.forward.g.Value(o.task.targetInput); target != nil {
		terms = loss.Count(o.forward.padding.trim(target, 0))
		o.describeOwnTarget(target)
	}
	built := loss.Computed(output, terms)
	switch o.task.Pass {
	case Predict:
		return nil, nil
	case FromCotangent:
		scores := loss.Scores{Value: o.scores, NormalizedAxis: -1}
		gradient, err := o.addLoss(scores)
		return []autodiff.Seed{{Value: o.scores, Gradient: gradient}}, err
	}
	o.draft.Loss = o.draft.result("loss", o.task.Loss.Kind, built.Loss)
	return []autodiff.Seed{{Value: output, Gradient: built.Gradient}}, nil
}

// describeOwnTarget finds the scores within a graph that computes its loss, and the labels that they allow.
func (o *objective) describeOwnTarget(target *ir.Value) {
	checks := &o.draft.checks
	checks.target = target.Name
	if !target.DType.IsFloat() {
		checks.rule = &loss.Rule{Min: -loss.Unbounded, Max: loss.Unbounded, Labels: true, Ignored: new(int64(loss.PaddingLabel))}
	}
	prediction := o.forward.g.Value(o.task.prediction)
	if prediction == nil || !prediction.DType.IsFloat() {
		return
	}
	o.scores = o.forward.padding.trim(prediction, 0)
	o.draft.ClassAxis = o.guessClassAxis(loss.Scores{Value: prediction, NormalizedAxis: -1})
	classes := 0
	if prediction.Rank() > 0 {
		classes = prediction.Shape[o.draft.ClassAxis]
	}
	if checks.rule != nil && classes > 1 && tensor.Elements(prediction.Seen) == tensor.Elements(target.Seen)*classes {
		checks.rule.Min, checks.rule.Max = 0, float64(classes-1)
	}
}
