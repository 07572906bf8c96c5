package train

import (
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// InLossUnits returns targets or predictions as the loss sees them: standardised, if targets are.
func (t *Trainer) InLossUnits(values *tensor.Tensor) (*tensor.Tensor, error) {
	t.visible.RLock()
	defer t.visible.RUnlock()
	if target := t.scaler.target(); target != nil {
		return target.forPrediction(values)
	}
	return values, nil
}

// WarmingUp reports whether the scale of the targets is still too uncertain for predictions to be
// worth scoring. See [Standardize.Warmup].
func (t *Trainer) WarmingUp() bool {
	v := t.visible.borrow()
	defer t.visible.giveBack(v)
	return v.scaler.warmingUp()
}

// Guess returns what the baselines would answer now, for [Scoreboard.AddLate].
func (s *Scoreboard) Guess() metric.Guess {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.baselines.Guess()
}

// AddLate is [Scoreboard.Add] for an answer whose target comes later. The baselines are scored on
// what they guessed when the answer was given.
func (s *Scoreboard) AddLate(result Result, target *tensor.Tensor, guess metric.Guess) metric.Totals {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.add(result, target, s.baselines.AddLate(result.Against(target), guess))
}
