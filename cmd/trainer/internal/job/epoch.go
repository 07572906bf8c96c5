package job

import (
	"context"
	"errors"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/report"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
)

// errInterrupted ends the loop between two updates, where it can be saved.
var errInterrupted = errors.New("interrupted")

// pointsPerRun is roughly how many training points a run of few epochs gives its curves.
const pointsPerRun = 100

// runEpoch goes on from e.Batch to the end of the epoch, or to the limit on steps.
func (e *epochs) runEpoch(ctx context.Context) error {
	cfg := e.Config
	order := e.order(cfg.Data.BatchSize)
	order.Shuffle, order.Seed, order.Epoch, order.Start = cfg.Data.Shuffle, cfg.Run.Seed, e.Epoch, e.Batch
	batches := e.trainSet.Epoch(order)
	defer batches.Close()
	second := e.secondBatches()
	if second != nil {
		defer second.Close()
	}
	// A signal lets the update in hand finish, so that ranks stay in step.
	steady := context.WithoutCancel(ctx)
	logEvery := int64(max(e.updates*cfg.Run.Epochs/pointsPerRun, 10))
	for e.Batch < e.batches {
		if e.outOfSteps() {
			return e.logTraining(steady)
		}
		if e.interrupted(ctx) {
			return errInterrupted
		}
		if err := e.update(steady, batches, second); err != nil {
			return err
		}
		e.showProgress()
		if e.Batch == e.batches {
			break // The epoch's end logs and saves.
		}
		if err := e.record(steady, e.steps%logEvery == 0 && logEvery < int64(e.updates)); err != nil {
			return err
		}
	}
	return e.endEpoch(ctx)
}

// order gives this rank's share of batches in the data's own order.
func (s *Setup) order(batchSize int) dataset.Order {
	order := dataset.Order{BatchSize: batchSize}
	if s.Group != nil {
		order.Rank, order.Ranks = s.Group.Rank(), s.Group.Size()
	}
	return order
}

// secondBatches deals the rows out again, independently, in one batch for each update.
func (e *epochs) secondBatches() *dataset.Epoch {
	if !e.wantsSecondBatch {
		return nil
	}
	cfg := e.Config
	return e.trainSet.Epoch(dataset.Order{
		BatchSize: cfg.Data.BatchSize * min(cfg.Optimizer.Accumulate, e.batches),
		Shuffle:   true, Seed: ^cfg.Run.Seed, Epoch: e.Epoch, Start: e.Batch / cfg.Optimizer.Accumulate,
	})
}

func (e *epochs) interrupted(ctx context.Context) bool {
	if e.exchange != nil {
		return e.exchange.stop(ctx.Err() != nil)
	}
	return ctx.Err() != nil
}

// update takes one step, on as many batches as the config accumulates.
func (e *epochs) update(ctx context.Context, batches, second *dataset.Epoch) error {
	if second != nil {
		batch, err := second.Next()
		if err != nil {
			return err
		}
		if err := e.Trainer.SecondGradient(ctx, batch); err != nil {
			return err
		}
	}
	count := min(e.Config.Optimizer.Accumulate, e.batches-e.Batch)
	var totals metric.Totals
	for range count {
		batch, err := batches.Next()
		if err != nil {
			return err
		}
		if e.latestBatch = batch; batch == nil {
			continue
		}
		result, err := e.Trainer.Accumulate(ctx, batch)
		if err != nil {
			return err
		}
		totals = totals.Add(e.meter.Add(result.Against(batch[graph.Target])))
	}
	if e.exchange != nil {
		e.exchange.totals = totals
	}
	if _, err := e.Trainer.Apply(ctx); err != nil {
		return err
	}
	if e.exchange != nil {
		totals = e.exchange.totals
	}
	e.steps, e.Batch, e.Totals = e.steps+1, e.Batch+count, e.Totals.Add(totals)
	return nil
}

// record logs if asked to, and saves if that is due.
func (e *epochs) record(ctx context.Context, log bool) error {
	if log {
		if err := e.logTraining(ctx); err != nil {
			return err
		}
	}
	if e.CheckpointDue() {
		return e.save(ctx)
	}
	return nil
}

// logTraining logs the mean scores since its last call.
func (e *epochs) logTraining(ctx context.Context) error {
	scores := e.Totals.Sub(e.Logged).Scores()
	e.Logged = e.Totals
	if scores == nil || !e.leads() {
		return nil
	}
	if err := e.Log(report.Point{Epoch: e.Epoch + 1, Phase: "train", Metrics: scores, Optimizer: e.Trainer.Report()}); err != nil {
		return err
	}
	if e.exploded(scores[metric.Loss]) {
		return e.checkHealth(ctx)
	}
	return nil
}

func (e *epochs) endEpoch(ctx context.Context) error {
	steady := context.WithoutCancel(ctx)
	if err := e.logTraining(steady); err != nil {
		return err
	}
	if err := e.validate(ctx); err != nil {
		return err
	}
	e.Epoch, e.Train = e.Epoch+1, e.Totals.Scores()
	e.Batch, e.Totals, e.Logged = 0, metric.Totals{}, metric.Totals{}
	e.showEpoch()
	if err := e.keepIfBest(); err != nil {
		return err
	}
	if e.finished() != "" {
		return nil // The end of the run saves.
	}
	return e.record(steady, false)
}
