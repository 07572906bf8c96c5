package train

import (
	"context"
	"errors"
	"math"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// extraGradients holds what an [optimizer.Demander] needs beside the pending gradient.
type extraGradients struct {
	scratch   accumulator
	second    []float32 // laid out like the arena
	hasSecond bool
	fisher    []float32 // laid out like the arena
	factor    [][]float32
}

func (e *extraGradients) reset() {
	e.hasSecond, e.factor = false, nil
	clear(e.fisher)
}

func (e *extraGradients) answer(demands optimizer.Demands, step *optimizer.Step, weights *arena, clipNorm float64) error {
	if demands.SecondGradient {
		if !e.hasSecond {
			return errors.New("train: this optimizer needs the gradient of a second batch; call SecondGradient before each update")
		}
		if clipNorm > 0 {
			kernel.Scale(e.second, float32(min(1, clipNorm/math.Sqrt(kernel.SumSquares(e.second)))))
		}
		step.SecondGradient = weights.split(e.second)
	}
	if e.fisher != nil {
		step.Fisher = weights.split(e.fisher)
	}
	step.FisherFactor = e.factor
	return nil
}

// SecondGradient takes the gradient of another batch at the current weights, for the next update of
// an optimizer that demands one, such as ALiSE with a second-batch target. The batch is not learned
// from. For any other optimizer it does nothing.
func (t *Trainer) SecondGradient(ctx context.Context, batch Batch) error {
	if err := t.lock(); err != nil {
		return err
	}
	defer t.learning.Unlock()
	if !t.updater.demands.SecondGradient {
		return nil
	}
	batch, err := t.scaler.forStep(batch)
	if err != nil {
		return err
	}
	if err := t.gradient.gradientAside(ctx, graph.PassGradient, batch); err != nil {
		return err
	}
	t.gradient.extra.second, t.gradient.extra.hasSecond = append(t.gradient.extra.second[:0], t.weights.gradients...), true
	return nil
}
