package fit

import (
	"context"
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

// maxRefused is how many steps in a row must fail before the model takes the blame, and not the rows.
const maxRefused = 20

// streamPosition is what a learner keeps in its checkpoints.
type streamPosition struct {
	RowCounts
	// Place is how far the latest file has been read, and Mark how far its answers have been written.
	Place data.Place `json:"place"`
	Mark
	// Time is the latest timestamp.
	Time    *float64          `json:"time,omitempty"`
	Largest magnitudes        `json:"largest"`
	Pending pendingRows       `json:"pending"`
	Board   *train.Scoreboard `json:"scores"`
}

// stream takes a learner's rows one by one, wherever they come from.
type stream struct {
	streamPosition
	run *run
	// source is what messages call the rows' origin.
	source string
	// steps mirrors the trainer's count.
	steps int64
	// refused counts the steps in a row that were not finite, and oversized the rows in a row that were too large.
	refused, oversized int
	// diverged is set while refused is at its limit.
	diverged error
	// reportedRows is the count of rows at the last report.
	reportedRows int64
	warnedOfTime bool
}

func (s *stream) open(r *run, earlier *stored) error {
	s.run, s.steps = r, r.trainer.Progress().Steps
	s.Board, s.Largest = train.NewScoreboardFor(targetOf(r.task), r.config.Stream.Window), magnitudes{}
	if r.config.Schedule != nil {
		r.trainer.SetSchedule(r.config.Schedule(r.config.MaxSteps))
	}
	if earlier == nil {
		return nil
	}
	// Checkpoints from before the scoreboard had a confusion matrix keep one beside it.
	position := struct {
		*streamPosition
		Confusion [][]int64 `json:"confusion"`
	}{streamPosition: &s.streamPosition}
	if err := earlier.position(&position); err != nil {
		return err
	}
	s.reportedRows = s.Rows
	return s.Board.AddConfusion(position.Confusion)
}

// take answers for a row, and learns from it or keeps it for the next batch. The outputs last until
// the next row, and may be nil unless they are wanted.
func (s *stream) take(ctx context.Context, row data.Row, wantOutputs bool) (outputs train.Batch, err error) {
	if err := s.checkSize(row); err != nil {
		return nil, err
	}
	if err := s.advance(row); err != nil {
		return nil, s.blame(row.Line, err)
	}
	size := s.run.config.BatchSize
	if row.Labelled && size == 1 && len(s.Pending.Lines) == 0 {
		outputs, err = s.learn(ctx, row.Batch)
		return outputs, s.blame(row.Line, err)
	}
	if wantOutputs {
		if outputs, err = s.run.trainer.Predict(ctx, row.Batch); err != nil {
			return nil, s.blame(row.Line, err)
		}
	}
	if !row.Labelled {
		s.Unlabelled++
		return outputs, nil
	}
	if !s.Pending.fits(row.Batch) {
		if err := s.learnPending(ctx, row.Batch); err != nil {
			return nil, err
		}
	}
	if s.Pending.add(row); len(s.Pending.Lines) >= size {
		err = s.learnPending(ctx, row.Batch)
	}
	return outputs, err
}

// learn takes a step, and scores the outputs from before it.
func (s *stream) learn(ctx context.Context, batch train.Batch) (train.Batch, error) {
	result, err := s.run.trainer.Step(ctx, batch)
	if err != nil {
		return nil, err
	}
	s.Board.Add(result, batch[graph.Target])
	s.Largest.add(batch)
	if s.run.settleClassAxis(result); s.steps == 0 {
		s.warnOfScale()
		s.run.passOnWarnings()
	}
	s.steps, s.refused, s.diverged = s.steps+1, 0, nil
	return result.Outputs, nil
}

// learnPending learns from the rows that wait for a batch. If that is refused it takes them one by
// one, so that only the bad ones are lost. Form is a labelled row like them.
func (s *stream) learnPending(ctx context.Context, form train.Batch) error {
	lines := s.Pending.Lines
	if len(lines) == 0 || len(form) < len(s.Pending.Data) { // A source without labels leaves them waiting.
		return nil
	}
	ctx = context.WithoutCancel(ctx) // Earlier callers were told that these rows would be learned.
	defer s.Pending.reset()
	learnRows := func(start, end int) error {
		batch, err := s.Pending.batch(form, start, end)
		if err == nil {
			_, err = s.learn(ctx, batch)
		}
		return err
	}
	if err := learnRows(0, len(lines)); !mayBeRowsFault(err) {
		return err
	}
	for i, line := range lines {
		if err := s.blame(line, learnRows(i, i+1)); data.IsBadRow(err) {
			s.Bad++
			s.run.config.Observe(BadRow{err})
		} else if err != nil {
			return err
		}
	}
	return nil
}

// advance moves the clock to the row's timestamp. A step back takes no time, but the clock follows
// it, so that one timestamp from the far future does not stop the clock for good.
func (s *stream) advance(row data.Row) error {
	c := &s.run.config
	if c.Data.Time == "" {
		return nil
	}
	if s.Time == nil {
		s.Time = new(row.Time)
	}
	gap := (row.Time - *s.Time) / c.Stream.TimeUnit
	if gap < 0 && !s.warnedOfTime {
		s.run.warn(s.rowFault(row.Line, errors.New("time goes backwards; such steps count as no time")))
		s.warnedOfTime = true
	}
	err := s.run.trainer.Advance(max(gap, 0))
	if err == nil {
		*s.Time = row.Time
	}
	return err
}

func (s *stream) rowFault(line int, err error) error {
	return &data.Error{File: s.source, Line: line, Row: true, Err: err}
}

func mayBeRowsFault(err error) bool {
	return errors.Is(err, optimizer.ErrNotFinite) || errors.Is(err, graph.ErrInvalidInput) || errors.Is(err, onnxrt.ErrRejected)
}

// blame turns the trainer's error into a bad row's, if the row may be at fault.
func (s *stream) blame(line int, err error) error {
	if !mayBeRowsFault(err) {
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

// count notes a row that was skipped or bad. It reports false for an error of any other kind.
func (s *stream) count(err error) bool {
	switch {
	case errors.Is(err, data.ErrSkipped):
		s.Skipped++
	case data.IsBadRow(err):
		s.Bad++
	default:
		return false
	}
	return true
}
