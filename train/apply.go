package train

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// maxGradientNorm keeps the square of every element within float32.
const maxGradientNorm = 1e18

// lossRounding is how far below its floor rounding can take a loss.
const lossRounding = 1e-4

// Apply updates the weights with the pending gradient, and drops that gradient whether or not it
// succeeds. The result covers all that was accumulated, on every trainer of a data-parallel group,
// and has no outputs.
func (t *Trainer) Apply(ctx context.Context) (Result, error) {
	if err := t.lock(); err != nil {
		return Result{}, err
	}
	defer t.learning.Unlock()
	defer t.discard()
	return t.apply(ctx)
}

func (t *Trainer) apply(ctx context.Context) (Result, error) {
	if t.updater.optimizer == nil || t.gradient.pending.batches == 0 && t.config.Reducer == nil {
		return Result{}, errors.New("train: there is no gradient to apply; call Accumulate or Backward first")
	}
	if t.config.Reducer != nil {
		// From here on the update must not depend on ctx, or the group would fall out of step.
		if err := t.gradient.reduce(ctx, t.config.Reducer); err != nil {
			return Result{}, err
		}
	} else if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	sum := &t.gradient.pending
	sum.settle(t.weights)
	result := Result{
		Loss: sum.mean(sum.loss), Terms: sum.terms, Examples: sum.examples,
		GradientNorm: t.weights.gradientNorm(), Warmup: t.scaler.warmingUp(),
	}
	if err := t.checkFinite(result); err != nil {
		return Result{}, err
	}
	step, err := t.describeStep(result)
	if err != nil {
		return Result{}, err
	}
	return result, t.commit(step)
}

func (t *Trainer) checkFinite(result Result) error {
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("step %d was refused: %w: %s", t.ledger.Steps+1, optimizer.ErrNotFinite, fmt.Sprintf(format, args...))
	}
	if !isFinite(result.Loss) {
		return refuse("the loss is %v", result.Loss)
	}
	if !(result.GradientNorm <= maxGradientNorm) {
		return refuse("the gradient's norm is %.3g, and largest in %q", result.GradientNorm, t.weights.largest(t.weights.gradients))
	}
	for _, s := range t.statistics.all() {
		if s.weight > 0 && !allFinite(s.observed) {
			return refuse("the statistic %q is not finite", s.name)
		}
	}
	return nil
}

// describeStep clips the gradient and tells the optimizer about it.
func (t *Trainer) describeStep(result Result) (optimizer.Step, error) {
	step := optimizer.Step{
		Loss:         result.Loss - t.gradient.pending.mean(t.gradient.pending.floor),
		Terms:        result.Terms,
		SquaredError: t.config.Loss.Kind == graph.LossMSE,
		Schedule:     t.updater.schedule,
		Number:       t.ledger.Steps,
		GradientNorm: result.GradientNorm,
	}
	t.gradient.pending.describeLateness(&step)
	step.EpochLength, step.EpochStep = t.updater.epochs.at(step.Number)
	if -lossRounding < step.Loss && step.Loss <= 0 {
		step.Loss = 1e-30 // to an optimizer, 0 means that the loss is missing
	}
	if !t.config.ManualClock {
		step.Elapsed = float64(result.Examples)
	}
	if limit := t.config.ClipNorm; limit > 0 && step.GradientNorm > limit {
		// The Kalman filters set the gradient against the loss, so both shrink.
		factor := limit / step.GradientNorm
		t.weights.scaleGradient(float32(factor))
		step.Loss *= factor
		step.GradientNorm = limit
	}
	err := t.gradient.extra.answer(t.updater.demands, &step, t.weights, t.config.ClipNorm)
	return step, err
}

// commit is the only part of a step that changes what predictions read.
func (t *Trainer) commit(step optimizer.Step) error {
	t.visible.Lock()
	defer t.visible.Unlock()
	everyLabelIgnored := (step.Terms == 0 || t.gradient.pending.examples == 0) && !t.gradient.pending.summed
	if !everyLabelIgnored && !t.scaler.warmingUp() {
		if err := t.updater.optimizer.Update(step); err != nil {
			return fmt.Errorf("step %d was refused: %w", t.ledger.Steps+1, err)
		}
	}
	t.ledger.Steps++
	t.ledger.Examples += int64(t.gradient.pending.examples)
	t.scaler.commit()
	t.replay.commit(t.ledger.seed)
	return t.statistics.commit(t.ledger.Steps)
}

func isFinite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

func allFinite(values []float32) bool { return isFinite(kernel.SumSquares(values)) }
