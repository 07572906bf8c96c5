package train

import (
	"errors"
	"slices"

	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Weights returns a copy of the trained weights, by name.
func (t *Trainer) Weights() map[string]*tensor.Tensor {
	t.visible.RLock()
	defer t.visible.RUnlock()
	return t.updater.copyOfWeights()
}

// SetWeights replaces the given trained weights and discards any pending gradient. An optimizer
// with a clock starts afresh, because the weights are the sum of its state. Any other carries on.
func (t *Trainer) SetWeights(weights map[string]*tensor.Tensor) error {
	if err := t.lock(); err != nil {
		return err
	}
	defer t.learning.Unlock()
	if err := t.weights.check(weights); err != nil {
		return err
	}
	for name, value := range weights {
		if !allFinite(value.Float32s()) {
			return invalidInput("%q is not finite", name)
		}
	}
	t.visible.Lock()
	defer t.visible.Unlock()
	t.discard()
	if present, own := t.updater.present(); !own {
		copy(t.weights.values, present)
	}
	t.weights.fill(t.weights.values, weights)
	if _, ok := t.updater.optimizer.(optimizer.Clock); ok {
		return t.updater.start(t.updater.fanIn)
	}
	return nil
}

// Gradients returns a copy of the pending gradient by weight name, or nil if there is none.
func (t *Trainer) Gradients() map[string]*tensor.Tensor {
	t.learning.Lock()
	defer t.learning.Unlock()
	if t.gradient.pending.batches == 0 {
		return nil
	}
	t.gradient.pending.settle(t.weights)
	return t.weights.tensors(slices.Clone(t.weights.gradients))
}

// SetGradients replaces the pending gradient for the next [Trainer.Apply]. Weights that are left
// out get zero. The loss of the batches accumulated so far, if any, still goes to the optimizer.
func (t *Trainer) SetGradients(gradients map[string]*tensor.Tensor) error {
	if err := t.lock(); err != nil {
		return err
	}
	defer t.learning.Unlock()
	if t.updater.optimizer == nil {
		return errors.New("train: the optimizer starts with the first batch; call Accumulate or Backward before SetGradients")
	}
	if err := t.weights.check(gradients); err != nil {
		return err
	}
	clear(t.weights.gradients)
	t.weights.fill(t.weights.gradients, gradients)
	markDense(t.weights.written)
	sum := &t.gradient.pending
	sum.folded, sum.latest, sum.batches = false, sum.terms, max(sum.batches, 1)
	if sum.terms == 0 {
		sum.summed, sum.latest = true, 1
	}
	return nil
}
