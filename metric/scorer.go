package metric

import (
	"encoding/json"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// maxRankedLabels is the most binary labels that each get an AUC of their own.
const maxRankedLabels = 100

// Scorer accumulates the scores of batches. Its memory does not grow with their number, and with
// float32 scores it soon stops allocating. It is not safe for concurrent use.
type Scorer struct {
	target Target
	state  scorerState
	work   workspace
}

// scorerState is a scorer's JSON. That of bare [Totals] is therefore a valid state.
type scorerState struct {
	Totals
	decisions
	// Rankings has an entry for each binary label.
	Rankings []ranking `json:"rankings,omitempty"`
}

// NewScorer returns a scorer that has seen nothing.
func NewScorer(target Target) *Scorer { return &Scorer{target: target} }

// Add scores a batch, and returns that batch's own totals.
func (s *Scorer) Add(batch Batch) Totals {
	totals := Totals{Examples: float64(batch.Examples), Loss: batch.Loss * batch.Terms, Terms: batch.Terms}
	switch {
	case batch.Best != nil:
		s.addBest(&totals, batch)
	case s.target.Kind == graph.TargetClasses:
		s.addClasses(&totals, batch)
	case batch.Scores == nil || batch.Target == nil || batch.Target.Len() != batch.Scores.Len():
	case s.target.Kind == graph.TargetBinary:
		s.addBinary(&totals, batch)
	case s.target.Kind == graph.TargetValues:
		addValues(&totals, batch.Scores, batch.Target)
	}
	s.state.Totals = s.state.Add(totals)
	return totals
}

func (s *Scorer) addClasses(totals *Totals, batch Batch) {
	labels := labelsOf(batch, s.target)
	if labels.Positions == 0 {
		return
	}
	scores := batch.Scores.Float32s()
	if !s.target.AccuracyOnly {
		s.state.makeRoom(labels.Classes)
	}
	if labels.Classes == 2 && !s.target.AccuracyOnly {
		s.state.Rankings = extended(s.state.Rankings, 1)
	}
	for position := range labels.Positions {
		label, counts := labels.at(position)
		if !counts {
			continue
		}
		predicted := labels.Best(scores, position)
		totals.Decisions++
		totals.Correct += float64(oneIf(label == predicted))
		if s.target.AccuracyOnly {
			continue
		}
		s.state.count(label, predicted, 1)
		if labels.Classes == 2 {
			first := labels.First(position)
			s.state.Rankings[0][label].add(scores[first+labels.Stride]-scores[first], &s.work)
		}
	}
}

func (s *Scorer) addBest(totals *Totals, batch Batch) {
	if batch.Target == nil || batch.Target.Len() != batch.Best.Len() {
		return
	}
	for position := range batch.Target.Len() {
		if label := batch.Target.At(position); !s.target.ignores(label) {
			totals.Decisions++
			totals.Correct += float64(oneIf(label == batch.Best.At(position)))
		}
	}
}

func (s *Scorer) addBinary(totals *Totals, batch Batch) {
	width, ranked := 1, 1
	if shape := batch.Scores.Shape(); len(shape) == 2 && shape[1] > 1 {
		width = shape[1]
		s.state.Labels = extended(s.state.Labels, width)
	}
	if width <= maxRankedLabels {
		ranked = width
	}
	s.state.makeRoom(2)
	s.state.Rankings = extended(s.state.Rankings, ranked)
	for i, logit := range batch.Scores.Float32s() {
		value := batch.Target.At(i)
		if s.target.ignores(value) {
			continue
		}
		label, predicted, column := oneIf(value >= 0.5), oneIf(logit > 0), 0
		totals.Decisions++
		totals.Correct += float64(oneIf(label == predicted))
		s.state.count(label, predicted, 1)
		if width > 1 {
			s.state.Labels[i%width].add(tally{int64(label), int64(predicted), int64(label & predicted)})
			column = i % ranked
		}
		s.state.Rankings[column][label].add(logit, &s.work)
	}
}

func addValues(totals *Totals, predictions, target *tensor.Tensor) {
	count := target.Len()
	if predictions.DType() == tensor.Float32 && target.DType() == tensor.Float32 {
		totals.Error, totals.SquaredError = sumErrors(predictions.Float32s(), target.Float32s())
	} else {
		for i := range count {
			difference := predictions.At(i) - target.At(i)
			totals.Error += math.Abs(difference)
			totals.SquaredError += float64(difference * difference)
		}
	}
	totals.Values, totals.SquaredValues = float64(count), float64(count)
}

func sumErrors(predictions, target []float32) (absolute, squared float64) {
	for i, value := range target {
		difference := float64(predictions[i]) - float64(value)
		absolute += math.Abs(difference)
		squared += float64(difference * difference)
	}
	return absolute, squared
}

// Totals returns the plain sums so far.
func (s *Scorer) Totals() Totals { return s.state.Totals }

// Scores returns every score that applies, or nil if nothing was scored.
func (s *Scorer) Scores() Scores {
	scores := s.state.Scores()
	if scores == nil {
		return nil
	}
	if f1 := s.state.macroF1(); !math.IsNaN(f1) {
		scores[MacroF1] = f1
	}
	if auc := meanAUC(s.state.Rankings); !math.IsNaN(auc) && len(s.state.Confusion) <= 2 { // A stream may have gained a third class.
		scores[AUC] = auc
	}
	return scores
}

// Confusion returns a copy of the counts by [true][predicted] class. It is nil for a regression,
// and for more than 100 classes.
func (s *Scorer) Confusion() [][]int64 { return s.state.matrix() }

// AddConfusion adds a square matrix of counts that were kept elsewhere, to the confusion matrix and
// to macro-F1.
func (s *Scorer) AddConfusion(counts [][]int64) error {
	other := decisions{Confusion: counts}
	if err := other.check(); err != nil {
		return fmt.Errorf("metric: %w", err)
	}
	s.state.merge(other)
	return nil
}

// Reset forgets every batch, and keeps the memory.
func (s *Scorer) Reset() {
	s.state.Totals = Totals{}
	s.state.reset()
	for i := range s.state.Rankings {
		s.state.Rankings[i].reset()
	}
}

// Merge adds all that another scorer has seen.
func (s *Scorer) Merge(other *Scorer) {
	s.state.Totals = s.state.Add(other.state.Totals)
	s.state.merge(other.state.decisions)
	s.state.Rankings = extended(s.state.Rankings, len(other.state.Rankings))
	for i := range other.state.Rankings {
		s.state.Rankings[i].merge(&other.state.Rankings[i], &s.work)
	}
}

// MarshalJSON returns the running state, without the [Target].
func (s *Scorer) MarshalJSON() ([]byte, error) { return json.Marshal(s.state) }

// UnmarshalJSON puts a saved state, or saved [Totals], into a scorer from [NewScorer]. The scorer
// then continues bit for bit.
func (s *Scorer) UnmarshalJSON(text []byte) error {
	var state scorerState
	err := json.Unmarshal(text, &state)
	if err == nil {
		err = state.check()
	}
	if err != nil {
		return fmt.Errorf("metric: reading a scorer: %w", err)
	}
	s.state = state
	return nil
}
