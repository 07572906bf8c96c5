package fit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/runlog"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/train"
)

// progressInterval is the least time between two [Progress] events.
const progressInterval = 100 * time.Millisecond

// run is what both loops stand on: a trainer, what its data means, and the folder that it saves in.
type run struct {
	config  Config
	header  header
	runtime *onnxrt.Runtime
	// model is the one that the run started from.
	model   *graph.Model
	task    data.Task
	schema  *data.Schema
	trainer *train.Trainer
	errors  *metric.Errors
	// archive is nil without a folder, and on every rank of a group but the first.
	archive *archive
	// origin is the result that the run has taken over, until its own first checkpoint.
	origin *stored

	// started is when this process began to learn, after the header's seconds in earlier ones.
	started, progressAt time.Time
	warningsTold        int
}

// openRun builds the trainer, and continues the folder's run if there is one, which it returns too.
func openRun(runtime *onnxrt.Runtime, model *graph.Model, config Config, loop loop, reducer train.Reducer) (*run, *stored, error) {
	if config.Observe == nil {
		config.Observe = func(Event) {}
	}
	r := &run{config: config, runtime: runtime, model: model, header: header{Loop: loop}, schema: config.Schema, started: time.Now()}
	earlier, err := r.findEarlier()
	if err == nil {
		err = r.build(reducer, earlier)
	}
	if err == nil && earlier != nil {
		err = r.resume(earlier)
	}
	if err == nil && r.origin != nil {
		err = r.loadOrigin()
	} else if err == nil && !config.Fresh {
		err = r.begin()
	}
	if err != nil {
		return nil, nil, errors.Join(err, r.close())
	}
	return r, earlier, nil
}

func (r *run) findEarlier() (earlier *stored, err error) {
	group := r.config.Epochs.Group
	if r.config.Dir != "" && (group == nil || group.Rank() == 0) {
		if r.archive, earlier, err = openArchive(r.config); err == nil {
			earlier, err = r.takeOver(earlier)
		}
		if err != nil {
			return nil, err
		}
	}
	if group != nil {
		return shareCheckpoint(group, earlier)
	}
	return earlier, nil
}

// build settles the config against the earlier run, which may be nil, and makes the trainer.
func (r *run) build(reducer train.Reducer, earlier *stored) (err error) {
	c := &r.config
	if earlier != nil && earlier.Loop != r.header.Loop {
		return withWayOut(explain(train.ErrCheckpointMismatch, `%s holds a run of "trainer %s". To go on from its weights, start a new run from %s`,
			c.Dir, earlier.Loop, folder(c.Dir).path(ModelName)))
	}
	if earlier != nil && !c.Exact {
		if c.adopt(earlier); c.Optimizer == nil {
			return errOptimizerUnknown
		}
	}
	if earlier != nil { // No unit of time is zero, so even an exact config leaves it to the run.
		c.Stream.TimeUnit = cmp.Or(c.Stream.TimeUnit, earlier.Recipe.TimeUnit)
	}
	if r.header.Loop == byRows && r.model.State() != nil {
		c.BatchSize = cmp.Or(c.BatchSize, StateRows)
	}
	c.fillDefaults(r.header.Loop)
	if err := c.validate(); err != nil {
		return err
	}
	if r.task, err = data.NewTask(r.model, c.Loss, c.Tracked); err != nil {
		return err
	}
	if c.Loss.Kind == "" {
		c.Loss = r.task.Loss
	}
	if r.archive != nil {
		r.archive.policy, c.Data.Scratch = c.Checkpoints, cmp.Or(c.Data.Scratch, c.Dir)
		r.archive.pack = r.header.Loop == byRows // A learner may run for years on flash.
	}
	r.header.Settings, r.header.Recipe = c.Settings, c.recipe()
	training := r.trainingConfig()
	training.Reducer = reducer
	if earlier != nil {
		if err := r.fitToEarlier(earlier, &training); err != nil {
			return err
		}
	} else if r.origin != nil {
		r.fitToOrigin(&training)
	}
	if r.trainer, err = train.New(r.runtime, r.model, training); err != nil {
		return err
	}
	if scaled := r.trainer.Standardized(); len(scaled.Inputs) < len(training.Standardize.Inputs) {
		r.note("the model was exported with its scaling built in, so fit.Config.Standardize leaves its inputs alone")
	}
	if r.errors, err = errorsOf(r.model, earlier); err != nil {
		return err
	}
	return cmp.Or(r.checkState(), r.allowNewClasses())
}

