package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Scores says how well a model has predicted examples before learning from them.
type Scores struct {
	Examples int64
	// Loss is NaN until something is scored.
	Loss float64
	// ByName holds every score that applies. It is nil until something is scored.
	ByName metric.Scores
	// Confusion counts decisions by [true][predicted] class, as [metric.Scorer.Confusion] does.
	Confusion [][]int64

	// Measure names the score by which Model is set against the baselines: the accuracy, or for a
	// regression the mean absolute error. The three are NaN until there is something to average.
	Measure string
	Model   float64
	// Previous is the score of repeating the previous label or value.
	Previous float64
	// Typical is the score of guessing the most frequent label, or the mean value, so far.
	Typical float64
}

// Scoreboard follows a stream's scores, in total and of late, beside those of [metric.Baselines].
// It takes bounded memory, and is safe for concurrent use.
//
// To keep it in checkpoints, pass its JSON to [Trainer.SetNote].
type Scoreboard struct {
	mu        sync.Mutex
	target    metric.Target
	blockSize float64
	baselines *metric.Baselines
	total     scoreBlock
	recent    []scoreBlock
	// retired holds blocks that have left the window, for their memory.
	retired []scoreBlock
}

// scoreBlocks is how many parts the recent window has. The oldest part leaves as a whole.
const scoreBlocks = 20

// scoreBlock covers a run of examples.
type scoreBlock struct {
	Scorer *metric.Scorer `json:"scorer"`
	metric.Guesses
}

func (b *scoreBlock) examples() float64 { return b.Scorer.Totals().Examples }

// NewScoreboard returns a scoreboard for a model with this loss, whose recent scores cover about the
// last window examples, and at least 20.
func NewScoreboard(loss graph.Loss, window int) *Scoreboard {
	return NewScoreboardFor(metric.TargetOf(loss), window)
}

// NewScoreboardFor is [NewScoreboard] for a model whose loss does not tell the target, as when its
// gradient graph was exported.
func NewScoreboardFor(target metric.Target, window int) *Scoreboard {
	s := &Scoreboard{target: target, blockSize: float64(max(window/scoreBlocks, 1)), baselines: metric.NewBaselines(target)}
	s.total = s.newBlock()
	return s
}

func (s *Scoreboard) newBlock() scoreBlock {
	last := len(s.retired) - 1
	if last < 0 {
		return scoreBlock{Scorer: metric.NewScorer(s.target)}
	}
	scorer := s.retired[last].Scorer
	s.retired = s.retired[:last]
	scorer.Reset()
	return scoreBlock{Scorer: scorer}
}

// Add scores the result of [Trainer.Step] against that batch's target. A result from the warm-up, or
// one that is not finite, only shows the target to the baselines.
// It returns the batch's own totals.
func (s *Scoreboard) Add(result Result, target *tensor.Tensor) metric.Totals {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.add(result, target, s.baselines.Add(result.Against(target)))
}

func (s *Scoreboard) add(result Result, target *tensor.Tensor, guesses metric.Guesses) (totals metric.Totals) {
	batch := result.Against(target)
	if result.Warmup || result.Terms <= 0 || !isFinite(result.Loss) ||
		s.target.Kind == graph.TargetValues && (!finiteTensor(result.Scores) || !finiteTensor(target)) {
		return totals
	}
	if len(s.recent) == 0 || s.recent[len(s.recent)-1].examples() >= s.blockSize {
		s.recent = append(s.recent, s.newBlock())
	}
	for _, block := range [...]*scoreBlock{&s.total, &s.recent[len(s.recent)-1]} {
		totals = block.Scorer.Add(batch)
		block.Add(guesses)
	}
	covered := 0.0
	for i := len(s.recent) - 1; i > 0; i-- {
		if covered += s.recent[i].examples(); covered+s.recent[i-1].examples() > s.blockSize*scoreBlocks {
			s.retired = append(s.retired, s.recent[:i]...)
			s.recent = slices.Delete(s.recent, 0, i)
			break
		}
	}
	return totals
}

