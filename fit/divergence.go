package fit

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/train"
)

// How many times its first value a finite loss must be to count as diverged, and to earn a warning.
const (
	explosion = 1e4
	setback   = 100
)

var errExploded = errors.New("the loss has exploded")

// measureStart builds the gradient graph, and on new data notes the loss that divergence is judged by.
func (e *epochs) measureStart(ctx context.Context, newData bool) error {
	result, err := e.probeFirstRows(ctx)
	if err != nil {
		return err
	}
	e.run.settleClassAxis(result)
	e.run.passOnWarnings()
	if !newData {
		return nil
	}
	if math.IsNaN(result.Loss) || math.IsInf(result.Loss, 0) {
		return usererr.Errorf("the loss is %v before any training. Look for huge values in the data, or set fit.Config.Standardize", result.Loss)
	}
	e.FirstLoss = result.Loss
	return nil
}

func (e *epochs) probeFirstRows(ctx context.Context) (_ train.Result, err error) {
	first := e.cache.pass(e.sets.training, data.Order{BatchSize: e.rowsPerRank()})
	defer first.close()
	if e.firstRows, err = first.next(ctx); err != nil {
		return train.Result{}, err
	}
	return e.probe(ctx, e.firstRows)
}

func (e *epochs) rowsPerRank() int {
	return divideUp(e.run.config.BatchSize, max(e.shareOf(0).Ranks, 1))
}

// probe runs a batch in training mode, and leaves no trace in the trainer.
func (e *epochs) probe(ctx context.Context, batch train.Batch) (train.Result, error) {
	e.run.trainer.Discard()
	defer e.run.trainer.Discard()
	return e.run.trainer.Accumulate(ctx, batch)
}

// worseBy reports whether a loss is more than factor times the first, or is NaN.
func (e *epochs) worseBy(factor, loss float64) bool {
	return !(loss <= factor*max(math.Abs(e.FirstLoss), 1))
}

// checkHealth fails if the model is far worse than at the start on both its first rows and its
// latest. Either alone could be an outlier, or data whose scale changes.
func (e *epochs) checkHealth(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	first, err := e.probe(ctx, e.firstRows)
	if err != nil || !e.worseBy(explosion, first.Loss) {
		return err
	}
	if e.latestBatch != nil {
		if latest, err := e.probe(ctx, e.latestBatch); err != nil || !e.worseBy(explosion, latest.Loss) {
			return err
		}
	}
	return fmt.Errorf("%w, from %.3g at the start to %.3g at step %d", errExploded, e.FirstLoss, first.Loss, e.steps)
}