func (r *run) trainingConfig() train.Config {
	c, streaming := r.config, r.header.Loop == byRows
	training := train.Config{
		Loss: r.task.Loss, Optimizer: c.Optimizer, Train: c.Train, Freeze: c.Freeze, ClipNorm: c.ClipNorm, Seed: c.Seed,
		NoDropout: c.NoDropout, BatchNorm: c.BatchNorm, Tracked: c.Tracked, Estimator: c.Estimator, ReuseOutputs: true,
		NoLogits: !streaming, // A stream answers from them.
	}
	if streaming {
		training.Prequential, training.ManualClock, training.Replay = true, c.Data.Time != "", c.Stream.Replay
	}
	if !c.Standardize {
		return training
	}
	_, hasOwnLoss := r.model.Target()
	training.Standardize = train.Standardize{Target: r.task.Kind == graph.TargetValues && !hasOwnLoss, Fixed: !streaming}
	if training.Standardize.Target && streaming {
		training.Standardize.Warmup = c.Stream.Warmup
	}
	training.Standardize.Channels = r.channelInputs()
	for _, input := range r.task.Inputs {
		if input.DType.IsFloat() {
			training.Standardize.Inputs = append(training.Standardize.Inputs, input.Name)
		}
	}
	return training
}

// fitToEarlier checks the settings against a stored run's. Where they are the same, the run keeps
// the weights and scaled inputs that it began with, even if this release would choose others.
func (r *run) fitToEarlier(earlier *stored, training *train.Config) error {
	c := r.config
	changes := c.changesSince(earlier)
	if err := r.allow(changes...); err != nil {
		return err
	}
	unchanged := len(changes) == 0
	if unchanged && c.Settings == nil {
		r.header.Settings = earlier.Settings
	}
	if unchanged && c.Settings != nil && earlier.Settings != nil || !c.Exact && c.Train == nil && c.Freeze == nil {
		training.Train, training.Freeze = earlier.checkpoint.Weights, nil
	}
	if c.Standardize == earlier.Recipe.Standardize {
		scaled := earlier.checkpoint.Standardize
		training.Standardize.Inputs, training.Standardize.Target = scaled.Inputs, scaled.Target
	}
	return nil
}

// allow refuses to continue a run under other conditions, unless the config says to.
func (r *run) allow(changes ...string) error {
	if len(changes) > 0 && !r.config.AllowChanges {
		return &ChangedError{Dir: r.config.Dir, Changes: changes}
	}
	for _, change := range changes {
		r.note("%s", change)
	}
	return nil
}

func (r *run) resume(earlier *stored) error {
	if err := r.trainer.Load(earlier.checkpoint); err != nil {
		return withWayOut(err)
	}
	r.schema, r.header.Seconds, r.header.UseBest = earlier.schema, earlier.Seconds, earlier.UseBest
	r.task.Loss.ClassAxis = cmp.Or(r.task.Loss.ClassAxis, earlier.ClassAxis)
	r.followTrainer()
	r.config.Observe(Resumed{earlier.checkpoint.Path, earlier.checkpoint.Steps})
	return nil
}

// begin takes the folder over. A fresh run calls it once it has shown that it can learn.
func (r *run) begin() error {
	if r.archive == nil {
		return nil
	}
	return r.archive.begin()
}

// restartClock leaves the time that this process has spent so far, on loading, out of the run's seconds.
func (r *run) restartClock() {
	if r.progressAt.IsZero() {
		r.started, r.progressAt = time.Now(), time.Now()
	}
}

// seconds returns the time spent learning, in this process and those that it continues.
func (r *run) seconds() float64 { return r.header.Seconds + time.Since(r.started).Seconds() }

// settleClassAxis keeps the axis that a step's target has settled, for reading answers.
func (r *run) settleClassAxis(result train.Result) {
	if r.task.Kind == graph.TargetClasses && r.task.Loss.ClassAxis == nil && (result.Scores != nil || result.Best != nil) {
		r.task.Loss.ClassAxis = new(result.ClassAxis)
	}
}

