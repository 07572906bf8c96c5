package fit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/train"
)

// badRowWindow is how many of the latest rows [Stream.MaxBadRows] looks at.
const badRowWindow = 1000

// Answers takes the answers of [Learner.Follow]. Checkpoints keep its [Mark], so that after a
// restart it can give each row of a file exactly one answer.
type Answers interface {
	// Start comes before the first answer. From is the mark of the checkpoint that the run continues
	// from. Unless the source is live, the answers after that mark will come again.
	Start(from Mark, live bool) error
	Write(line int, id string, answer data.Answer) error
	// Mark puts the answers so far on disk, as far as it can, and says how far that is.
	Mark() Mark
}

// Mark says how far answers have been written.
type Mark struct {
	// File names the place of the answers, and Written is how many bytes it holds.
	File    string `json:"answers,omitempty"`
	Written int64  `json:"written,omitempty"`
	// Unwritten holds the answers that should follow, but found no room.
	Unwritten []byte `json:"unwritten,omitempty"`
}

// Follow takes a source's rows in order, as [Learner.Learn] would, until they end or ctx does.
// A file that the run has read before continues at the row that it had reached. Bad rows are
// reported and skipped. Answers may be nil.
//
// Predictions may run beside it, but no other call that learns.
func (l *Learner) Follow(ctx context.Context, source data.Source, answers Answers) (err error) {
	if err := l.lock(); err != nil {
		return err
	}
	if l.following {
		l.mu.Unlock()
		return errFollowing
	}
	l.following = true
	f := &follower{Learner: l, source: source, task: l.run.task, schema: l.run.schema, from: l.stream.Place, badBefore: l.stream.Bad}
	l.mu.Unlock()
	defer func() { f.end(ctx, err) }()

	// Opening a pipe and waiting for its rows hold no lock, so the learner can still be saved.
	if err := f.open(ctx); err != nil {
		return fmt.Errorf("the training data: %w", err)
	}
	defer f.rows.Close()
	err = f.locked(func() error { return f.start(ctx, answers) })
	for whole := context.WithoutCancel(ctx); err == nil && !f.done; { // A row that has been read is seen through.
		if err = ctx.Err(); err == nil {
			row, readErr := f.rows.Next()
			err = f.locked(func() error { return f.take(whole, row, readErr) })
		}
	}
	return err
}

// follower is one call of [Learner.Follow].
type follower struct {
	*Learner
	source data.Source
	task   data.Task
	schema *data.Schema
	rows   *data.Stream
	// from is where the run had got to in its last file. seekErr says why this is not that file.
	from    data.Place
	seekErr error

	// recentBad numbers the bad rows among the latest, and badBefore is the run's count up to the last row.
	recentBad []int64
	badBefore int64
	notesTold int
	done      bool
}

func (f *follower) locked(work func() error) error {
	if err := f.lock(); err != nil {
		return err
	}
	defer f.mu.Unlock()
	return work()
}

// open continues a file at the saved row. A pipe, or a file of other rows, is read from its start.
func (f *follower) open(ctx context.Context) (err error) {
	if f.rows, err = data.OpenStream(ctx, f.source, f.task, f.schema, f.run.config.Data); err != nil {
		return err
	}
	if f.rows.Live() || f.from.Rows == 0 {
		return nil
	}
	switch f.seekErr = f.rows.Seek(ctx, f.from); {
	case f.seekErr == nil, errors.Is(f.seekErr, data.ErrRowsChanged):
		return nil
	case errors.Is(f.seekErr, data.ErrOtherRows):
		f.from = data.Place{}
		return errors.Join(f.rows.Close(), f.open(ctx))
	}
	return errors.Join(f.seekErr, f.rows.Close())
}

func (f *follower) start(ctx context.Context, answers Answers) error {
	r, s, name := f.run, &f.stream, f.rows.Name()
	f.tellNotes()
	switch {
	case errors.Is(f.seekErr, data.ErrOtherRows):
		r.note("%s is not the file that this run read last, so it is read from its start", name)
	case f.seekErr != nil:
		if err := r.allow(fmt.Sprintf("the first %d rows of %s are no longer those that were learned from", f.from.Rows, name)); err != nil {
			return err
		}
	}
	if answers != nil {
		if err := answers.Start(s.Mark, f.rows.Live()); err != nil {
			return err
		}
	}
	f.keeper.answers, s.source, s.Place, s.unacknowledged = answers, name, f.rows.Place(), true
	if f.keeper.rereadable = !f.rows.Live(); f.keeper.rereadable {
		s.desk.fallBehind()
	}
	r.config.Observe(Following{name, s.Place.Rows})
	r.restartClock()
	f.done = f.outOfSteps()
	f.schema = f.rows.Schema()
	if err := f.useSchema(f.schema); err != nil {
		return err
	}
	return s.startGuard(ctx)
}

