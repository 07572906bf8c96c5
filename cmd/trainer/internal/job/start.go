package job

import (
	"context"
	"errors"
	"fmt"
	"io"

	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

// start reads the data, finds the run's place in it and builds the gradient graph.
func (e *epochs) start(ctx context.Context) error {
	resumed, err := e.Position(&e.position)
	if err != nil {
		return err
	}
	if err := e.loadData(ctx); err != nil {
		return err
	}
	cfg := e.Config
	e.steps = e.Trainer.Progress().Steps
	e.batches = divideUp(e.trainSet.Len(), cfg.Data.BatchSize)
	e.updates = divideUp(e.batches, cfg.Optimizer.Accumulate)
	e.schedule = cfg.Optimizer.Schedule.Build(int64(e.updates) * int64(cfg.Run.Epochs))
	e.wantsSecondBatch = cfg.Optimizer.ALiSE.SecondBatch
	rowsBefore := e.Rows
	if err := e.checkData(resumed); err != nil {
		return err
	}
	e.useBest = cfg.Run.EarlyStopping.Patience > 0 && e.Best.Epoch > 0
	if !resumed && cfg.Data.Standardize {
		if err := e.calibrate(ctx, e.trainSet); err != nil {
			return err
		}
	}
	if err := e.measureStart(ctx, e.Rows != rowsBefore); err != nil {
		return err
	}
	e.announce(resumed)
	return nil
}

func divideUp(a, b int) int { return (a-1)/b + 1 }

func (e *epochs) loadData(ctx context.Context) (err error) {
	if e.leads() {
		e.Data.Scratch = string(e.folder)
	}
	keep := func(set *dataset.Set) { e.closers = append(e.closers, set.Close) }
	if e.trainSet, e.validationSet, err = e.openSets(ctx, e.Schema, keep); err != nil {
		return err
	}
	e.Schema = e.trainSet.Schema()
	if e.validationSet != nil {
		e.validationBatch = e.inferenceBatch(e.validationSet)
	}
	if e.trainSet.SortedByLabel() && !e.Config.Data.Shuffle {
		e.Console.Warnf("%s is sorted by label and data.shuffle is false, so the model will forget each class as the next begins",
			e.Config.Data.Train)
	}
	return nil
}

// openSets reads the training data and the validation data, which may be nil. It passes each set
// that must be closed to opened.
func (s *Setup) openSets(ctx context.Context, schema *dataset.Schema, opened func(*dataset.Set)) (trainSet, validationSet *dataset.Set, err error) {
	data := s.Config.Data
	if trainSet, err = s.openData(ctx, string(data.Train), schema); err != nil {
		return nil, nil, inKey("data.train", err)
	}
	opened(trainSet)
	switch {
	case data.ValidationSplit > 0:
		return trainSet.SplitByPosition(data.ValidationSplit, s.Config.Run.Seed)
	case data.Validation != "":
		if validationSet, err = s.openData(ctx, string(data.Validation), trainSet.Schema()); err != nil {
			return nil, nil, inKey("data.validation", err)
		}
		opened(validationSet)
	}
	return trainSet, validationSet, nil
}

// checkData compares the data with the other ranks' and the checkpoint's.
func (e *epochs) checkData(resumed bool) error {
	trainRows, validationRows := fingerprint(e.trainSet), fingerprint(e.validationSet)
	if err := e.agree(map[string]string{"data.train": trainRows, "data.validation": validationRows}); err != nil {
		return err
	}
	if resumed && e.Rows != trainRows {
		if err := e.checkChanges(fmt.Sprintf("data.train had %s and now has %s", e.Rows, trainRows)); err != nil {
			return err
		}
	}
	if resumed && (e.Rows != trainRows || e.BatchSize != e.Config.Data.BatchSize) {
		e.Batch, e.Totals, e.Logged = 0, metric.Totals{}, metric.Totals{} // The epoch starts over.
	}
	e.Rows, e.BatchSize = trainRows, e.Config.Data.BatchSize
	if e.Validation.Rows != validationRows {
		e.Validation, e.Best = validation{Rows: validationRows, Step: -1}, best{}
	}
	return e.checkStoppingMetric()
}

func fingerprint(set *dataset.Set) string {
	if set == nil {
		return ""
	}
	return fmt.Sprintf("%d rows (checksum %.12s)", set.Len(), set.Fingerprint())
}

func (e *epochs) checkStoppingMetric() error {
	stopping, kind := e.Config.Run.EarlyStopping, e.Task.Kind
	has := map[string]bool{
		metric.Loss:     true,
		metric.Accuracy: kind == graph.TargetClasses || kind == graph.TargetBinary,
		metric.MAE:      kind == graph.TargetValues,
	}
	if stopping.Patience > 0 && !has[stopping.Metric] {
		return usererr.Errorf("run.early_stopping.metric is %s, which a %s run does not have", stopping.Metric, e.Config.Loss.Kind)
	}
	return nil
}

// calibrate shows the trainer's scaler a whole set.
func (r *Run) calibrate(ctx context.Context, set *dataset.Set) error {
	order := dataset.Order{BatchSize: max(r.Config.Data.BatchSize, 32)}
	return eachBatch(ctx, set, order, func(batch train.Batch, _ int) error { return r.Trainer.Calibrate(batch) })
}

// eachBatch makes one pass over a set, without the batches of which this rank has no share.
func eachBatch(ctx context.Context, set *dataset.Set, order dataset.Order, use func(batch train.Batch, rows int) error) error {
	pass := set.Epoch(order)
	defer pass.Close()
	for ctx.Err() == nil {
		batch, err := pass.Next()
		if err == nil && batch != nil {
			err = use(batch, pass.Rows())
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}
