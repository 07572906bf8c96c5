package job

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

// streamPosition is what a stream keeps in its checkpoints.
type streamPosition struct {
	// Place is how far the current file has been read.
	Place dataset.Place `json:"place"`
	RowCounts
	// Time is the latest timestamp.
	Time *float64 `json:"time,omitempty"`
	// Targets counts the rows that the scaler has seen, for its warm-up.
	Targets int `json:"targets"`
	// Largest holds the greatest magnitude that each tensor has had.
	Largest map[string]float64 `json:"largest"`
	Pending pendingRows        `json:"pending"`
	// Answers is the name of the predictions' file, and Written its size.
	Answers string `json:"answers,omitempty"`
	Written int64  `json:"written,omitempty"`

	Board     *train.Scoreboard `json:"scores"`
	Confusion [][]int64         `json:"confusion,omitempty"`
}

// RowCounts says what became of a stream's rows, over the whole run.
type RowCounts struct {
	Rows       int64 `json:"rows"`
	Unlabelled int64 `json:"unlabelled_rows"`
	Skipped    int64 `json:"skipped_rows"`
	Bad        int64 `json:"bad_rows"`
}

// stream is the loop of "trainer stream": predict, score, then learn.
type stream struct {
	*Run
	streamPosition
	stdin   io.Reader
	rows    *dataset.Stream
	answers *streamAnswers
	meter   *metric.Scorer

	steps int64
	// badHere counts bad rows in this process, and refused the steps in a row that were not finite.
	badHere, refused int64
	warnedOfTime     bool
	drawn, shown     time.Duration
}

// Stream learns from rows in order, until they end or ctx is cancelled.
func Stream(ctx context.Context, cfg *config.Config, options Options, stdin io.Reader, stdout io.Writer) (summary Summary, err error) {
	if cfg.Data.Train == "" {
		return Summary{}, usererr.Errorf(`data.train is not set: name a file, a pipe, or "-" for standard input`)
	}
	if cfg.Optimizer.Schedule.SpansRun() && cfg.Run.MaxSteps == 0 {
		return Summary{}, usererr.Errorf("a stream has no known end, so the %s schedule needs run.max_steps", cfg.Optimizer.Schedule.Kind)
	}
	setup, err := Prepare(ctx, cfg, options)
	if err != nil {
		return Summary{}, err
	}
	setup.Training.Schedule = cfg.Optimizer.Schedule.Build(cfg.Run.MaxSteps)
	run, err := setup.Open()
	if err != nil {
		return Summary{}, err
	}
	defer func() { err = errors.Join(err, run.Close()) }()
	s := &stream{Run: run, stdin: stdin, meter: run.newScorer()}
	if err := s.start(ctx, stdout); err != nil {
		return Summary{}, err
	}
	return s.finish(ctx, s.loop(ctx))
}

// loop returns nil at the end of the rows.
func (s *stream) loop(ctx context.Context) error {
	whole := context.WithoutCancel(ctx) // a row that has been read is seen through, so none is lost
	for limit := s.Config.Run.MaxSteps; ctx.Err() == nil; {
		if limit > 0 && s.steps >= limit {
			return nil
		}
		record, err := s.rows.Next()
		switch {
		case errors.Is(err, io.EOF):
			return s.learnPending(whole)
		case errors.Is(err, dataset.ErrSkipped):
			s.Skipped, err = s.Skipped+1, nil
		case dataset.IsBadRow(err):
			err = s.reject(err)
		case err != nil:
			return err
		default:
			err = s.take(whole, record)
		}
		s.Rows++
		if err == nil {
			err = s.keepUp()
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// keepUp does what is due between rows.
func (s *stream) keepUp() error {
	if s.Rows%s.Config.Stream.ReportEvery == 0 {
		if err := s.logScores(); err != nil {
			return err
		}
	}
	s.showProgress()
	if s.CheckpointDue() {
		return s.save()
	}
	return nil
}

func (s *stream) save() error {
	s.Schema = s.rows.Schema()
	s.Place, s.Confusion = s.rows.Place(), s.meter.Confusion()
	// What was learned is saved even if nobody takes the predictions any more.
	return errors.Join(s.syncAnswers(), s.Checkpoint(&s.streamPosition))
}

// finish saves and exports after the loop has ended for the given cause. Bad data is no reason to
// lose what was learned before it.
func (s *stream) finish(ctx context.Context, cause error) (Summary, error) {
	s.Console.EndProgress()
	interrupted := ctx.Err() != nil && errors.Is(cause, ctx.Err())
	if s.refused >= maxRefused {
		return Summary{}, s.Diverged(cause)
	}
	if interrupted {
		cause = nil
	}
	if cause != nil && s.steps == 0 {
		return Summary{}, cause
	}
	if cause == nil && !interrupted && s.Rows > 0 && s.Rows == s.Bad {
		return Summary{}, usererr.Errorf("every one of the %d rows of %s is bad", s.Rows, s.rows.Name())
	}
	if s.Rows%s.Config.Stream.ReportEvery != 0 && !interrupted {
		cause = errors.Join(cause, s.logScores())
	}
	if err := s.save(); cause != nil && err != nil && err.Error() == cause.Error() {
		return Summary{}, cause
	} else if err != nil {
		return Summary{}, errors.Join(cause, err)
	}
	summary, err := s.Finish(s.meter.Confusion())
	summary.Prequential, summary.Interrupted = s.summarize(), interrupted
	return summary, errors.Join(cause, err)
}
