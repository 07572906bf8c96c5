package compile

import (
	"context"
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// objective adds the scores and the loss to a probed graph.
type objective struct {
	task    *task
	forward *forward
	draft   *draft

	// output names the output that the loss applies to, and scores is the value that it reads, or nil.
	output string
	scores *ir.Value
	// targetFollowsRows is true if the target is sure to have a row for each of the batch's.
	targetFollowsRows bool
}

// add returns where the backward pass starts.
func (o *objective) add(ctx context.Context) ([]autodiff.Seed, error) {
	switch {
	case o.task.Pass == findBlockers:
		return o.seedAllOutputs(), nil
	case o.task.Loss.Kind == loss.Output:
		return o.addOwnLoss()
	}
	output, err := o.scoredOutput()
	if err != nil {
		if o.task.Pass == Predict && o.task.Output == "" {
			return nil, nil // predictions need no scores
		}
		return nil, err
	}
	full, scores := o.scoresOf(output)
	scores, back, err := o.forText(scores)
	if err != nil {
		return nil, err
	}
	o.output = output.Name
	if sliced := o.newVocabularyLoss(scores); sliced != nil {
		return sliced.add(ctx, scores)
	}
	o.scores = scores.Value
	gradient, err := o.addLoss(scores)
	if err != nil || gradient == nil {
		return nil, err
	}
	if o.forward.padding.rows != nil && (!o.forward.padding.isPadded(full, 0) || o.forward.padding.axes[output.Name] != 0) {
		return nil, fmt.Errorf("the model's batch is fixed at %d, and %v does not have its examples along axis 0", o.forward.padding.chunk, scores)
	}
	return []autodiff.Seed{{Value: full, Gradient: o.forward.padding.pad(back(gradient), full)}}, nil
}

func (o *objective) seedAllOutputs() []autodiff.Seed {
	var seeds []autodiff.Seed
	for _, output := range o.forward.outputs {
		if output.Value.DType.IsFloat() && (o.task.Output == "" || o.task.Output == output.Name) {
			seeds = append(seeds, autodiff.Seed{Value: output.Value, Gradient: ir.ZerosLike(output.Value)})
		}
	}
	return seeds
}

// scoredOutput returns the output that the loss applies to.
func (o *objective) scoredOutput() (ir.Output, error) {
	var specs []tensor.Spec
	for _, output := range o.forward.outputs {
		specs = append(specs, tensor.Spec{Name: output.Name, DType: output.Value.DType, Shape: output.Value.Shape})
	}
	named := func(spec tensor.Spec) ir.Output {
		return o.forward.outputs[slices.IndexFunc(o.forward.outputs, func(output ir.Output) bool { return output.Name == spec.Name })]
	}
	weighed := false
	choice := loss.Choice{Name: o.task.Output, Tracked: o.task.Tracked, First: o.task.model.Exported != nil, Fits: func(spec tensor.Spec) bool {
		weighed = true
		return !o.rulesOut(named(spec))
	}}
	chosen, err := choice.Among(specs)
	if err != nil {
		return ir.Output{}, err
	}
	if weighed && o.task.Pass.hasLoss() {
		o.draft.warn(fmt.Sprintf("the model has several outputs, and the loss applies to %q", chosen.Name))
	}
	return named(chosen), nil
}

// rulesOut reports whether the batch's target, or its cotangent, cannot be meant for an output.
func (o *objective) rulesOut(output ir.Output) bool {
	if cotangent := o.forward.example[Cotangent]; cotangent != nil {
		return !slices.Equal(cotangent.Shape(), atLeastVector(output.Value.Seen))
	}
	if o.forward.example[Target] == nil || o.task.Loss.Kind == "" {
		return false
	}
	_, err := loss.Build(o.task.Loss, loss.Scores{Value: output.Value, NormalizedAxis: -1}, Target, o.forward.example[Target])
	return err != nil
}

// scoresOf returns the value that the gradient starts from, and the same without a chunk's padding.
func (o *objective) scoresOf(output ir.Output) (*ir.Value, loss.Scores) {
	full, axis := output.Value, -1
	takesLabels := o.task.model.Exported != nil && o.task.model.Exported.Target.DType == tensor.Int64
	if ending := loss.FindEnding(full); ending.Activation != "" && (o.task.Loss.TakesLogits() || takesLabels) {
		full, axis = ending.Logits(full, o.task.Loss.Kind)
		if target := loss.Find(o.task.Loss.Kind).Target; axis >= 0 && target == loss.Binary || ending.Activation == loss.Sigmoid && target == loss.Classes {
			o.draft.warn(fmt.Sprintf("the output %q ends in %s, and %s trains its logits as if it did not", output.Name, ending.Activation, o.task.Loss.Kind))
		}
	}
	trimmed := o.forward.padding.trim(full, o.forward.padding.axes[output.Name])
	return full, loss.Scores{Value: trimmed, Name: output.Name, NormalizedAxis: axis, InputsVary: o.forward.inputsVary()}
}

// addLoss returns the gradient of the pass's objective by the scores, or nil if it has none.
func (o *objective) addLoss(scores loss.Scores) (*ir.Value, error) {
	if !o.task.Pass.hasLoss() {
		o.draft.ClassAxis = o.guessClassAxis(scores)
		if o.task.Pass == Predict {
			return nil, nil
		}
		cotangent := ir.Input(Cotangent, tensor.Float32, atLeastVector(scores.Shape))
		o.addTarget(cotangent, scores)
		return cotangent.Reshape(scores.Dims()), nil
	}
	built, err := loss.Build(o.task.Loss, scores, Target, o.forward.example[Target])
	if err != nil {
		return nil, err
	}
	o.addTarget(built.Target, scores)
	if err := o.addRowTerms(built, scores); err != nil {
		return nil, err
	}
	o.report(built)
	return built.Gradient, nil
}

// report makes a loss the program's.
func (o *objective) report(built *loss.Objective) {
	o.draft.ClassAxis, o.draft.checks.rule = built.ClassAxis, &built.Rule
	o.draft.Loss = o.draft.result("loss", o.task.Loss.Kind, built.Loss)
}

// guessClassAxis serves the passes that have no loss of their own to settle it.
func (o *objective) guessClassAxis(scores loss.Scores) int {
	settings := loss.Settings{Kind: loss.CrossEntropy, ClassAxis: o.task.Loss.ClassAxis}
	if target := o.forward.example[o.task.targetName()]; target != nil {
		if built, err := loss.Build(settings, scores, Target, target); err == nil {
			return built.ClassAxis
		}
	}
	axis, _ := loss.ClassAxis(settings, scores) // a regression's scores may have none
	return axis
}

func (o *objective) addTarget(target *ir.Value, scores loss.Scores) {
	at := slices.IndexFunc(o.forward.fed, hasOpenRows)
	if at >= 0 && scores.Rank() > 0 && target.Rank() > 0 && scores.Seen[0] == o.forward.fed[at].Seen[0] {
		given := o.forward.example[target.Name]
		o.targetFollowsRows = (given == nil || batch.Rows(given) == scores.Seen[0]) && (!scores.InputsVary || scores.SameDim(0, o.forward.fed[at], 0))
	}
	o.draft.checks.target = target.Name
	o.forward.fed = append(o.forward.fed, target)
}
