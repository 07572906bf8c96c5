package train

import (
	"context"
	"maps"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Step learns from one batch: it is [Trainer.Accumulate] and [Trainer.Apply] in one call.
//
// A step that fails changes nothing. That covers a bad batch, a cancelled context, and a loss or
// gradient that is not finite (optimizer.ErrNotFinite).
func (t *Trainer) Step(ctx context.Context, batch Batch) (Result, error) {
	return t.StepLate(ctx, batch, Served{})
}

// Accumulate adds a batch's gradient to the pending one, which [Trainer.Apply] then uses. Batches
// count by their size, so the result is that of one large batch. An error discards all that was pending.
func (t *Trainer) Accumulate(ctx context.Context, batch Batch) (Result, error) {
	return t.lockAndAccumulate(ctx, graph.PassGradient, batch)
}

// Backward is Accumulate for a loss that the caller computes. The cotangent is that loss's gradient
// with respect to the scores, and has their shape. The batch needs no target.
//
// Gradients from several calls add up. The Kalman filters cannot use them, since they need the loss.
func (t *Trainer) Backward(ctx context.Context, batch Batch, cotangent *tensor.Tensor) (Result, error) {
	return t.lockAndAccumulate(ctx, graph.PassCotangent, withCotangent(t.model, batch, cotangent))
}

func withCotangent(model *graph.Model, batch Batch, cotangent *tensor.Tensor) Batch {
	joined := Batch{graph.Cotangent: cotangent}
	maps.Copy(joined, withoutTarget(model, batch))
	return joined
}

// Discard drops the pending gradient.
func (t *Trainer) Discard() {
	t.learning.Lock()
	defer t.learning.Unlock()
	t.discard()
}

func (t *Trainer) discard() {
	t.gradient.discard()
	t.scaler.discard()
	t.replay.discard()
	t.statistics.discard()
}

func (t *Trainer) lockAndAccumulate(ctx context.Context, pass graph.Pass, batch Batch) (Result, error) {
	if err := t.lock(); err != nil {
		return Result{}, err
	}
	defer t.learning.Unlock()
	result, err := t.accumulate(ctx, pass, batch)
	if err != nil {
		t.discard()
	}
	return result, err
}

// accumulate takes a batch through standardisation and replay to its gradient. Whatever it learns
// on the way is only staged, until apply accepts the update.
func (t *Trainer) accumulate(ctx context.Context, pass graph.Pass, batch Batch) (Result, error) {
	if t.cannotLearn != nil {
		return Result{}, t.cannotLearn
	}
	pending, summed := &t.gradient.pending, pass == graph.PassCotangent
	if pending.batches > 0 && pending.summed != summed {
		return Result{}, invalidInput("one update cannot mix gradients of the loss with the caller's own")
	}
	if summed && (t.scaler.target() != nil || t.config.Replay > 0) {
		return Result{}, invalidInput("a cotangent cannot be combined with replay or standardised targets")
	}
	pending.summed = summed
	if err := t.scaler.stage(batch); err != nil {
		return Result{}, err
	}
	mixed, replayed, err := t.replay.mix(batch, t.gradient.random(streamReplay, 0))
	if err != nil {
		return Result{}, err
	}
	if mixed, err = t.scaler.forStep(mixed); err != nil {
		return Result{}, err
	}
	result, trainingDiffers, err := t.gradient.differentiate(ctx, pending, pass, mixed)
	if err != nil {
		return Result{}, err
	}
	if !t.config.ReuseOutputs {
		result = result.clone()
	}
	if needsFisher(t.updater.demands) && !summed {
		if err := t.gradient.addFisher(ctx, mixed, result); err != nil {
			return Result{}, err
		}
	}
	pending.batches++
	pending.examples += result.Examples - replayed - weightless(batch[graph.RowWeights])
	if t.config.Prequential && !summed && (trainingDiffers || replayed > 0) {
		return t.infer(ctx, t.visible.live, graph.PassEvaluate, batch, (*scaler).forStep, func() {})
	}
	if replayed > 0 {
		result = result.firstRows(result.Examples - replayed)
	}
	return t.scaler.unscale(result), nil
}
