package fit

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/internal/runlog"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

// validationResult is the latest result on the held-out data.
type validationResult struct {
	// Rows is that data's fingerprint.
	Rows      string        `json:"rows,omitempty"`
	Step      int64         `json:"step"`
	Scores    metric.Scores `json:"scores,omitempty"`
	Confusion [][]int64     `json:"confusion,omitempty"`
}

// best is the epoch with the best validation score so far, or zero.
type best struct {
	Epoch  int     `json:"epoch,omitempty"`
	Metric string  `json:"metric,omitempty"`
	Score  float64 `json:"score,omitempty"`
}

func (e *epochs) validate(ctx context.Context) error {
	r, group := e.run, e.run.config.Epochs.Group
	if e.sets.validation == nil {
		return nil
	}
	if group != nil {
		ctx = context.WithoutCancel(ctx) // Ranks can agree to stop only at a step.
	}
	scorer, err := evaluate(ctx, r.trainer, r.task, e.cache.batches(ctx, e.sets.validation, e.shareOf(e.validationBatch)))
	if err == nil && group != nil {
		err = scorer.SumOver(ctx, group)
	}
	switch {
	case err != nil && errors.Is(err, ctx.Err()):
		e.interrupted = true
		return nil
	case err != nil:
		return fmt.Errorf("validating: %w", err)
	case !scorer.Totals().Finite():
		return fmt.Errorf("on the validation data, %w", optimizer.ErrNotFinite)
	}
	e.Validation.Step, e.Validation.Scores, e.Validation.Confusion = e.steps, scorer.Scores(), scorer.Confusion()
	r.log(runlog.Point{Epoch: e.Epoch + min(e.Batch, 1), Phase: "validation", Metrics: e.Validation.Scores})
	return nil
}

func (e *epochs) stoppedEarly() bool {
	return e.run.header.UseBest && e.Epoch-e.Best.Epoch >= e.run.config.Epochs.EarlyStopping.Patience
}

// keepIfBest saves the state of an epoch that beats all before it.
func (e *epochs) keepIfBest(ctx context.Context) error {
	r, stopping := e.run, e.run.config.Epochs.EarlyStopping
	score, scored := e.Validation.Scores[stopping.Metric]
	if stopping.Patience == 0 || !scored || e.Best.Epoch > 0 && !metric.Better(stopping.Metric, score, e.Best.Score, stopping.MinDelta) {
		return nil
	}
	e.Best, r.header.UseBest = best{e.Epoch, stopping.Metric, score}, true
	if err := e.measureErrors(ctx); err != nil {
		return err
	}
	if err := r.describe(e.position); err != nil {
		return err
	}
	if r.archive != nil {
		return r.trainer.Save(r.archive.folder.path(bestName))
	}
	state := bytes.NewBuffer(e.bestState[:0])
	err := r.trainer.SaveTo(state)
	e.bestState = state.Bytes()
	return err
}

// restoreBest gives the trainer the best epoch's state, and returns the position that belongs to
// the state that the trainer then has.
func (e *epochs) restoreBest() (at position) {
	r := e.run
	var checkpoint *train.Checkpoint
	var err error
	switch {
	case r.archive != nil:
		checkpoint, err = train.OpenCheckpoint(r.archive.folder.path(bestName))
	case e.bestState != nil:
		checkpoint, err = train.ReadCheckpoint(bytes.NewReader(e.bestState))
	default:
		return e.position // Only rank 0 has the best epoch of an earlier start.
	}
	if err == nil {
		err = (&stored{checkpoint: checkpoint}).position(&at)
	}
	if err == nil {
		err = r.trainer.Load(checkpoint)
	}
	if err != nil {
		r.warn(bestUnreadable(err))
		return e.position
	}
	return at
}

func bestUnreadable(cause error) error {
	return fmt.Errorf("using the last model, because the best cannot be read: %w", cause)
}
