package train

import (
	"context"
	"math"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Served describes the answers that a batch was given before its labels came. The zero value stands
// for a batch that is learned at once.
type Served struct {
	// Age is how many rows have been learned since.
	Age int64
	// Loss is a classifier's mean loss on those answers, as in [Result.Loss], or 0 if it is unknown.
	Loss float64
	// Values holds a regression's answers, in the order and the units of the target.
	Values []float32
}

// StepLate is [Trainer.Step] for a batch that was answered earlier. The EKF then tunes itself to the
// loss of such answers, and not to that of the very next row.
func (t *Trainer) StepLate(ctx context.Context, batch Batch, served Served) (Result, error) {
	if err := t.lock(); err != nil {
		return Result{}, err
	}
	defer t.learning.Unlock()
	defer t.discard()
	result, err := t.accumulate(ctx, graph.PassGradient, batch)
	if err != nil {
		return Result{}, err
	}
	if pending := &t.gradient.pending; served.Age > 0 {
		pending.labelAge += float64(served.Age) * float64(result.Examples)
		// Replayed rows were never served, so the excess counts by these rows' part of the loss.
		if excess := (served.factor(t.config.Loss.Kind, result, batch[graph.Target]) - 1) * result.Loss * result.Terms; math.Abs(excess) < maxGradientNorm {
			pending.servedExcess += excess
		}
	}
	result.Spread = t.spreadOfStep(batch)
	applied, err := t.apply(ctx)
	if err != nil {
		return Result{}, err
	}
	result.GradientNorm = applied.GradientNorm
	return result, nil
}

// describeLateness tells an optimizer what [Trainer.StepLate] has noted.
func (a *accumulator) describeLateness(step *optimizer.Step) {
	if examples := float64(a.examples); examples > 0 {
		step.LabelAge = a.labelAge / examples / examples
	}
	if a.loss > 0 {
		step.ServedExcess = a.servedExcess / a.loss
	}
}

// factor returns the gradient of the served loss as a multiple of the present one, or NaN if that is unknown.
// It is exact for one row with one value or two classes, as far as the model's Jacobian has stayed the same.
func (s Served) factor(kind graph.LossKind, present Result, target *tensor.Tensor) float64 {
	if kind.Target() != graph.TargetValues {
		if s.Loss == 0 {
			return math.NaN()
		}
		// The gradient in the scores is as large as the probability that the label was not given.
		return math.Expm1(-s.Loss) / math.Expm1(-present.Loss)
	}
	if present.Scores == nil || target == nil || present.Scores.Len() != len(s.Values) || target.Len() != len(s.Values) {
		return math.NaN()
	}
	var product, servedSquares, squares float64
	for i, value := range s.Values {
		then, now := float64(value)-target.At(i), present.Scores.At(i)-target.At(i)
		product, servedSquares, squares = product+then*now, servedSquares+then*then, squares+now*now
	}
	if kind == graph.LossMSE {
		return product / squares
	}
	return product / math.Sqrt(servedSquares*squares) // The gradient of an absolute error has a fixed size.
}
