package graph

import (
	"context"
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/glob"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// addObjective adds the scores and the loss, and returns where the backward pass starts.
func (b *builder) addObjective() ([]autodiff.Seed, error) {
	switch {
	case b.Pass == passAllOutputs:
		return b.seedAllOutputs(), nil
	case b.loss.Kind == loss.Output:
		return b.addOwnLoss()
	}
	output, err := b.scoredOutput()
	if err != nil {
		if b.Pass == PassPredict && b.output == "" {
			return nil, nil // predictions need no scores
		}
		return nil, err
	}
	full, scores := b.scoresOf(output)
	b.scores = scores.Value
	gradient, err := b.addLoss(scores)
	if err != nil || gradient == nil {
		return nil, err
	}
	if b.rows != nil && (!b.isPadded(full, 0) || b.plan.RowAxes[output.Name] != 0) {
		return nil, fmt.Errorf("the model's batch is fixed at %d, and %v does not have its examples along axis 0", b.chunk, scores)
	}
	return []autodiff.Seed{{Value: full, Gradient: b.pad(gradient, full)}}, nil
}

func (b *builder) seedAllOutputs() []autodiff.Seed {
	var seeds []autodiff.Seed
	for _, output := range b.modelOutputs {
		if output.Value.DType.IsFloat() && (b.output == "" || b.output == output.Name) {
			seeds = append(seeds, autodiff.Seed{Value: output.Value, Gradient: ir.ZerosLike(output.Value)})
		}
	}
	return seeds
}

// scoredOutput returns the output that the loss applies to.
func (b *builder) scoredOutput() (ir.Output, error) {
	var specs []tensor.Spec
	for _, output := range b.modelOutputs {
		specs = append(specs, tensor.Spec{Name: output.Name, DType: output.Value.DType, Shape: output.Value.Shape})
	}
	named := func(spec tensor.Spec) ir.Output {
		return b.modelOutputs[slices.IndexFunc(b.modelOutputs, func(o ir.Output) bool { return o.Name == spec.Name })]
	}
	weighed := false
	choice := loss.Choice{Name: b.output, Tracked: b.Tracked, First: b.model.exported != nil, Fits: func(spec tensor.Spec) bool {
		weighed = true
		return !b.rulesOut(named(spec))
	}}
	chosen, err := choice.Among(specs)
	if err != nil {
		return ir.Output{}, err
	}
	if weighed && b.hasLoss() {
		b.warn(fmt.Sprintf("the model has several outputs, and the loss applies to %q", chosen.Name))
	}
	return named(chosen), nil
}

// rulesOut reports whether the batch's target, or its cotangent, cannot be meant for an output.
func (b *builder) rulesOut(output ir.Output) bool {
	if cotangent := b.example[Cotangent]; cotangent != nil {
		return !slices.Equal(cotangent.Shape(), atLeastVector(output.Value.Seen))
	}
	if b.example[Target] == nil || b.loss.Kind == "" {
		return false
	}
	_, err := loss.Build(b.loss, loss.Scores{Value: output.Value, NormalizedAxis: -1}, Target, b.example[Target])
	return err != nil
}

// scoresOf returns the value that the gradient starts from, and the same without a chunk's padding.
func (b *builder) scoresOf(output ir.Output) (*ir.Value, loss.Scores) {
	full, axis := output.Value, -1
	target, _ := b.model.Target()
	if ending := loss.FindEnding(full); ending.Activation != "" && (b.loss.TakesLogits() || target.DType == tensor.Int64) {
		full, axis = ending.Logits(full, b.loss.Kind)
		if axis >= 0 && b.loss.Kind == loss.BCE || ending.Activation == loss.Sigmoid && b.loss.Kind == loss.CrossEntropy {
			b.warn(fmt.Sprintf("the output %q ends in %s, and %s trains its logits as if it did not", output.Name, ending.Activation, b.loss.Kind))
		}
	}
	trimmed := b.trim(full, b.plan.RowAxes[output.Name])
	return full, loss.Scores{Value: trimmed, Name: output.Name, NormalizedAxis: axis, InputsVary: b.inputsVary()}
}

func (b *builder) inputsVary() bool {
	return slices.ContainsFunc(b.fed, func(input *ir.Value) bool {
		return input.Rank() > 1 && slices.Contains(input.Shape[1:], tensor.Dynamic)
	})
}

// addLoss returns the gradient of the pass's objective by the scores, or nil if it has none.
func (b *builder) addLoss(scores loss.Scores) (*ir.Value, error) {
	if !b.hasLoss() {
		b.program.ClassAxis = b.guessClassAxis(scores)
		if b.Pass == PassPredict {
			return nil, nil
		}
		cotangent := ir.Input(Cotangent, tensor.Float32, atLeastVector(scores.Shape))
		b.addTarget(cotangent, scores)
		return cotangent.Reshape(scores.Dims()), nil
	}
	objective, err := loss.Build(b.loss, scores, Target, b.example[Target])
	if err != nil {
		return nil, err
	}
	b.addTarget(objective.Target, scores)
	b.program.ClassAxis, b.program.checks.rule = objective.ClassAxis, &objective.Rule
	b.program.Loss = b.result("loss", b.loss.Kind, objective.Loss)
	return objective.Gradient, nil
}

// guessClassAxis serves the passes that have no loss of their own to settle it.
func (b *builder) guessClassAxis(scores loss.Scores) int {
	settings := loss.Settings{Kind: loss.CrossEntropy, ClassAxis: b.loss.ClassAxis}
	if target := b.example[b.targetName()]; target != nil {
		if objective, err := loss.Build(settings, scores, Target, target); err == nil {
			return objective.ClassAxis
		}
	}
	axis, _ := loss.ClassAxis(settings, scores) // a regression's scores may have none
	return axis
}

func (b *builder) addTarget(target *ir.Value, scores loss.Scores) {
	at := slices.IndexFunc(b.fed, func(input *ir.Value) bool { return input.Rank() > 0 && input.Shape[0] == tensor.Dynamic })
	if at >= 0 && scores.Rank() > 0 && target.Rank() > 0 && scores.Seen[0] == b.fed[at].Seen[0] {
		given := b.example[target.Name]
		b.targetFollowsRows = (given == nil || batch.Rows(given) == scores.Seen[0]) && (!scores.InputsVary || scores.SameDim(0, b.fed[at], 0))
	}
	b.program.checks.target = target.Name
	b.fed = append(b.fed, target)
}

// addOwnLoss takes the loss from the graph. Its terms are the target's elements, or else the rows.
func (b *builder) addOwnLoss() ([]autodiff.Seed, error) {
	output := b.g.Value(b.output)
	if !output.DType.IsFloat() {
		return nil, fmt.Errorf("the loss %q must be a tensor of floats", b.output)
	}
	b.scores = output
	terms := ir.Floats(1)
	if at := slices.IndexFunc(b.fed, func(input *ir.Value) bool { return input.Rank() > 0 }); at >= 0 {
		terms = b.trim(b.fed[at], 0).Dim(0).Float()
	}
	if target := b.g.Value(b.targetInput); target != nil {
		terms = loss.Count(b.trim(target, 0))
		b.describeOwnTarget(target)
	}
	objective := loss.Computed(output, terms)
	switch b.Pass {
	case PassPredict:
		return nil, nil
	case PassCotangent:
		scores := loss.Scores{Value: b.scores, NormalizedAxis: -1}
		gradient, err := b.addLoss(scores)
		return []autodiff.Seed{{Value: b.scores, Gradient: gradient}}, err
	}
	b.program.Loss = b.result("loss", b.loss.Kind, objective.Loss)
	return []autodiff.Seed{{Value: output, Gradient: objective.Gradient}}, nil
}

// describeOwnTarget finds the scores within a graph that computes its loss, and the labels that they allow.
func (b *builder) describeOwnTarget(target *ir.Value) {
	checks := &b.program.checks
	checks.target = target.Name
	if !target.DType.IsFloat() {
		checks.rule = &loss.Rule{Min: -loss.Unbounded, Max: loss.Unbounded, Labels: true, Ignored: new(int64(loss.PaddingLabel))}
	}
	prediction := b.g.Value(b.prediction)
	if prediction == nil || !prediction.DType.IsFloat() {
		return
	}
	b.scores = b.trim(prediction, 0)
	b.program.ClassAxis = b.guessClassAxis(loss.Scores{Value: prediction, NormalizedAxis: -1})
	classes := 0
	if prediction.Rank() > 0 {
		classes = prediction.Shape[b.program.ClassAxis]
	}
	if checks.rule != nil && classes > 1 && ir.Elements(prediction.Seen) == ir.Elements(target.Seen)*classes {
		checks.rule.Min, checks.rule.Max = 0, float64(classes-1)
	}
}

func (b *builder) addGradients(ctx context.Context, seeds []autodiff.Seed) error {
	if !b.differentiates() {
		return nil
	}
	gradients, err := b.backward(ctx, seeds)
	if err != nil {
		return blame(ctx, err)
	}
	var unreached []string
	for i, gradient := range gradients {
		parameter := &b.program.Parameters[i]
		if gradient.Dense != nil {
			parameter.Gradient = b.result("gradient", parameter.Name, gradient.Dense)
		}
		for j, rows := range gradient.Rows {
			name := fmt.Sprintf("%d/%s", j, parameter.Name)
			parameter.Rows = append(parameter.Rows, RowGradient{b.result("indices", name, rows.Indices), b.result("rows", name, rows.Values)})
		}
		if gradient.Dense == nil && len(gradient.Rows) == 0 {
			unreached = append(unreached, parameter.Name)
		}
	}
	switch {
	case len(unreached) == 0:
	case len(unreached) == len(gradients) && len(b.engine.Blockers) == 0:
		return unsupported([]autodiff.Blocker{{Reason: "the loss does not depend on any of the trained weights (" + glob.Sample(unreached) + ")"}})
	default:
		b.warn("the loss does not depend on these weights, so their gradient is zero: " + glob.Sample(unreached))
	}
	return nil
}

// backward returns a gradient for each parameter.
func (b *builder) backward(ctx context.Context, seeds []autodiff.Seed) ([]autodiff.Gradient, error) {
	if len(b.gradients) == 0 {
		trained := slices.Clone(b.trained)
		for i, weight := range trained {
			if weight == nil {
				trained[i] = &ir.Value{}
			}
		}
		return b.engine.Backward(ctx, autodiff.Request{Seeds: seeds, Weights: trained, Rows: true})
	}
	gradients := make([]autodiff.Gradient, len(b.trained))
	for i, weight := range b.trained {
		exported := b.g.Value(b.gradients[weight.Name])
		if !exported.DType.IsFloat() || !slices.Equal(exported.Seen, weight.Seen) {
			return nil, fmt.Errorf("the exported gradient %q is %v%v, and its weight has the shape %v",
				b.gradients[weight.Name], exported.DType, exported.Seen, weight.Seen)
		}
		gradients[i].Dense = exported
	}
	return gradients, nil
}
