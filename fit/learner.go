package fit

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// Learner is a model that keeps learning: it answers each row, scores that answer, and only then
// learns from the row. Its memory does not grow with the rows.
//
// It is safe for concurrent use. Calls that learn or save take turns, and predictions run beside them.
type Learner struct {
	// codec is nil until the learner has a schema.
	codec atomic.Pointer[data.Codec]
	// blank is the task and options with which a learner without a schema reads a record.
	blank struct {
		task    data.Task
		options data.Options
		// added counts the added classes that the task has already.
		added int
	}

	// unsaved says that a prediction has left a row waiting, which the keeper has not heard of.
	unsaved atomic.Bool

	mu                sync.Mutex
	run               *run
	stream            stream
	keeper            keeper
	teaching          teachingCodec
	following, closed bool
	// failed says that Follow ended with an error.
	failed bool
}

// Open returns a learner for a model, which continues the run in [Config.Dir] if there is one.
// The runtime must outlive it.
//
// The schema comes from that run, from [Config.Schema], or from a model that was exported with
// one. Otherwise it is fitted to the first rows that the learner gets.
func Open(runtime *onnxrt.Runtime, model *graph.Model, config Config) (*Learner, error) {
	if config.Epochs.Group != nil {
		return nil, explain(train.ErrInvalidConfig, "a learner runs in one process, so it takes no fit.Config.Epochs.Group")
	}
	r, earlier, err := openRun(runtime, model, config, byRows, nil)
	if err != nil {
		return nil, err
	}
	l := &Learner{run: r}
	l.stream.Unseen = &unseenCounts{}
	r.config.Data.OnUnseen = l.stream.Unseen.add
	l.blank.task, l.blank.options, l.blank.added = r.task, r.config.Data, len(r.header.AddedClasses)
	l.keeper = keeper{stream: &l.stream, archive: r.archive, wake: l.tend}
	began := time.Now()
	replayed, err := l.stream.open(context.Background(), r, earlier)
	if err == nil {
		err = l.useSchema(r.schema)
	}
	if err == nil && earlier != nil {
		err = l.keeper.resume(earlier, replayed, time.Since(began))
	}
	if err != nil {
		return nil, errors.Join(err, l.stream.close(), r.close())
	}
	return l, nil
}

// useSchema makes a schema, which may be nil, the one that records are read against.
func (l *Learner) useSchema(schema *data.Schema) error {
	if schema == nil {
		return nil
	}
	codec, err := l.run.task.Codec(schema, l.run.config.Data)
	if err != nil {
		return err
	}
	if old := l.run.schema; old == nil || old != schema && old.String() != schema.String() {
		l.stream.desk.fallBehind() // The journal holds tensors, whose meaning only a checkpoint can give.
	}
	l.codec.Store(codec) // First, so that no prediction has a class without its label.
	if err := l.widenFor(schema); err != nil {
		if l.codec.Store(nil); schema != l.run.schema {
			err = errors.Join(err, l.useSchema(l.run.schema))
		}
		return err
	}
	l.run.schema = codec.Schema()
	return nil
}

// Remember reads old data before a new run learns. The data fits the schema, starts the running
// scales, and fills the reservoir of [Stream.Replay]. A run that has had rows already ignores it.
func (l *Learner) Remember(ctx context.Context, source data.Source) error {
	if err := l.lock(); err != nil {
		return err
	}
	defer l.mu.Unlock()
	r, c := l.run, l.run.config
	if l.stream.Rows > 0 || l.stream.holdsWork() {
		return nil
	}
	set, err := load(ctx, source, r.task, r.schema, c)
	if err != nil {
		return err
	}
	defer set.Close()
	order := calibrationOrder(c.BatchSize)
	if err = l.useSchema(set.Schema()); err == nil && c.Standardize {
		err = eachBatch(ctx, set, order, r.trainer.Calibrate)
	}
	if err != nil {
		return err
	}
	if c.Stream.Replay == 0 {
		r.note("fit.Config.Stream.Replay is 0, so %s only describes the data, and none of it is replayed", source.Name())
		return nil
	}
	r.note("filling the reservoir of %d from %d rows of %s", c.Stream.Replay, set.Len(), source.Name())
	return eachBatch(ctx, set, order, func(batch train.Batch) error { return r.trainer.Remember(ctx, batch) })
}

