package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

// Result is what [Train] has made. Its counts cover the whole run, across restarts.
type Result struct {
	// Model is the trained model, with its schema. Under early stopping it is the best epoch's.
	Model  *graph.Model
	Schema *data.Schema

	Steps, Examples int64
	Epochs          int
	// BestEpoch is the epoch that the model and the scores come from, or 0 without early stopping.
	BestEpoch int
	// Seconds is the time spent learning, validating and saving.
	Seconds float64

	// Train is the mean over the model's last epoch, as its weights changed.
	Train metric.Scores
	// Validation is the model's own score, and nil if there is none.
	Validation metric.Scores
	// Confusion counts validation rows by [true][predicted] class. It may be nil.
	Confusion [][]int64
}

// Train learns from a source by epochs, until the config's limits or early stopping. With
// [Config.Dir] it continues the run there, saves as it goes, and exports the model at the end.
//
// If ctx ends once learning has begun, Train finishes the step in hand, saves, and returns both
// the result so far and ctx's error. It saves on any other failure too, except a [*DivergedError].
func Train(ctx context.Context, runtime *onnxrt.Runtime, model *graph.Model, source data.Source, config Config) (_ *Result, err error) {
	e := &epochs{}
	var reducer train.Reducer
	if group := config.Epochs.Group; group != nil {
		if err := group.Agree(map[string]string{"the model's hash": fmt.Sprintf("%.12s", model.Hash())}); err != nil {
			return nil, err
		}
		e.exchange = &exchange{group: group}
		reducer = e.exchange
	}
	var earlier *stored
	if e.run, earlier, err = openRun(runtime, model, config, byEpochs, reducer); err != nil {
		return nil, err
	}
	go model.Hash() // Checkpoints and the export need it, and a large model's takes a while.
	defer func() { err = errors.Join(err, e.cache.close(), e.sets.close(), e.run.close()) }()
	if err := e.start(ctx, model, source, earlier); err != nil {
		return nil, err
	}
	firstStep, firstEpoch := e.steps, e.Epoch
	cause := e.learn(ctx)
	progressed := e.steps != firstStep || e.Epoch != firstEpoch
	if progressed && cause == nil && !e.interrupted && !e.run.header.UseBest {
		cause = e.measureErrors(context.WithoutCancel(ctx))
	}
	if progressed && !isDivergence(cause) {
		cause = errors.Join(cause, e.save(ctx))
	}
	return e.finish(ctx, cause, progressed)
}

func isDivergence(err error) bool {
	return errors.Is(err, optimizer.ErrNotFinite) || errors.Is(err, errExploded)
}

// finish exports the last model, or the best under early stopping. Cause is why learning ended.
func (e *epochs) finish(ctx context.Context, cause error, progressed bool) (*Result, error) {
	r := e.run
	if isDivergence(cause) {
		return nil, r.diverged(cause)
	}
	if cause != nil && !progressed && !e.interrupted {
		return nil, cause
	}
	progress, shown := r.trainer.Progress(), e.position
	result := &Result{Schema: r.schema, Steps: progress.Steps, Examples: progress.Examples, Epochs: e.Epoch, Seconds: r.header.Seconds}
	if progressed {
		result.Seconds = r.seconds()
	}
	if r.header.UseBest {
		shown = e.restoreBest()
		result.BestEpoch = shown.Epoch
	}
	if result.Train = shown.Train; shown.Batch > 0 {
		result.Train = shown.Totals.Scores()
	}
	if shown.Validation.Step == r.trainer.Progress().Steps { // A score from another step describes an earlier model.
		result.Validation, result.Confusion = shown.Validation.Scores, shown.Validation.Confusion
	}
	var err error
	if result.Model, err = r.exportLast(); err != nil || cause != nil {
		return nil, errors.Join(cause, err)
	}
	if loss := result.Train[metric.Loss]; e.worseBy(setback, loss) {
		r.config.Observe(Worsened{e.FirstLoss, loss})
	}
	if e.interrupted {
		return result, cmp.Or(ctx.Err(), context.Canceled) // Another rank may have been the one asked to stop.
	}
	return result, nil
}
