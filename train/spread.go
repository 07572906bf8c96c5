package train

import (
	"context"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Spread returns the deviation of a target around the model's answer to one row, as a multiple of
// the noise. It is near 1 for inputs like those that have been learned, and larger for others. It is 0
// unless the optimizer is [optimizer.Uncertain] and has started.
//
// The named output is the scored one, and must be one value. The call costs a backward pass, and waits for
// a step that is under way.
func (t *Trainer) Spread(ctx context.Context, row Batch, output string) (float64, error) {
	outputs, err := t.Predict(ctx, row)
	if err != nil {
		return 0, err
	}
	answer := outputs[output]
	if answer == nil || answer.Len() != 1 {
		return 0, invalidInput("a spread is that of one value, and the output %q is %v", output, answer)
	}
	if err := t.lock(); err != nil {
		return 0, err
	}
	defer t.learning.Unlock()
	uncertain, ok := t.updater.optimizer.(optimizer.Uncertain)
	if !ok {
		return 0, nil
	}
	if row, err = t.scaler.forPrediction(withoutTarget(t.model, row)); err != nil {
		return 0, err
	}
	one := tensor.MustNew([]float32{1}, slices.Repeat([]int{1}, max(len(answer.Shape()), 1))...)
	if err := t.gradient.gradientAside(ctx, graph.PassCotangent, withCotangent(t.model, row, one)); err != nil {
		return 0, err
	}
	return math.Sqrt(1 + uncertain.Variance()), nil
}

// spreadOfStep is [Trainer.Spread] for the row whose gradient is pending, if that is of one squared error.
func (t *Trainer) spreadOfStep(batch Batch) float64 {
	uncertain, ok := t.updater.optimizer.(optimizer.Uncertain)
	sum := &t.gradient.pending
	if !ok || t.config.Loss.Kind != graph.LossMSE || sum.terms != 1 || sum.folded || !(sum.loss > 0) || batch[graph.RowWeights] != nil || t.config.Replay > 0 {
		return 0
	}
	// The gradient is the answer's, times twice the residual.
	return math.Sqrt(1 + uncertain.Variance()/(4*sum.loss))
}
