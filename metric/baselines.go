package metric

import (
	"encoding/json"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/graph"
)

// Baselines makes two trivial guesses at each target of a stream: the previous label or value, and
// the most frequent label or the mean value so far. On real streams they are often hard to beat.
// It is not safe for concurrent use.
type Baselines struct {
	target Target
	state  baselineState
}

type baselineState struct {
	// Targets has an entry for each value of an example's target.
	Targets []targetHistory `json:"targets"`
	// Classes counts each label, and Majority is the most frequent.
	Classes  []int64 `json:"classes"`
	Majority int     `json:"majority"`
}

type targetHistory struct {
	Previous float64 `json:"previous"`
	Mean     Mean    `json:"mean"`
}

// Mean is a sum and a count.
type Mean [2]float64

// Add adds the terms of another mean.
func (m *Mean) Add(other Mean) { m[0], m[1] = m[0]+other[0], m[1]+other[1] }

// Value is NaN if there are no terms.
func (m Mean) Value() float64 { return m[0] / m[1] }

// Guesses holds the baselines' accuracies, or their mean absolute errors for a regression.
type Guesses struct {
	Previous Mean `json:"previous"`
	Typical  Mean `json:"typical"`
}

// Add adds other guesses.
func (g *Guesses) Add(other Guesses) {
	g.Previous.Add(other.Previous)
	g.Typical.Add(other.Typical)
}

// NewBaselines returns baselines that have seen nothing.
func NewBaselines(target Target) *Baselines { return &Baselines{target: target} }

// Add guesses at each example of a batch in turn, and learns its target. It needs the batch's
// scores only to tell the number of classes.
func (b *Baselines) Add(batch Batch) Guesses { return b.add(batch, nil) }

// Guess is what the baselines answer at one time, for each value of an example's target.
type Guess struct {
	Previous []float64 `json:"previous,omitempty"`
	Typical  []float64 `json:"typical,omitempty"`
}

// Guess returns what the baselines would answer now.
func (b *Baselines) Guess() (guess Guess) {
	for _, history := range b.state.Targets {
		if history.Mean[1] == 0 {
			break
		}
		guess.Previous, guess.Typical = append(guess.Previous, history.Previous), append(guess.Typical, b.typical(history))
	}
	return guess
}

// AddLate scores an earlier guess against a batch's target, and learns that target.
func (b *Baselines) AddLate(batch Batch, earlier Guess) Guesses { return b.add(batch, &earlier) }

func (b *Baselines) add(batch Batch, earlier *Guess) (guesses Guesses) {
	if batch.Target == nil || batch.Target.Len() == 0 || len(batch.Target.Shape()) == 0 {
		return guesses
	}
	rows := batch.Target.Shape()[0]
	switch b.target.Kind {
	case graph.TargetClasses:
		labels := labelsOf(batch, b.target)
		for position := range labels.Positions {
			if label, counts := labels.at(position); counts {
				b.guess(&guesses, earlier, position%max(labels.Positions/rows, 1), float64(label))
			}
		}
	case graph.TargetBinary, graph.TargetValues:
		count := batch.Target.Len()
		for i := range count {
			if truth := batch.Target.At(i); isFinite(truth) && !b.target.ignores(truth) {
				b.guess(&guesses, earlier, i%(count/rows), truth)
			}
		}
	}
	return guesses
}

func (b *Baselines) guess(guesses *Guesses, earlier *Guess, position int, truth float64) {
	b.state.Targets = extended(b.state.Targets, position+1)
	history := &b.state.Targets[position]
	if b.target.Kind == graph.TargetBinary {
		truth = float64(oneIf(truth >= 0.5))
	}
	if earlier == nil && history.Mean[1] > 0 {
		guesses.Add(Guesses{b.score(history.Previous, truth), b.score(b.typical(*history), truth)})
	} else if earlier != nil && position < min(len(earlier.Previous), len(earlier.Typical)) {
		guesses.Add(Guesses{b.score(earlier.Previous[position], truth), b.score(earlier.Typical[position], truth)})
	}
	if b.target.Kind == graph.TargetClasses {
		b.state.countClass(int(truth))
	}
	history.Previous = truth
	history.Mean.Add(Mean{truth, 1})
}

func (b *Baselines) typical(history targetHistory) float64 {
	switch b.target.Kind {
	case graph.TargetClasses:
		return float64(b.state.Majority)
	case graph.TargetBinary:
		return float64(oneIf(history.Mean.Value() > 0.5))
	}
	return history.Mean.Value()
}

func (b *Baselines) score(guess, truth float64) Mean {
	if b.target.Kind == graph.TargetValues {
		return Mean{math.Abs(guess - truth), 1}
	}
	return Mean{float64(oneIf(guess == truth)), 1}
}

func (s *baselineState) countClass(class int) {
	s.Classes = extended(s.Classes, class+1)
	if s.Classes[class]++; s.Classes[class] > s.Classes[s.Majority] {
		s.Majority = class
	}
}

// MarshalJSON returns the running state, without the [Target].
func (b *Baselines) MarshalJSON() ([]byte, error) { return json.Marshal(b.state) }

// UnmarshalJSON puts a saved state into baselines from [NewBaselines].
func (b *Baselines) UnmarshalJSON(text []byte) error {
	var state baselineState
	if err := json.Unmarshal(text, &state); err != nil {
		return fmt.Errorf("metric: reading the baselines: %w", err)
	}
	if state.Majority < 0 || state.Majority >= max(len(state.Classes), 1) {
		return fmt.Errorf("metric: reading the baselines: they have no class %d", state.Majority)
	}
	b.state = state
	return nil
}
