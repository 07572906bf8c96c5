package job

import (
	"context"
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

// position is how far a run of epochs has come. Checkpoints hold it.
type position struct {
	// Epoch counts whole epochs, and Batch the batches done of the next.
	Epoch int `json:"epoch"`
	Batch int `json:"batch"`
	// Totals covers those batches, and Logged the ones among them that metrics.jsonl has.
	Totals metric.Totals `json:"totals"`
	Logged metric.Totals `json:"logged"`
	// Train holds the scores of the last whole epoch.
	Train      metric.Scores `json:"train,omitempty"`
	Validation validation    `json:"validation"`
	Best       best          `json:"best"`

	// Rows is the training set's fingerprint. With BatchSize it gives Batch its meaning.
	Rows      string `json:"rows"`
	BatchSize int    `json:"batch_size"`
	// Planned is run.epochs.
	Planned int `json:"planned"`
	// FirstLoss is the loss on the set's first rows before the run learned from it.
	FirstLoss float64 `json:"first_loss"`
}

// epochs is the state of "trainer train".
type epochs struct {
	*Run
	position

	trainSet, validationSet *dataset.Set
	validationBatch         int
	meter                   *metric.Scorer
	schedule                optimizer.Schedule
	// exchange is nil unless the run is data-parallel.
	exchange *exchange
	// steps mirrors the trainer's count. An epoch has batches batches, in updates updates.
	steps            int64
	batches, updates int
	// firstRows and latestBatch are what a suspected divergence is checked on.
	firstRows, latestBatch train.Batch
	wantsSecondBatch       bool
	display                display
}

// Train learns by epochs until the config's limits, early stopping or the end of ctx, and then
// saves and exports. An interruption that comes once learning has begun is no error: the summary says so.
func Train(ctx context.Context, cfg *config.Config, options Options) (summary Summary, err error) {
	if err := checkTrainable(cfg); err != nil {
		return Summary{}, err
	}
	setup, err := Prepare(ctx, cfg, options)
	if err != nil {
		return Summary{}, err
	}
	e := &epochs{meter: setup.newScorer()}
	if setup.Training.Schedule != nil {
		// The schedule's length follows from the data, which is read once the folder is ours.
		setup.Training.Schedule = func(step int64) float64 { return e.schedule(step) }
	}
	if options.Group != nil {
		e.exchange = &exchange{group: options.Group}
		setup.Training.Reducer = e.exchange
		if err := setup.agreeOnSettings(); err != nil {
			return Summary{}, err
		}
	}
	if e.Run, err = setup.Open(); err != nil {
		return Summary{}, err
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	if err := e.start(ctx); err != nil {
		return Summary{}, err
	}
	summary, err = e.run(ctx)
	if errors.Is(err, optimizer.ErrNotFinite) || errors.Is(err, errExploded) {
		err = e.Diverged(err)
	}
	return summary, err
}

func checkTrainable(cfg *config.Config) error {
	stopping := cfg.Run.EarlyStopping
	switch {
	case cfg.Data.Train == "":
		return usererr.Errorf("%s: data.train is not set: name the file to learn from", cfg.File)
	case cfg.Data.Train == "-":
		return usererr.Errorf(`data.train is standard input, which can be read only once: use "trainer stream", or name a file`)
	case stopping.Patience > 0 && cfg.Data.Validation == "" && cfg.Data.ValidationSplit == 0:
		return usererr.Errorf("run.early_stopping needs data.validation or data.validation_split")
	}
	return nil
}

func (e *epochs) run(ctx context.Context) (Summary, error) {
	stepsBefore, epochBefore := e.steps, e.Epoch
	if reason := e.finished(); reason != "" {
		e.Console.Printf("nothing left to do: %s, or add --fresh to start again", reason)
	}
	e.StartClock()
	if e.exchange != nil {
		e.exchange.atStart = e.Group.Elapsed()
	}
	interrupted, err := e.learn(ctx)
	e.Console.EndProgress()
	if err != nil {
		return Summary{}, err
	}
	seconds := e.earlierSeconds
	if e.steps != stepsBefore || e.Epoch != epochBefore {
		seconds = e.Seconds()
		if err := e.save(ctx); err != nil {
			return Summary{}, err
		}
	}
	if interrupted && e.lastSaved != "" {
		e.Console.Printf("saved %s at step %d; the same command continues from there", e.lastSaved, e.steps)
	}
	summary, err := e.finish()
	summary.Seconds, summary.Interrupted = seconds, interrupted
	e.warnIfWorse(summary.Train[metric.Loss])
	return summary, err
}

// learn runs epochs until there is a reason to stop.
func (e *epochs) learn(ctx context.Context) (interrupted bool, err error) {
	for err == nil && e.finished() == "" {
		err = e.runEpoch(ctx)
		if err == nil && e.stoppedEarly() {
			e.Console.Printf("stopping early: no better %s since epoch %d", e.Config.Run.EarlyStopping.Metric, e.Best.Epoch)
		}
	}
	if err == nil && e.Validation.Step != e.steps { // Stopped within an epoch, or the data is new.
		err = e.validate(ctx)
	}
	if errors.Is(err, errInterrupted) {
		return true, nil
	}
	return false, err
}

// finished says which limit the run has reached and how to lift it, or returns "".
func (e *epochs) finished() string {
	limits := e.Config.Run
	switch {
	case e.Epoch >= limits.Epochs:
		return fmt.Sprintf("the run has done %s. Raise run.epochs", counted(e.Epoch, "epoch"))
	case e.outOfSteps():
		return fmt.Sprintf("the run has done %d steps. Raise run.max_steps", e.steps)
	case e.stoppedEarly():
		return "the run has stopped early. Raise run.early_stopping.patience"
	}
	return ""
}

func (e *epochs) outOfSteps() bool {
	return e.Config.Run.MaxSteps > 0 && e.steps >= e.Config.Run.MaxSteps
}

// save writes a checkpoint, unless the model has diverged: that would push out a good one.
func (e *epochs) save(ctx context.Context) error {
	if !e.leads() {
		return nil
	}
	if err := e.checkHealth(ctx); err != nil {
		return err
	}
	return e.Checkpoint(e.position)
}

// finish exports the last model, or the best under early stopping.
func (e *epochs) finish() (Summary, error) {
	progress, last := e.Trainer.Progress(), e.position
	shown := last
	if e.useBest && e.leads() && restoreBest(e.Setup, e.Trainer) {
		shown = position{}
		if _, err := e.Position(&shown); err != nil {
			return Summary{}, err
		}
	}
	if shown.Validation.Step != e.Trainer.Progress().Steps {
		shown.Validation = validation{} // It describes an earlier model than the exported one.
	}
	summary, err := e.Finish(shown.Validation.Confusion)
	summary.Steps, summary.Examples, summary.Epochs = progress.Steps, progress.Examples, last.Epoch
	summary.Train, summary.Validation = shown.Train, shown.Validation.Scores
	if shown.Batch > 0 {
		summary.Train = shown.Totals.Scores()
	}
	if e.useBest {
		summary.BestEpoch = shown.Epoch
	}
	if e.exchange != nil {
		summary.Ranks, summary.CommunicationSeconds = e.Group.Size(), (e.Group.Elapsed() - e.exchange.atStart).Seconds()
	}
	return summary, err
}