func finiteTensor(t *tensor.Tensor) bool {
	for i := 0; t != nil && i < t.Len(); i++ {
		if !isFinite(t.At(i)) {
			return false
		}
	}
	return true
}

// AddConfusion adds counts that were kept elsewhere to the total, as [metric.Scorer.AddConfusion] does.
func (s *Scoreboard) AddConfusion(counts [][]int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total.Scorer.AddConfusion(counts)
}

// Total returns the scores since the stream began.
func (s *Scoreboard) Total() Scores {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.describe(s.total)
}

// Recent returns the scores over the window.
func (s *Scoreboard) Recent() Scores {
	s.mu.Lock()
	defer s.mu.Unlock()
	window := scoreBlock{Scorer: metric.NewScorer(s.target)}
	for _, block := range s.recent {
		window.Scorer.Merge(block.Scorer)
		window.Add(block.Guesses)
	}
	return s.describe(window)
}

func (s *Scoreboard) describe(block scoreBlock) Scores {
	totals := block.Scorer.Totals()
	scores := Scores{
		Examples: int64(totals.Examples), Loss: totals.Loss / totals.Terms,
		ByName: block.Scorer.Scores(), Confusion: block.Scorer.Confusion(),
		Measure: metric.Accuracy, Model: math.NaN(), Previous: block.Previous.Value(), Typical: block.Typical.Value(),
	}
	if s.target.Kind == graph.TargetValues {
		scores.Measure = metric.MAE
	}
	if value, ok := scores.ByName[scores.Measure]; ok {
		scores.Model = value
	}
	return scores
}

// MarshalJSON returns the running state, without the loss and the window.
func (s *Scoreboard) MarshalJSON() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return json.Marshal(map[string]any{"total": s.total, "recent": s.recent, "baselines": s.baselines})
}

// UnmarshalJSON puts a saved state into a scoreboard from [NewScoreboard].
func (s *Scoreboard) UnmarshalJSON(text []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Without an entry of their own, the baselines' fields lie beside the total.
	stored := struct {
		Total     storedBlock
		Recent    []storedBlock
		Baselines json.RawMessage
	}{Baselines: slices.Clone(text)}
	baselines := metric.NewBaselines(s.target)
	err := json.Unmarshal(text, &stored)
	err = errors.Join(err, baselines.UnmarshalJSON(stored.Baselines))
	var blocks []scoreBlock
	for _, block := range append(stored.Recent, stored.Total) {
		scorer, blockErr := block.scorer(s.target)
		blocks, err = append(blocks, scoreBlock{scorer, block.Guesses}), errors.Join(err, blockErr)
	}
	if err != nil {
		return fmt.Errorf("train: reading a scoreboard: %w", err)
	}
	s.baselines, s.recent, s.total = baselines, blocks[:len(stored.Recent)], blocks[len(stored.Recent)]
	return nil
}

// storedBlock is a [scoreBlock] in JSON. The first release stored three sums in place of the scorer.
type storedBlock struct {
	Scorer json.RawMessage
	metric.Guesses
	Examples    float64
	Loss, Model metric.Mean
}

func (b storedBlock) scorer(target metric.Target) (*metric.Scorer, error) {
	if b.Scorer == nil {
		totals := metric.Totals{Examples: b.Examples, Loss: b.Loss[0], Terms: b.Loss[1]}
		if target.Kind == graph.TargetValues {
			totals.Error, totals.Values = b.Model[0], b.Model[1]
		} else {
			totals.Correct, totals.Decisions = b.Model[0], b.Model[1]
		}
		b.Scorer, _ = json.Marshal(totals) // the totals came from JSON, so they are finite
	}
	scorer := metric.NewScorer(target)
	return scorer, scorer.UnmarshalJSON(b.Scorer)
}
