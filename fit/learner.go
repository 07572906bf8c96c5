package fit

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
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
	}

	mu     sync.Mutex
	run    *run
	stream stream
	// savedRows is the count of rows at the last checkpoint. The timer runs while there are more.
	savedRows int64
	timer     *time.Timer
	// answers is where a call of Follow writes. It is nil at other times.
	answers           Answers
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
	l.blank.task, l.blank.options = r.task, r.config.Data
	if err = l.stream.open(r, earlier); err == nil {
		err = l.useSchema(r.schema)
	}
	if err != nil {
		return nil, errors.Join(err, r.close())
	}
	l.savedRows = l.stream.Rows
	return l, nil
}

// useSchema makes a schema, which may be nil, the one that records are read against.
func (l *Learner) useSchema(schema *data.Schema) error {
	if schema == nil {
		return nil
	}
	codec, err := l.run.task.Codec(schema, l.run.config.Data)
	if err == nil {
		l.run.schema = schema
		l.codec.Store(codec)
	}
	return err
}

// Predict answers for a record, which is a [data.Record], a map or a struct. It learns nothing.
func (l *Learner) Predict(ctx context.Context, record any) (data.Answer, error) {
	codec := l.codec.Load()
	if codec == nil {
		var err error
		if codec, err = codecFor(l.blank.task, l.blank.task.Schema, l.blank.options, record); err != nil {
			return data.Answer{}, err
		}
	}
	answers, err := answer(ctx, codec, l.run.trainer.Predict, record)
	if err != nil {
		return data.Answer{}, err
	}
	return answers[0], nil
}

// Learn answers for a record, and then learns from its label. A record without a label is only
// answered. One that is bad gets an error, and leaves the weights, scales and scores as they were.
//
// What is learned is on disk after the next checkpoint: see [Checkpoints] and [Learner.Save].
func (l *Learner) Learn(ctx context.Context, record any) (data.Answer, error) {
	if err := l.lock(); err != nil {
		return data.Answer{}, err
	}
	defer l.mu.Unlock()
	if l.following {
		return data.Answer{}, errFollowing
	}
	row, codec, err := l.encode(record)
	var outputs train.Batch
	if err == nil {
		outputs, err = l.stream.take(ctx, row, true)
	}
	if err != nil && !l.stream.count(err) {
		return data.Answer{}, err
	}
	var answers []data.Answer
	if err == nil {
		if err = l.useSchemaOf(codec); err == nil {
			answers, err = l.run.task.Decode(l.run.schema, data.WithPlaces(outputs, row.Batch), 1)
		}
	}
	if err = errors.Join(err, l.rowDone()); err != nil {
		return data.Answer{}, err
	}
	return answers[0], nil
}

var errFollowing = errors.New("fit: the learner is following a source")

// encode reads a record, against a schema that is fitted to it if the learner has none yet.
func (l *Learner) encode(record any) (row data.Row, codec *data.Codec, err error) {
	if codec = l.codec.Load(); codec == nil {
		schema, notes, err := data.FitFirst(record, l.run.task, l.run.config.Data)
		if err != nil {
			return row, nil, err
		}
		for _, note := range notes {
			l.run.note("%v", note)
		}
		if codec, err = l.run.task.Codec(schema, l.run.config.Data); err != nil {
			return row, nil, err
		}
	}
	row, err = codec.Row(record)
	return row, codec, err
}

// useSchemaOf keeps a schema that a good row has fitted, or has added a label to.
func (l *Learner) useSchemaOf(codec *data.Codec) error {
	if codec.Schema() == l.run.schema {
		return nil
	}
	return l.useSchema(codec.Schema())
}

// Remember reads old data before a new run learns. The data fits the schema, starts the running
// scales, and fills the reservoir of [Stream.Replay]. A run that has had rows already ignores it.
func (l *Learner) Remember(ctx context.Context, source data.Source) error {
	if err := l.lock(); err != nil {
		return err
	}
	defer l.mu.Unlock()
	r, c := l.run, l.run.config
	if l.stream.Rows > 0 {
		return nil
	}
	set, err := load(ctx, source, r.task, r.schema, c)
	if err != nil {
		return err
	}
	defer set.Close()
	order := data.Order{BatchSize: 32}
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
func (l *Learner) rowDone() error {
	r, s := l.run, &l.stream
	s.Rows++
	if s.steps > 0 {
		if err := r.begin(); err != nil {
			return err
		}
	}
	if s.Rows%r.config.Stream.ReportEvery == 0 {
		s.report()
	}
	if r.progressDue() {
		r.passOnWarnings()
		r.config.Observe(Progress{Step: s.steps, Steps: r.config.MaxSteps, Scores: s.Board.Recent().ByName})
	}
	switch a := r.archive; {
	case a == nil || s.steps == 0 || s.refused > 0:
	case a.dueBySteps(s.steps):
		r.warn(l.save()) // The disk may have room again for the next one, and stopping would lose more.
	case l.timer == nil && a.policy.Interval > 0:
		l.timer = time.AfterFunc(a.policy.Interval, l.saveOnTime)
	}
	return nil
}

// saveOnTime also serves a learner whose rows have stopped coming.
func (l *Learner) saveOnTime() {
	if l.lock() != nil {
		return
	}
	defer l.mu.Unlock()
	if l.timer = nil; l.stream.refused > 0 {
		return
	}
	if err := l.save(); err != nil {
		l.run.warn(err)
		l.timer = time.AfterFunc(max(l.run.archive.policy.Interval, time.Second), l.saveOnTime)
	}
}

// Save writes a checkpoint, unless the last one holds every row already.
func (l *Learner) Save() error {
	if err := l.lock(); err != nil {
		return err
	}
	defer l.mu.Unlock()
	return l.save()
}

func (l *Learner) save() error {
	s := &l.stream
	if s.diverged != nil {
		return s.diverged
	}
	if s.Rows == l.savedRows {
		return nil
	}
	if l.answers != nil {
		s.Mark = l.answers.Mark()
	}
	err := l.run.save(&s.streamPosition)
	if err == nil {
		l.savedRows = s.Rows
	}
	return err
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
	return describedModel(l.run.trainer, l.run.task, l.run.schema)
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
	if l.closed = true; l.timer != nil {
		l.timer.Stop()
	}
	hasLearned := s.steps > 0 || len(s.Pending.Lines) > 0
	if r.archive != nil && s.diverged == nil && r.schema != nil && (hasLearned || s.Rows > 0 && !l.failed) {
		err = l.save()
		_, exportErr := r.export()
		err = errors.Join(err, exportErr)
	}
	return errors.Join(err, r.close())
}

func (l *Learner) lock() error {
	if l.mu.Lock(); l.closed {
		l.mu.Unlock()
		return train.ErrClosed
	}
	return nil
}
