package fit

import (
	"context"
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/runlog"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

// pointsPerRun is roughly how many training points a run of few epochs gives its curves.
const pointsPerRun = 100

// position is how far a run of epochs has come. Checkpoints hold it.
type position struct {
	// Epoch counts whole epochs, and Batch the batches done of the next.
	Epoch int `json:"epoch"`
	Batch int `json:"batch"`
	// Totals covers those batches, and Logged the ones among them that the log has.
	Totals metric.Totals `json:"totals"`
	Logged metric.Totals `json:"logged"`
	// State is a recurrent model's, after those batches.
	State tensors `json:"state,omitempty"`
	// Train holds the scores of the last whole epoch.
	Train      metric.Scores    `json:"train,omitempty"`
	Validation validationResult `json:"validation"`
	Best       best             `json:"best"`
	Split      *split           `json:"split,omitempty"`

	// Rows is the training set's fingerprint. With BatchSize it gives Batch its meaning.
	Rows      string `json:"rows"`
	BatchSize int    `json:"batch_size"`
	// Planned is the number of epochs that the run was to have.
	Planned int `json:"planned"`
	// FirstLoss is the loss on the set's first rows before the run learned from it.
	FirstLoss float64 `json:"first_loss"`
}

func (p *position) startEpochOver() {
	p.Batch, p.Totals, p.Logged, p.State = 0, metric.Totals{}, metric.Totals{}, nil
}

// splitOf returns the stored run's split. A checkpoint that names none has split by position.
func (p *position) splitOf(earlier *stored) *split {
	if p.Split != nil {
		return p.Split
	}
	return &split{Share: earlier.Recipe.ValidationSplit, Seed: earlier.Recipe.Seed, ByPosition: true}
}

// epochs is the loop of [Train].
type epochs struct {
	position
	run    *run
	sets   sets
	scorer *metric.Scorer
	// cache is nil unless the model starts with a frozen part.
	cache *frozenCache
	// exchange is nil unless the run is data-parallel.
	exchange *exchange

	// steps mirrors the trainer's count. An epoch has batches batches, in updates steps.
	steps                             int64
	batches, updates, validationBatch int
	// firstRows and latestBatch are what a suspected divergence is checked on.
	firstRows, latestBatch train.Batch
	// bestState holds the best epoch's checkpoint for a run without a folder.
	bestState   []byte
	interrupted bool
}

// learn runs epochs until there is a reason to stop.
func (e *epochs) learn(ctx context.Context) error {
	for !e.interrupted && e.limitReached() == "" {
		if err := e.runEpoch(ctx); err != nil {
			return err
		}
		if e.stoppedEarly() {
			e.run.config.Observe(StoppedEarly{e.run.config.Epochs.EarlyStopping.Metric, e.Best.Epoch})
		}
	}
	if !e.interrupted && e.Validation.Step != e.steps { // The run stopped within an epoch, or the data is new.
		return e.validate(ctx)
	}
	return nil
}

// limitReached says which limit the run has reached and how to lift it, or returns "".
func (e *epochs) limitReached() string {
	switch {
	case e.Epoch >= e.run.config.Epochs.Count:
		return fmt.Sprintf("the run has done %s. Raise fit.Config.Epochs.Count", counted(e.Epoch, "epoch"))
	case e.outOfSteps():
		return fmt.Sprintf("the run has done %d steps. Raise fit.Config.MaxSteps", e.steps)
	case e.stoppedEarly():
		return "the run has stopped early. Raise fit.Config.Epochs.EarlyStopping.Patience"
	}
	return ""
}

func (e *epochs) outOfSteps() bool {
	return e.run.config.MaxSteps > 0 && e.steps >= e.run.config.MaxSteps
}

// runEpoch goes on from e.Batch to the end of the epoch, the limit on steps or an interruption.
func (e *epochs) runEpoch(ctx context.Context) error {
	c := &e.run.config
	order := e.shareOf(c.BatchSize)
	order.Augment = true
	order.Shuffle, order.Seed, order.Epoch, order.Start = !c.Epochs.InOrder && e.run.task.State == nil, c.Seed, e.Epoch, e.Batch
	batches := e.cache.pass(e.sets.training, order)
	defer batches.close()
	second := e.secondBatches()
	if second != nil {
		defer second.close()
	}
	// An interruption lets the step in hand finish, so that ranks stay in step.
	steady := context.WithoutCancel(ctx)
	logEvery := max(int64(e.updates)*int64(c.Epochs.Count)/pointsPerRun, 10)
	for e.Batch < e.batches {
		if e.outOfSteps() {
			return e.logTraining(steady)
		}
		if e.interrupted = ctx.Err() != nil; e.exchange != nil {
			e.interrupted = e.exchange.stop(e.interrupted)
		}
		if e.interrupted {
			return nil
		}
		if err := e.step(steady, batches, second); err != nil {
			return err
		}
		if e.Batch == e.batches {
			break // The epoch's end logs and saves.
		}
		if e.steps%logEvery == 0 && logEvery < int64(e.updates) {
			if err := e.logTraining(steady); err != nil {
				return err
			}
		}
		if err := e.saveIfDue(steady); err != nil {
			return err
		}
	}
	return e.endEpoch(ctx)
}

// shareOf gives this rank's share of batches in the data's own order.
func (e *epochs) shareOf(batchSize int) data.Order {
	order := data.Order{BatchSize: batchSize}
	if group := e.run.config.Epochs.Group; group != nil {
		order.Rank, order.Ranks = group.Rank(), group.Size()
	}
	return order
}

// secondBatches deals the rows out again, independently, in one batch for each step. It returns
// nil unless the optimizer wants a second gradient.
func (e *epochs) secondBatches() *pass {
	c := &e.run.config
	if !e.run.trainer.Demands().SecondGradient {
		return nil
	}
	return e.cache.pass(e.sets.training, data.Order{
		BatchSize: c.BatchSize * min(c.Epochs.Accumulate, e.batches),
		Shuffle:   true, Augment: true, Seed: ^c.Seed, Epoch: e.Epoch, Start: e.Batch / c.Epochs.Accumulate,
	})
}

// step learns from as many batches as the config accumulates.
func (e *epochs) step(ctx context.Context, batches, second *pass) error {
	trainer := e.run.trainer
	if second != nil {
		batch, err := second.next(ctx)
		if err == nil {
			err = trainer.SecondGradient(ctx, batch)
		}
		if err != nil {
			return err
		}
	}
	count := min(e.run.config.Epochs.Accumulate, e.batches-e.Batch)
	totals, state := metric.Totals{}, e.State
	for range count {
		var err error
		if e.latestBatch, err = batches.next(ctx); err != nil {
			return err
		}
		if e.latestBatch == nil { // This rank has no share of the batch.
			continue
		}
		result, err := trainer.Accumulate(ctx, withState(e.latestBatch, state))
		if err != nil {
			e.latestBatch = nil
			return err
		}
		state = nextState(e.run.task, result.Outputs)
		totals = totals.Add(e.scorer.Add(result.Against(e.latestBatch[graph.Target])))
	}
	if e.exchange != nil {
		e.exchange.totals = totals
	}
	if _, err := trainer.Apply(ctx); err != nil {
		return err
	}
	if e.exchange != nil {
		totals = e.exchange.totals
	}
	e.steps, e.Batch, e.Totals, e.State = e.steps+1, e.Batch+count, e.Totals.Add(totals), state
	if e.run.progressDue() {
		e.run.config.Observe(Progress{Step: e.steps, Steps: e.lastStep(), Epoch: e.Epoch + 1, Scores: e.Totals.Scores()})
	}
	return nil
}

// lastStep returns the step at which the run ends, unless it stops early.
func (e *epochs) lastStep() int64 {
	c := &e.run.config
	inEpoch := (e.batches - e.Batch + c.Epochs.Accumulate - 1) / c.Epochs.Accumulate
	last := e.steps + int64(inEpoch) + int64(c.Epochs.Count-e.Epoch-1)*int64(e.updates)
	if c.MaxSteps > 0 {
		return min(last, c.MaxSteps)
	}
	return last
}

// logTraining logs the mean scores since its last call, and looks into a loss that seems to have exploded.
func (e *epochs) logTraining(ctx context.Context) error {
	scores := e.Totals.Sub(e.Logged).Scores()
	if e.Logged = e.Totals; scores == nil {
		return nil
	}
	e.run.log(runlog.Point{Epoch: e.Epoch + 1, Phase: "train", Metrics: scores, Optimizer: e.run.trainer.Report()})
	if e.worseBy(explosion, scores[metric.Loss]) {
		return e.checkHealth(ctx)
	}
	return nil
}

func (e *epochs) endEpoch(ctx context.Context) error {
	r, steady := e.run, context.WithoutCancel(ctx)
	if err := e.logTraining(steady); err != nil {
		return err
	}
	if err := e.validate(ctx); err != nil || e.interrupted {
		return err
	}
	e.Epoch, e.Train = e.Epoch+1, e.Totals.Scores()
	e.startEpochOver()
	r.passOnWarnings()
	r.config.Observe(EpochEnded{e.Epoch, r.config.Epochs.Count, e.Train, e.Validation.Scores, r.seconds()})
	if err := e.keepIfBest(steady); err != nil || e.limitReached() != "" {
		return err // The end of the run saves.
	}
	return e.saveIfDue(steady)
}

// saveIfDue lets the run go on past a checkpoint that cannot be written: stopping would lose the
// steps since the last one, and the disk may have room again for the next.
func (e *epochs) saveIfDue(ctx context.Context) error {
	if a := e.run.archive; a == nil || !a.dueBySteps(e.steps) && !a.dueByTime() {
		return nil
	}
	err := e.save(ctx)
	if errors.Is(err, errNotSaved) {
		e.run.warn(err)
		return nil
	}
	return err
}

// save writes a checkpoint, unless the model has diverged: that would push out a good one.
func (e *epochs) save(ctx context.Context) error {
	if err := e.checkHealth(ctx); err != nil {
		return err
	}
	return e.run.save(e.position)
}
