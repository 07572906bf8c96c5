package job

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/report"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

// StreamScores is [train.Scores] as --json gives it. What does not apply is left out.
type StreamScores struct {
	Loss     *float64 `json:"loss,omitempty"`
	Accuracy *float64 `json:"accuracy,omitempty"`
	MAE      *float64 `json:"mae,omitempty"`
	Scored   int64    `json:"scored"`
	// Baselines holds the accuracy or MAE of "previous", and of "majority" or "mean".
	Baselines map[string]float64 `json:"baselines,omitempty"`
}

// Prequential is a stream's result: the scores of predictions that were made before learning.
type Prequential struct {
	StreamScores
	Recent StreamScores `json:"recent"`
	RowCounts
}

func (s *stream) summarize() Prequential {
	return Prequential{s.describeScores(s.Board.Total()), s.describeScores(s.Board.Recent()), s.RowCounts}
}

func (s *stream) describeScores(scores train.Scores) StreamScores {
	known := func(value float64) *float64 {
		if math.IsNaN(value) {
			return nil
		}
		return &value
	}
	described, typical := StreamScores{Loss: known(scores.Loss), Accuracy: known(scores.Model), Scored: scores.Examples}, "majority"
	if s.Task.Kind == graph.TargetValues {
		described.Accuracy, described.MAE, typical = nil, described.Accuracy, "mean"
	}
	if known(scores.Previous) != nil {
		described.Baselines = map[string]float64{"previous": scores.Previous, typical: scores.Typical}
	}
	return described
}

func (s StreamScores) own() metric.Scores {
	scores := metric.Scores{}
	for name, value := range map[string]*float64{metric.Loss: s.Loss, metric.Accuracy: s.Accuracy, metric.MAE: s.MAE} {
		if value != nil {
			scores[name] = *value
		}
	}
	return scores
}

func (s StreamScores) String() string {
	if s.Scored == 0 {
		return "nothing scored yet"
	}
	var baselines []string
	for _, name := range []string{"previous", "majority", "mean"} {
		if value, ok := s.Baselines[name]; ok {
			baselines = append(baselines, fmt.Sprintf("%s %.4f", name, value))
		}
	}
	if baselines == nil {
		return s.own().String()
	}
	return fmt.Sprintf("%v  (%s)", s.own(), strings.Join(baselines, ", "))
}

// String gives the lines of the command's summary, after the first one's heading.
func (p Prequential) String() string {
	return fmt.Sprintf("%v\n%-12s%v\n%-12s%d read, %d without a label, %d skipped for missing values, %d bad",
		p.StreamScores, "recent", p.Recent, "rows", p.Rows, p.Unlabelled, p.Skipped, p.Bad)
}

// logScores adds a line to metrics.jsonl, and shows at most one a second.
func (s *stream) logScores() error {
	p := s.summarize()
	if p.Scored == 0 {
		return nil
	}
	if now := time.Since(s.started); now-s.shown >= time.Second {
		s.shown = now
		s.Console.Printf("row %d  %v  | recent  %v", s.Rows, p.StreamScores, p.Recent)
	}
	scores, measure := p.own(), metric.Accuracy
	if p.MAE != nil {
		measure = metric.MAE
	}
	for name, value := range p.Recent.own() {
		scores["recent/"+name] = value
	}
	for name, value := range p.Baselines {
		scores["baseline/"+name+"/"+measure] = value
	}
	if err := s.Log(report.Point{Phase: "prequential", Metrics: scores, Optimizer: s.Trainer.Report()}); err != nil || !s.rows.Live() {
		return err
	}
	return s.log.Flush()
}

func (s *stream) showProgress() {
	if now := time.Since(s.started); now-s.drawn >= redrawInterval || s.steps == 1 {
		s.drawn = now
		s.ShowWarnings()
		s.Console.Progress(s.steps, s.Config.Run.MaxSteps, fmt.Sprintf("recent  %v", s.describeScores(s.Board.Recent())))
	}
}
