package fit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

// maxRefused is how many steps in a row must fail before the model takes the blame, and not the rows.
const maxRefused = 20

// streamPosition is what a learner keeps in its checkpoints.
type streamPosition struct {
	RowCounts
	// IDCounts, Taken and Labels are copies for the checkpoint, of the desk's counts and of the stream's.
	IDCounts
	Taken  int64 `json:"taken,omitempty"`
	Labels int64 `json:"labels,omitempty"`
	// Place is how far the latest file has been read, and Mark how far its answers have been written.
	Place data.Place `json:"place"`
	Mark
	// Journals holds the journal's first segment for each checkpoint that is kept, this one last.
	Journals []int64 `json:"journals,omitempty"`

	// Tracks holds each series by its name, and Gaps the first gaps between timestamps, sorted.
	Tracks map[string]track `json:"series,omitempty"`
	Gaps   []float64        `json:"gaps,omitempty"`
	// Sequence holds a recurrent model's rows since its last update, and RowWeight the rows' mean weight.
	Sequence  []tensors   `json:"sequence,omitempty"`
	RowWeight metric.Mean `json:"row_weight,omitzero"`

	// Time is the latest timestamp.
	Time    *float64          `json:"time,omitempty"`
	Largest magnitudes        `json:"largest"`
	Pending pendingRows       `json:"pending"`
	Board   *train.Scoreboard `json:"scores"`
	Drift   metric.Drift      `json:"drift"`
	Drifts  int64             `json:"drifts,omitempty"`
	Unseen  *unseenCounts     `json:"unseen_categories,omitempty"`
	Guard   guardPosition     `json:"guard,omitzero"`

	Incidents []Incident `json:"incidents,omitempty"`
}

// journal returns the segment in which the entries after the last checkpoint start.
func (p *streamPosition) journal() int64 {
	if len(p.Journals) == 0 {
		return 0
	}
	return p.Journals[len(p.Journals)-1]
}

// stream takes a learner's rows one by one, wherever they come from.
type stream struct {
	streamPosition
	run   *run
	desk  *desk
	judge judge
	// guard is nil without trusted rows, and standby unless the guard is holding.
	guard   *guard
	standby atomic.Pointer[train.Trainer]
	// output names the scored output, and source is what messages call the rows' origin.
	output, source string
	// taken counts the rows with inputs that were not refused. Withheld labels are due by it.
	taken    atomic.Int64
	withheld []*entry
	// labels counts the rows that have been learned. A label's age is how many came between it and its answer.
	labels atomic.Int64
	// tracksMu lets predictions read Tracks.
	tracksMu sync.Mutex

	// steps mirrors the trainer's count.
	steps int64
	// refused counts the steps in a row that were not finite, and oversized the rows in a row that were too large.
	refused, oversized int
	// diverged is set while refused is at its limit.
	diverged error
	// unacknowledged says that nobody waits to hear that a row is on disk, so a full journal stops nothing.
	unacknowledged bool
	// reportedRows is the count of rows at the last report.
	reportedRows int64
	warnedOfTime bool
}

// open continues an earlier run, which may be nil, up to the end of its journal. It returns how
// many changes the journal held.
func (s *stream) open(ctx context.Context, r *run, earlier *stored) (replayed int, err error) {
	s.run, s.steps, s.desk, s.output = r, r.trainer.Progress().Steps, newDesk(r.config.Stream), r.task.Output.Name
	s.Board, s.Largest = train.NewScoreboardFor(targetOf(r.task), r.config.Stream.Window), magnitudes{}
	if r.config.Schedule != nil {
		r.trainer.SetSchedule(r.config.Schedule(r.config.MaxSteps))
	}
	if r.header.Guarded = r.config.Stream.Trusted != nil; !r.header.Guarded {
		r.header.UseBest = false
	}
	if earlier == nil {
		return 0, nil
	}
	// Checkpoints from before the scoreboard had a confusion matrix keep one beside it.
	position := struct {
		*streamPosition
		Confusion [][]int64 `json:"confusion"`
	}{streamPosition: &s.streamPosition}
	if err := earlier.position(&position); err != nil {
		return 0, err
	}
	s.reportedRows, s.desk.counts = s.Rows, s.IDCounts
	s.taken.Store(s.Taken)
	s.labels.Store(s.Labels)
	if err := errors.Join(s.Board.AddConfusion(position.Confusion), s.startGuard(ctx)); err != nil {
		return 0, err
	}
	return s.replay(ctx, folder(r.config.Dir))
}