// rowDone counts a row, and does what is due between rows.
func (l *Learner) rowDone(began time.Time) error {
	r, s := l.run, &l.stream
	s.Rows++
	if s.steps > 0 {
		if err := r.begin(); err != nil {
			return err
		}
	}
	for _, column := range s.Unseen.news() {
		r.note("the column %s holds a category that the model does not know; such cells are counted from now on", fault.Quote(column))
	}
	if s.Rows%r.config.Stream.ReportEvery == 0 {
		s.report()
	}
	if r.progressDue() {
		r.passOnWarnings()
		r.config.Observe(Progress{Step: s.steps, Steps: r.config.MaxSteps, Scores: s.Board.Recent().ByName})
	}
	l.keeper.noteChange(time.Since(began))
	return nil
}

// tend does what is due while no row comes.
func (l *Learner) tend() {
	if l.lock() == nil {
		defer l.mu.Unlock()
		l.keeper.tend()
	}
}

// Save writes a checkpoint, unless the last one holds everything. The journal makes this needless
// for safety, but a checkpoint is a state to which [Learner.Rollback] can go back.
func (l *Learner) Save() error {
	if err := l.lock(); err != nil {
		return err
	}
	defer l.mu.Unlock()
	return l.keeper.save()
}

// Dir returns the run's folder, or "" if it has none.
func (l *Learner) Dir() string { return l.run.config.Dir }

// Outputs describes what [Learner.PredictTensors] returns: the model's outputs that are tensors of numbers.
func (l *Learner) Outputs() []tensor.Spec {
	outputs, scored := slices.Clone(l.run.model.Outputs()), l.Task().Output
	for i := range outputs {
		if outputs[i].Name == scored.Name {
			outputs[i] = scored
		}
	}
	return slices.DeleteFunc(outputs, func(output tensor.Spec) bool { return output.DType.Size() == 0 })
}

// Task describes what the model takes and gives.
func (l *Learner) Task() data.Task {
	return l.blank.task.WithClasses(l.run.trainer.AddedClasses()[l.blank.added:]...)
}

// Status returns the counts and scores so far. It works after [Learner.Close] too.
func (l *Learner) Status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stream.status()
}

// Schema returns how records are read, or nil if that is not settled yet.
func (l *Learner) Schema() *data.Schema {
	if codec := l.codec.Load(); codec != nil {
		return codec.Schema()
	}
	return nil
}

// Model returns the model as it has learned so far, with its schema. Later rows do not change it.
func (l *Learner) Model() (*graph.Model, error) {
	if err := l.lock(); err != nil {
		return nil, err
	}
	defer l.mu.Unlock()
	if err := l.stream.check(context.Background()); err != nil {
		return nil, err
	}
	return describedModel(l.stream.answering(), l.run.task, l.run.schema, l.run.errors)
}

// Close saves a checkpoint, exports the model to the folder, and releases both. A learner that has
// diverged, or that failed before it had learned anything, leaves the folder as it was.
// Closing twice is harmless.
func (l *Learner) Close() (err error) {
	if l.lock() != nil {
		return nil
	}
	defer l.mu.Unlock()
	r, s := l.run, &l.stream
	l.closed = true
	if r.archive != nil && s.diverged == nil && (s.holdsWork() || s.Rows > 0 && !l.failed) {
		err = l.keeper.save()
		_, exportErr := r.export(s.answering())
		err = errors.Join(err, exportErr)
	}
	return errors.Join(err, l.keeper.close(), s.close(), r.close())
}

func (l *Learner) lock() error {
	if l.mu.Lock(); l.closed {
		l.mu.Unlock()
		return train.ErrClosed
	}
	if l.unsaved.Swap(false) {
		l.keeper.noteChange(0)
	}
	return nil
}
