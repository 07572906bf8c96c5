package fit

import (
	"context"
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/metric"
)

// start reads the data, finds the run's place in it and builds the gradient graph. Only then does
// a fresh run take the folder over.
func (e *epochs) start(ctx context.Context, model *graph.Model, source data.Source, earlier *stored) error {
	r, c := e.run, e.run.config
	if earlier != nil {
		if err := earlier.position(&e.position); err != nil {
			return err
		}
	}
	e.settleSplit(earlier)
	if err := e.sets.load(ctx, source, r.task, r.schema, c, e.divide); err != nil {
		return err
	}
	rowsBefore := e.Rows
	if err := errors.Join(e.checkData(earlier != nil), e.checkStopping()); err != nil {
		return err
	}
	e.steps, e.scorer = r.trainer.Progress().Steps, metric.NewScorer(targetOf(r.task))
	e.batches = divideUp(e.sets.training.Len(), c.BatchSize)
	e.updates = divideUp(e.batches, c.Epochs.Accumulate)
	if e.sets.validation != nil {
		e.validationBatch = inferenceBatch(hasOwnLoss(model), r.task, e.sets.validation, c.BatchSize)
	}
	r.trainer.SetEpochs(int64(e.updates), int64(e.Batch/c.Epochs.Accumulate))
	if c.Schedule != nil {
		r.trainer.SetSchedule(c.Schedule(int64(e.updates) * int64(c.Epochs.Count)))
	}
	r.header.UseBest = c.Epochs.EarlyStopping.Patience > 0 && e.Best.Epoch > 0
	if earlier == nil && c.Standardize {
		if err := eachBatch(ctx, e.sets.training, calibrationOrder(c.BatchSize), r.trainer.Calibrate); err != nil {
			return err
		}
	}
	if err := e.openCache(ctx); err != nil {
		return err
	}
	if err := e.measureStart(ctx, e.Rows != rowsBefore); err != nil {
		return err
	}
	if err := r.begin(); err != nil {
		return err
	}
	e.announce()
	r.restartClock()
	return nil
}

// calibrationOrder shuffles, because the scaler can tell a spike only while spikes are a minority so far.
func calibrationOrder(batchSize int) data.Order {
	return data.Order{BatchSize: max(batchSize, 32), Shuffle: true}
}

func divideUp(a, b int) int { return (a-1)/b + 1 }

// settleSplit keeps a continued run to the rows that it has always held out.
func (e *epochs) settleSplit(earlier *stored) {
	c := e.run.config
	wanted := c.Epochs.ValidationSplit
	if earlier == nil {
		e.Split = &split{Share: wanted, Seed: c.Seed}
		return
	}
	e.Split = e.splitOf(earlier)
	switch held := e.Split.Share; {
	case wanted > held:
		e.run.note("the run holds out a share of %v, not %v, because it has learned from all the other rows", held, wanted)
	case wanted == 0 || !e.Split.ByPosition:
		e.Split.Share = wanted
	case wanted < held:
		e.run.note("the run keeps holding out a share of %v, because its split goes by position", held)
	}
}

// divide applies the run's split to the training data.
func (e *epochs) divide(whole *data.Set) (training, validation *data.Set, err error) {
	r := e.run
	r.schema = whole.Schema()
	if whole.SortedByLabel() && r.config.Epochs.InOrder {
		r.warn(errors.New("the training data is sorted by label and is not shuffled, so the model will forget each class as the next begins"))
	}
	if training, validation, err = e.Split.apply(whole, e.Rows); !errors.Is(err, errSplitLost) {
		return training, validation, err
	}
	if r.config.AllowChanges {
		r.warn(fmt.Errorf("%w. It goes on without validation", err))
	}
	e.Split = &split{}
	return whole, nil, nil
}

// checkData compares the data with the other ranks' and the checkpoint's.
func (e *epochs) checkData(resumed bool) error {
	c := e.run.config
	training, validation := fingerprint(e.sets.training), fingerprint(e.sets.validation)
	if group := c.Epochs.Group; group != nil {
		if err := group.Agree(map[string]string{"the training data": training, "the validation data": validation}); err != nil {
			return err
		}
	}
	if resumed && e.Rows != training {
		if err := e.run.allow(fmt.Sprintf("the training data had %s and now has %s", e.Rows, training)); err != nil {
			return err
		}
	}
	if e.Rows != training || e.BatchSize != c.BatchSize {
		e.startEpochOver()
	}
	e.Rows, e.BatchSize = training, c.BatchSize
	if e.Validation.Rows != validation {
		e.Validation, e.Best = validationResult{Rows: validation, Step: -1}, best{}
	}
	return nil
}

func (e *epochs) checkStopping() error {
	stopping, task := e.run.config.Epochs.EarlyStopping, e.run.task
	switch {
	case stopping.Patience == 0:
	case e.sets.validation == nil:
		return usererr.Errorf("fit.Config.Epochs.EarlyStopping needs fit.Config.Epochs.Validation or fit.Config.Epochs.ValidationSplit")
	case !metric.Applies(stopping.Metric, task.Kind, task.Classes()), targetOf(task).AccuracyOnly && stopping.Metric != metric.Loss && stopping.Metric != metric.Accuracy:
		return usererr.Errorf("fit.Config.Epochs.EarlyStopping.Metric is %s, which this %s run does not have", stopping.Metric, task.Loss.Kind)
	case e.Best.Metric != "" && e.Best.Metric != stopping.Metric:
		e.Best = best{}
	}
	return nil
}

func (e *epochs) announce() {
	r := e.run
	started := Started{Weights: r.trainer.Size(), Rows: e.sets.training.Len(), Epochs: r.config.Epochs.Count, StepsPerEpoch: e.updates}
	if e.sets.validation != nil {
		started.ValidationRows = e.sets.validation.Len()
	}
	r.config.Observe(started)
	if r.config.Schedule != nil && e.Planned > 0 && e.Planned != started.Epochs {
		r.note("a schedule that spans the run now spans %d epochs instead of %d", started.Epochs, e.Planned)
	}
	e.Planned = started.Epochs
	if limit := e.limitReached(); limit != "" {
		r.note("nothing left to do: %s, or use fit.Config.Fresh to start again", limit)
	}
}