// startGuard reads the trusted rows, once there is a schema to read them against.
func (s *stream) startGuard(ctx context.Context) (err error) {
	if r := s.run; s.guard == nil && r.config.Stream.Trusted != nil {
		s.guard, err = openGuard(ctx, r, &s.Guard, &s.standby, s.tell)
		s.steps = r.trainer.Progress().Steps
	} else if s.guard != nil && s.guard.classes != r.task.Classes() {
		err = s.guard.followClasses(ctx)
		s.steps = r.trainer.Progress().Steps
	}
	return err
}

// check lets the guard see the rows since its last check, before a state is saved or exported.
func (s *stream) check(ctx context.Context) error {
	if s.guard == nil || s.guard.Rows == 0 {
		return nil
	}
	if _, err := s.desk.commit(&entry{Kind: checkEntry}); err != nil {
		s.desk.fallBehind()
	}
	err := s.guard.check(ctx)
	s.steps = s.run.trainer.Progress().Steps
	return err
}

// holdsWork reports whether the learner has anything that a checkpoint should keep.
func (s *stream) holdsWork() bool {
	if s.steps > 0 || len(s.Pending.Lines)+len(s.withheld)+len(s.Journals)+len(s.Tracks) > 0 {
		return true
	}
	_, waiting := s.desk.status()
	return waiting > 0
}

// commit is the desk's. A row that nobody waits for goes on without the journal if that is full.
func (s *stream) commit(e *entry) (*entry, error) {
	labelled, err := s.desk.commit(e)
	if s.unacknowledged && errors.Is(err, errNotJournalled) {
		s.run.warn(fmt.Errorf("%w. Learning goes on, and the next checkpoint will hold it", err))
		s.desk.fallBehind()
		return s.desk.commit(e)
	}
	return labelled, err
}

// take answers for a row, and learns from it or keeps it for later. The outputs last until the next
// row. They are nil for a label without inputs, and may be nil unless they are wanted. A row whose
// id has come before has outputs beside its error.
func (s *stream) take(ctx context.Context, row data.Row, wantOutputs bool) (outputs train.Batch, err error) {
	if !row.LabelOnly {
		if err := s.checkSize(row); err != nil {
			return nil, err
		}
	}
	if s.inSeries() {
		return s.takeInSeries(ctx, row)
	}
	if row.LabelOnly || row.Labelled && row.ID != "" && s.desk.find(row.ID) != nil {
		if !row.LabelOnly && wantOutputs {
			if outputs, err = s.answering().Predict(ctx, row.Batch); err != nil {
				return nil, s.blame(row.Line, err)
			}
		}
		return outputs, s.takeLabel(ctx, row.ID, row.Line, row.Batch[graph.Target])
	}
	e, waits := &entry{Kind: rowEntry, Line: row.Line, Time: row.Time}, !row.Labelled && row.ID != ""
	if row.Labelled {
		e.ID, e.Batch = row.ID, row.Batch
	}
	outputs, err = s.takeEntry(ctx, e, row.Batch, wantOutputs || waits)
	if errors.Is(err, ErrRepeatedID) && wantOutputs {
		outputs, _ = s.answering().Predict(ctx, row.Batch) // Without outputs the row only gets no answer.
	}
	if err == nil && waits {
		answered := s.answerEntry(row.ID, row.Line, row.Batch, outputs)
		answered.Time = row.Time
		err = s.hold(answered)
	}
	return outputs, err
}

// takeEntry journals a row, and then acts on it.
func (s *stream) takeEntry(ctx context.Context, e *entry, inputs train.Batch, wantOutputs bool) (outputs train.Batch, err error) {
	if _, err := s.commit(e); err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx) // The journal has the row, so it must be seen through.
	if err = s.advance(e.Time, e.Line); err == nil {
		s.taken.Add(1)
		if outputs, err = s.answerAndLearn(ctx, e, inputs, wantOutputs); err != nil {
			s.taken.Add(-1)
		}
	}
	if err != nil {
		s.desk.forget(e.ID)
		return nil, s.blame(e.Line, err)
	}
	return outputs, s.release(ctx, s.taken.Load())
}

func (s *stream) answerAndLearn(ctx context.Context, e *entry, inputs train.Batch, wantOutputs bool) (outputs train.Batch, err error) {
	c, labelled := &s.run.config, e.Batch != nil
	// Unless the learner itself answers and learns at once, a step's outputs are not those that were given.
	apart := labelled && (c.Stream.LabelDelay > 0 || s.standby.Load() != nil || s.Pending.Scored) && inputs[graph.Target] != nil
	if labelled && !apart && c.BatchSize == 1 && len(s.Pending.Lines) == 0 {
		result, err := s.learn(ctx, inputs, nil)
		return result.Outputs, err
	}
	if wantOutputs || apart {
		if outputs, err = s.answering().Predict(ctx, inputs); err != nil {
			return nil, err
		}
	}
	switch {
	case apart:
		err = s.withhold(ctx, s.answerEntry("", e.Line, inputs, outputs), inputs[graph.Target])
	case labelled:
		err = s.gather(ctx, e.Line, inputs, nil)
	default:
		s.Unlabelled++
	}
	return outputs, err
}

