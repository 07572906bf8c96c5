package job

import (
	"context"
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/report"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

// validation is the latest result on the held-out data.
type validation struct {
	// Rows is that data's fingerprint.
	Rows      string        `json:"rows,omitempty"`
	Step      int64         `json:"step"`
	Scores    metric.Scores `json:"scores,omitempty"`
	Confusion [][]int64     `json:"confusion,omitempty"`
}

// best is the epoch with the best validation score so far, or zero.
type best struct {
	Epoch int     `json:"epoch,omitempty"`
	Score float64 `json:"score,omitempty"`
}

func (s *Setup) newScorer() *metric.Scorer {
	return metric.NewScorer(metric.Target{Kind: graph.TargetKind(s.Task.Kind), IgnoreLabel: s.Task.Loss.IgnoreLabel})
}

// evaluate scores a trainer on this rank's share of a set.
func (s *Setup) evaluate(ctx context.Context, trainer *train.Trainer, set *dataset.Set, batchSize int) (metric.Totals, [][]int64, error) {
	meter := s.newScorer()
	var totals metric.Totals
	err := eachBatch(ctx, set, s.order(batchSize), func(batch train.Batch, _ int) error {
		result, err := trainer.Evaluate(ctx, batch)
		if err == nil {
			totals = totals.Add(meter.Add(result.Against(batch[graph.Target])))
		}
		return err
	})
	return totals, meter.Confusion(), err
}

// inferenceBatch raises a small batch size where rows are small too, since the cost of a call would
// then outweigh its work. A graph that computes its own loss may weigh rows by their batch, and so
// keeps the configured size.
func (s *Setup) inferenceBatch(set *dataset.Set) int {
	const roomyBatch, smallRow = 256, 256
	size := s.Config.Data.BatchSize
	row, err := set.Example(1)
	if err != nil || s.Config.Loss.Kind == graph.LossOutput || s.Config.Model.Gradient != "" {
		return size
	}
	for name, value := range row {
		if name != graph.Target && (value.Len() > smallRow || len(value.Shape()) > 2 || !value.DType().IsFloat()) {
			return size
		}
	}
	return max(size, roomyBatch)
}

func (e *epochs) validate(ctx context.Context) error {
	if e.validationSet == nil {
		return nil
	}
	if e.exchange != nil {
		ctx = context.WithoutCancel(ctx) // Ranks can agree to stop only at an update.
	}
	totals, confusion, err := e.evaluate(ctx, e.Trainer, e.validationSet, e.validationBatch)
	if errors.Is(err, context.Canceled) {
		return errInterrupted
	}
	if err == nil && e.exchange != nil {
		if err = e.exchange.sumTotals(ctx, &totals); err == nil {
			confusion, err = e.exchange.sumConfusion(ctx, confusion)
		}
	}
	if err != nil {
		return fmt.Errorf("validating: %w", err)
	}
	if !totals.Finite() {
		return fmt.Errorf("on the validation data, %w", optimizer.ErrNotFinite)
	}
	e.Validation.Step, e.Validation.Scores, e.Validation.Confusion = e.steps, totals.Scores(), confusion
	epoch := e.Epoch + min(e.Batch, 1)
	return e.Log(report.Point{Epoch: epoch, Phase: "validation", Metrics: e.Validation.Scores})
}

// keepIfBest saves the state of an epoch that beats all before it.
func (e *epochs) keepIfBest() error {
	stopping := e.Config.Run.EarlyStopping
	score, scored := e.Validation.Scores[stopping.Metric]
	if stopping.Patience == 0 || !scored {
		return nil
	}
	if e.Best.Epoch > 0 && !metric.Better(stopping.Metric, score, e.Best.Score, stopping.MinDelta) {
		return nil
	}
	e.Best, e.useBest = best{Epoch: e.Epoch, Score: score}, true
	if !e.leads() {
		return nil
	}
	if err := e.writeNotes(e.position); err != nil {
		return err
	}
	return e.Trainer.Save(e.folder.path(bestName))
}

func (e *epochs) stoppedEarly() bool {
	return e.useBest && e.Epoch-e.Best.Epoch >= e.Config.Run.EarlyStopping.Patience
}

// restoreBest reports whether it could give the trainer the best epoch's state.
func restoreBest(s *Setup, trainer *train.Trainer) bool {
	err := trainer.Restore(s.folder.path(bestName))
	if err != nil {
		s.Console.Warnf("using the last model, because the best cannot be read: %v", err)
	}
	return err == nil
}