// passOnWarnings reports what the graphs built since its last call have to tell the user.
func (r *run) passOnWarnings() {
	warnings := r.trainer.Warnings()
	for _, warning := range warnings[min(r.warningsTold, len(warnings)):] {
		r.warn(errors.New(warning))
	}
	r.warningsTold = len(warnings)
}

func (r *run) progressDue() bool {
	if time.Since(r.progressAt) < progressInterval {
		return false
	}
	r.progressAt = time.Now()
	return true
}

// describe puts the run's notes into the trainer, for its next checkpoint.
func (r *run) describe(position any) error {
	if r.schema != nil {
		r.trainer.SetNote(data.SchemaKey, r.schema.String())
	}
	header := r.header
	header.Seconds, header.ClassAxis = r.seconds(), r.task.Loss.ClassAxis
	if r.errors.Len() > 0 {
		header.Errors = r.errors
	}
	for key, value := range map[string]any{runNote: header, positionNote: position} {
		text, err := json.Marshal(value)
		if err != nil {
			return err
		}
		r.trainer.SetNote(key, string(text))
	}
	return nil
}

// save writes a checkpoint, with the loop's position.
func (r *run) save(position any) error {
	if r.archive == nil {
		return nil
	}
	if err := r.describe(position); err != nil {
		return err
	}
	return r.archive.save(r.trainer)
}

// log adds a line to the folder's log. It fills in the counts and the time.
func (r *run) log(point runlog.Point) {
	if r.archive != nil {
		progress := r.trainer.Progress()
		point.Step, point.Examples, point.Seconds = progress.Steps, progress.Examples, r.seconds()
		r.archive.record(point)
	}
}

// export returns a trainer's model with the run's schema, and writes it to the folder.
func (r *run) export(trainer *train.Trainer) (*graph.Model, error) {
	return r.write(describedModel(trainer, r.task, r.schema, r.errors))
}

// exportLast is export for the run's own trainer, whose graphs it frees before it writes.
func (r *run) exportLast() (*graph.Model, error) {
	model, err := describedModel(r.trainer, r.task, r.schema, r.errors)
	r.warn(r.trainer.Close())
	return r.write(model, err)
}

func (r *run) write(model *graph.Model, err error) (*graph.Model, error) {
	if err == nil && r.archive != nil {
		if err = r.archive.begin(); err == nil {
			err = model.Save(r.archive.folder.path(ModelName))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("exporting the model: %w", err)
	}
	return model, nil
}

func (r *run) diverged(cause error) error {
	err := &DivergedError{Cause: cause}
	if r.archive != nil {
		err.Checkpoint, err.Logged = r.archive.newest, r.archive.log != nil
	}
	return err
}

func (r *run) note(format string, args ...any) { r.config.Observe(Note{fmt.Sprintf(format, args...)}) }

// warn reports an error that does not stop the run. It does nothing for nil.
func (r *run) warn(err error) {
	if err != nil {
		r.config.Observe(Warning{err})
	}
}

// close releases the trainer and the folder. It does not save.
func (r *run) close() (err error) {
	if r.trainer != nil {
		err = r.trainer.Close()
	}
	if r.archive != nil {
		err = errors.Join(err, r.archive.close())
	}
	return err
}

func describedModel(trainer *train.Trainer, task data.Task, schema *data.Schema, known *metric.Errors) (*graph.Model, error) {
	model, err := trainer.Model()
	if err == nil {
		model, err = withErrors(model, known)
	}
	if err != nil || schema == nil {
		return model, err
	}
	return task.Describe(model, schema), nil
}

func targetOf(task data.Task) metric.Target {
	target := metric.TargetOf(task.Loss)
	target.Kind = task.Kind // A gradient graph has its own.
	return target
}

// load reads a source, and passes on what the reader has to say. With a nil schema it fits one.
func load(ctx context.Context, source data.Source, task data.Task, schema *data.Schema, config Config) (*data.Set, error) {
	set, err := data.Load(ctx, source, task, schema, config.Data)
	if err != nil {
		return nil, err
	}
	for _, note := range slices.Compact(slices.Clone(set.Notes())) {
		config.Observe(Note{note.String()})
	}
	return set, nil
}

// eachBatch makes one pass over a set, until it fails or ctx ends.
func eachBatch(ctx context.Context, set *data.Set, order data.Order, use func(train.Batch) error) error {
	for batch, err := range set.Batches(order) {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = use(batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