// learn takes a step. Unless the batch was served and scored earlier, it scores the outputs from before the step.
func (s *stream) learn(ctx context.Context, batch train.Batch, served *train.Served) (train.Result, error) {
	score := served == nil
	if score {
		served = &train.Served{}
	}
	weighed, rowWeight := relativeWeights(batch, s.RowWeight)
	result, err := s.run.trainer.StepLate(ctx, weighed, *served)
	if err != nil {
		return result, err
	}
	if s.RowWeight = rowWeight; score {
		s.watch(s.Board.Add(result, batch[graph.Target]))
	}
	if score && !result.Warmup {
		s.run.keepErrors(result.Outputs, batch, 0, result.Spread)
	}
	s.Largest.add(batch)
	s.labels.Add(int64(result.Examples))
	if s.run.settleClassAxis(result); s.steps == 0 {
		s.warnOfScale()
		s.run.passOnWarnings()
	}
	s.steps, s.refused, s.diverged = s.steps+1, 0, nil
	if s.guard != nil {
		err = s.guard.learned(ctx, result)
		s.steps = s.run.trainer.Progress().Steps
	}
	return result, err
}

// passOver counts and reports the error of a row that was taken earlier, if that row is at fault.
// It returns any other error.
func (s *stream) passOver(line int, err error) error {
	if err = s.blame(line, err); !data.IsBadRow(err) {
		return err
	}
	s.Bad++
	s.run.config.Observe(BadRow{err})
	return nil
}

// finishBatch learns every labelled row that is still withheld or waits for its batch. Form is a
// row of the source, or nil.
func (s *stream) finishBatch(ctx context.Context, form train.Batch) error {
	if _, err := s.commit(&entry{Kind: endEntry}); err != nil {
		return err
	}
	if err := s.release(ctx, math.MaxInt64); err != nil {
		return err
	}
	return errors.Join(s.learnPending(ctx, form), s.passOver(0, s.learnSteps(ctx)))
}

// advance moves the clock to a row's timestamp. A step back takes no time, but the clock follows
// it, so that one timestamp from the far future does not stop the clock for good.
func (s *stream) advance(time float64, line int) error {
	c := &s.run.config
	if c.Data.Time == "" {
		return nil
	}
	if s.Time == nil {
		s.Time = new(time)
	}
	gap := s.inUnits(time - *s.Time)
	if gap < 0 && !s.warnedOfTime {
		s.run.warn(s.rowFault(line, errors.New("time goes backwards; such steps count as no time")))
		s.warnedOfTime = true
	}
	err := s.run.trainer.Advance(max(gap, 0))
	if err == nil {
		*s.Time = time
	}
	return err
}

func (s *stream) close() error { return errors.Join(s.judge.close(), s.guard.close()) }

func (s *stream) rowFault(line int, err error) error {
	return &data.Error{File: s.source, Line: line, Row: true, Err: err}
}

func mayBeRowsFault(err error) bool {
	return errors.Is(err, optimizer.ErrNotFinite) || errors.Is(err, graph.ErrInvalidInput) || errors.Is(err, onnxrt.ErrRejected)
}

// blame turns the trainer's error into a bad row's, if the row may be at fault.
func (s *stream) blame(line int, err error) error {
	if !mayBeRowsFault(err) || data.IsBadRow(err) || err == s.diverged { //nolint:errorlint // Only the stream's own divergence counts, and no wrapper of it.
		return err
	}
	if errors.Is(err, optimizer.ErrNotFinite) {
		if s.refused++; s.refused >= maxRefused {
			s.diverged = s.run.diverged(fmt.Errorf("%d rows in a row were refused: %w", s.refused, err))
			return s.diverged
		}
	}
	return s.rowFault(line, err)
}

// count notes a row that was skipped or bad, or whose id the desk has counted. It reports false for an error of any other kind.
func (s *stream) count(err error) bool {
	switch {
	case errors.Is(err, data.ErrSkipped):
		s.Skipped++
	case data.IsBadRow(err):
		s.Bad++
	case errors.Is(err, ErrUnknownID), errors.Is(err, ErrRepeatedID):
	default:
		return false
	}
	return true
}