func (f *follower) outOfSteps() bool {
	limit := f.run.config.MaxSteps
	return limit > 0 && f.stream.steps >= limit
}

func (f *follower) tellNotes() {
	notes := f.rows.Notes()
	for _, note := range notes[f.notesTold:] {
		f.run.note("%v", note)
	}
	f.notesTold = len(notes)
}

// take acts on one result of reading. It returns only errors that end the call.
func (f *follower) take(ctx context.Context, row data.Row, err error) error {
	s := &f.stream
	if errors.Is(err, io.EOF) {
		return f.reachEnd(ctx)
	}
	var outputs train.Batch
	began := time.Now()
	if schema := f.rows.Schema(); schema != f.schema { // The row may need a new class.
		f.schema = schema
		if err := f.useSchema(schema); err != nil {
			return err
		}
		if err := s.startGuard(ctx); err != nil {
			return err
		}
	}
	if err == nil {
		outputs, err = s.take(ctx, row, f.keeper.answers != nil)
	}
	if err != nil && !s.count(err) {
		return err
	}
	s.Place, f.done = f.rows.Place(), f.outOfSteps()
	stop := f.checkBadRows(err)
	if outputs == nil || f.keeper.answers == nil {
		return errors.Join(stop, f.rowDone(began))
	}
	// A pipe's answer acknowledges its row, so it follows any checkpoint. A file's must be in that checkpoint's mark.
	answers, err := f.run.task.Decode(f.run.schema, data.WithPlaces(outputs, row.Batch), 1)
	if err != nil {
		return errors.Join(stop, err, f.rowDone(began))
	}
	if f.rows.Live() {
		return errors.Join(stop, f.rowDone(began), f.keeper.answers.Write(row.Line, row.ID, answers[0]))
	}
	return errors.Join(stop, f.keeper.answers.Write(row.Line, row.ID, answers[0]), f.rowDone(began))
}

// checkBadRows reports the latest row if it was bad, and fails once too many of the recent ones are.
// An occasional bad row therefore never ends a run, however long it lasts.
func (f *follower) checkBadRows(latest error) error {
	s, limit := &f.stream, f.run.config.Stream.MaxBadRows
	if f.badBefore == s.Bad {
		return nil
	}
	for ; f.badBefore < s.Bad; f.badBefore++ {
		f.recentBad = append(f.recentBad, s.Rows)
	}
	for f.recentBad[0] <= s.Rows-badRowWindow {
		f.recentBad = f.recentBad[1:]
	}
	if limit >= 0 && len(f.recentBad) > limit {
		return errors.Join(latest, usererr.Errorf("%d of the latest %d rows are bad, and fit.Config.Stream.MaxBadRows is %d (-1 means no limit)",
			len(f.recentBad), min(s.Rows+1, badRowWindow), limit))
	}
	if data.IsBadRow(latest) {
		f.run.config.Observe(BadRow{latest})
	}
	return nil
}

func (f *follower) reachEnd(ctx context.Context) error {
	s := &f.stream
	f.done = true
	f.tellNotes()
	if s.Rows > 0 && s.Rows == s.Bad {
		return usererr.Errorf("every one of the %d rows of %s is bad", s.Rows, s.source)
	}
	if len(s.Pending.Lines)+len(s.withheld)+len(s.Sequence) == 0 {
		return nil
	}
	f.keeper.changed = true
	return s.finishBatch(ctx, f.rows.Form())
}

// end hands the learner back. Cause is why the call ends.
func (f *follower) end(ctx context.Context, cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &f.stream
	interrupted := cause != nil && errors.Is(cause, ctx.Err())
	if f.keeper.answers != nil {
		if mark := f.keeper.answers.Mark(); mark.Written != s.Written || len(mark.Unwritten) != len(s.Unwritten) {
			s.Mark, f.keeper.changed = mark, true
		}
	}
	if !interrupted && !f.closed {
		s.report()
	}
	f.keeper.answers, f.keeper.rereadable, s.source, s.unacknowledged = nil, false, "", false
	f.following, f.failed = false, cause != nil && !interrupted
}
