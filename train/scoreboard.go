package train

import (
	"encoding/json"
	"fmt"
	"math"
	"sync"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Scores says how well a model has predicted examples before learning from them.
//
// Model, Previous and Typical are accuracies, or mean absolute errors for a regression. They are NaN
// until there is something to average, as is Loss.
type Scores struct {
	Examples int64
	Loss     float64
	Model    float64
	// Previous is the score of repeating the previous label or value.
	Previous float64
	// Typical is the score of guessing the most frequent label, or the mean value, so far.
	Typical float64
}

// Scoreboard follows a stream's scores beside those of two trivial baselines, which on real streams
// are often hard to beat. It takes constant memory, and is safe for concurrent use.
//
// To keep it in checkpoints, pass its JSON to [Trainer.SetNote].
type Scoreboard struct {
	mu    sync.Mutex
	loss  graph.Loss
	block int64
	state scoreState
}

// scoreBlocks is how many parts the recent window has. The oldest part leaves as a whole.
const scoreBlocks = 20

type scoreState struct {
	Total  scoreSums   `json:"total"`
	Recent []scoreSums `json:"recent"`
	// Targets has an entry for each value of an example's target.
	Targets []targetHistory `json:"targets"`
	// Classes counts each label, and Majority is the most frequent.
	Classes  []int64 `json:"classes"`
	Majority int     `json:"majority"`
}

type targetHistory struct {
	Previous float64 `json:"previous"`
	Mean     average `json:"mean"`
}

type scoreSums struct {
	Examples int64   `json:"examples"`
	Loss     average `json:"loss"`
	Model    average `json:"model"`
	Previous average `json:"previous"`
	Typical  average `json:"typical"`
}

// average is a sum and a count.
type average [2]float64

func (a *average) add(b average) { a[0], a[1] = a[0]+b[0], a[1]+b[1] }
func (a average) value() float64 { return a[0] / a[1] }

func (s *scoreSums) add(t scoreSums) {
	s.Examples += t.Examples
	s.Loss.add(t.Loss)
	s.Model.add(t.Model)
	s.Previous.add(t.Previous)
	s.Typical.add(t.Typical)
}

func (s scoreSums) scores() Scores {
	return Scores{s.Examples, s.Loss.value(), s.Model.value(), s.Previous.value(), s.Typical.value()}
}

// NewScoreboard returns a scoreboard for a model with this loss, whose recent scores cover about the
// last window examples, and at least 20.
func NewScoreboard(loss graph.Loss, window int) *Scoreboard {
	return &Scoreboard{loss: loss, block: max(int64(window)/scoreBlocks, 1)}
}

// Add scores the result of [Trainer.Step] against that batch's target. A result without a finite
// loss, such as the zero Result, only shows the target to the baselines: use that during a warm-up.
func (s *Scoreboard) Add(result Result, target *tensor.Tensor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sums := s.measure(result, target)
	if result.Terms <= 0 || !isFinite(result.Loss+sums.Model[0]) {
		return
	}
	sums.Examples, sums.Loss = int64(result.Examples), average{result.Loss * result.Terms, result.Terms}
	recent := s.state.Recent
	if len(recent) == 0 || recent[len(recent)-1].Examples >= s.block {
		recent = append(recent, scoreSums{})
	}
	recent[len(recent)-1].add(sums)
	covered := int64(0)
	for i := len(recent) - 1; i > 0; i-- {
		if covered += recent[i].Examples; covered+recent[i-1].Examples > s.block*scoreBlocks {
			recent = append(recent[:0], recent[i:]...)
			break
		}
	}
	s.state.Recent = recent
	s.state.Total.add(sums)
}

func (s *Scoreboard) measure(result Result, target *tensor.Tensor) (sums scoreSums) {
	rows := rowsOf(target)
	classifies := s.loss.Kind == graph.LossCrossEntropy
	if rows == 0 || s.loss.Kind == graph.LossOutput || classifies && result.Scores == nil {
		return sums
	}
	count, classes, stride := target.Len(), 1, 1
	if classifies {
		shape := result.Scores.Shape()
		if result.ClassAxis < 0 || result.ClassAxis >= len(shape) || result.Scores.Len() == 0 {
			return sums
		}
		classes, stride = shape[result.ClassAxis], product(shape[result.ClassAxis+1:])
		count = result.Scores.Len() / classes
	}
	if count < rows || target.Len() != count && target.Len() != count*classes {
		return sums
	}
	for i := range count {
		truth, predicted := target.At(i), math.NaN()
		if classifies && target.Len() != count { // one-hot or soft labels
			truth = likeliest(target, i, classes, stride)
		}
		switch {
		case classifies:
			predicted = likeliest(result.Scores, i, classes, stride)
		case result.Scores != nil && result.Scores.Len() == count:
			predicted = result.Scores.At(i)
		}
		ignored := s.loss.IgnoreLabel != nil && truth == float64(*s.loss.IgnoreLabel)
		if !ignored && isFinite(truth) && (!classifies || 0 <= truth && truth < float64(classes)) {
			s.compare(&sums, i%(count/rows), truth, predicted)
		}
	}
	return sums
}

// likeliest returns the class with the highest value at a position.
func likeliest(values *tensor.Tensor, position, classes, stride int) float64 {
	first, best := position/stride*stride*classes+position%stride, 0
	for class := 1; class < classes; class++ {
		if values.At(first+class*stride) > values.At(first+best*stride) {
			best = class
		}
	}
	return float64(best)
}

// compare scores the three guesses at one value of a target, and then shows it to the baselines.
func (s *Scoreboard) compare(sums *scoreSums, position int, truth, predicted float64) {
	state := &s.state
	for len(state.Targets) <= position {
		state.Targets = append(state.Targets, targetHistory{})
	}
	history := &state.Targets[position]
	typical := history.Mean.value()
	switch s.loss.Kind {
	case graph.LossCrossEntropy:
		typical = float64(state.Majority)
		state.countClass(int(truth))
	case graph.LossBCE:
		truth, predicted, typical = oneIf(truth >= 0.5), oneIf(predicted > 0), oneIf(typical > 0.5)
	}
	if !math.IsNaN(predicted) {
		sums.Model.add(s.score(predicted, truth))
	}
	if history.Mean[1] > 0 {
		sums.Previous.add(s.score(history.Previous, truth))
		sums.Typical.add(s.score(typical, truth))
	}
	history.Previous = truth
	history.Mean.add(average{truth, 1})
}

func (s *Scoreboard) score(guess, truth float64) average {
	if s.loss.Kind == graph.LossCrossEntropy || s.loss.Kind == graph.LossBCE {
		return average{oneIf(guess == truth), 1}
	}
	return average{math.Abs(guess - truth), 1}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (s *scoreState) countClass(class int) {
	for len(s.Classes) <= max(class, s.Majority) {
		s.Classes = append(s.Classes, 0)
	}
	if s.Classes[class]++; s.Classes[class] > s.Classes[s.Majority] {
		s.Majority = class
	}
}

// Total returns the scores since the stream began.
func (s *Scoreboard) Total() Scores {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.Total.scores()
}

// Recent returns the scores over the window.
func (s *Scoreboard) Recent() Scores {
	s.mu.Lock()
	defer s.mu.Unlock()
	var sums scoreSums
	for _, block := range s.state.Recent {
		sums.add(block)
	}
	return sums.scores()
}

// MarshalJSON returns the running state, without the loss and the window.
func (s *Scoreboard) MarshalJSON() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return json.Marshal(s.state)
}

// UnmarshalJSON puts a saved state into a scoreboard from [NewScoreboard].
func (s *Scoreboard) UnmarshalJSON(text []byte) error {
	var state scoreState
	if err := json.Unmarshal(text, &state); err != nil {
		return fmt.Errorf("train: reading a scoreboard: %w", err)
	}
	if state.Majority < 0 || state.Majority >= max(len(state.Classes), 1) {
		return fmt.Errorf("train: reading a scoreboard: it has no class %d", state.Majority)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = state
	return nil
}
