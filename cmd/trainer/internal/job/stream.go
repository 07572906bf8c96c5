package job

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/prediction"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// Stream learns from rows in order, until they end or ctx does. Whatever ends it, what was learned is saved.
func (j *Job) Stream(ctx context.Context) (Summary, error) {
	c := j.Config
	if c.Data.Train == "" {
		return Summary{}, usererr.Errorf(`data.train is not set: name a file, a pipe, or "-" for standard input`)
	}
	if c.Optimizer.Schedule.SpansRun() && c.Run.MaxSteps == 0 {
		return Summary{}, usererr.Errorf("a stream has no known end, so the %s schedule needs run.max_steps", c.Optimizer.Schedule.Kind)
	}
	l, err := j.prepareLearning(ctx, true)
	if err != nil {
		return Summary{}, err
	}
	if info, err := os.Stat(string(c.Data.Train)); (err != nil || !info.Mode().IsRegular()) && c.Stream.ReplayData == "" {
		if l.config.Schema, err = j.fitSchema(ctx, c.Data.Validation, l.model, l.config); err != nil { // A pipe cannot tell its labels beforehand.
			return Summary{}, fmt.Errorf("data.validation: %w", err)
		}
	}
	learner, err := fit.Open(l.runtime, l.model, l.config)
	if err != nil {
		return Summary{}, err
	}
	err = j.follow(ctx, learner)
	interrupted := err != nil && errors.Is(err, ctx.Err())
	if interrupted {
		err = nil
	}
	summary, err := j.closeLearner(learner, err)
	summary.Interrupted = interrupted
	return summary, err
}

// closeLearner saves a learner whose work has ended with err, and sums it up.
func (j *Job) closeLearner(learner *fit.Learner, err error) (Summary, error) {
	j.Console.EndProgress()
	if err = errors.Join(err, learner.Close()); errors.As(err, new(*fit.DivergedError)) {
		return Summary{}, j.explainDivergence(err, true)
	}
	status := learner.Status()
	summary := Summary{Steps: status.Steps, Examples: status.Examples, Seconds: status.Seconds, Prequential: prequential(status)}
	if status.Steps > 0 || status.Rows > 0 && err == nil {
		summary.Model, summary.Report = j.inRunDir(fit.ModelName), j.writeReport(learner.Schema(), status.Confusion, &status)
	}
	return summary, err
}

func (j *Job) follow(ctx context.Context, learner *fit.Learner) error {
	c := j.Config
	if old := j.source(c.Stream.ReplayData); old != nil {
		if err := learner.Remember(ctx, old); err != nil {
			return fmt.Errorf("stream.replay_data: %w", err)
		}
	}
	path := string(c.Stream.Predictions)
	if path == "" {
		return learner.Follow(ctx, j.source(c.Data.Train), nil)
	}
	format := prediction.FormatOf(path)
	if format == prediction.JSON || path == files.Stdin && j.JSON {
		format = prediction.JSONLines // An array would never end.
	}
	answers := &prediction.Stream{Format: format, WithID: c.Data.ID != "", Stdout: j.Stdout, Note: j.note}
	if path != files.Stdin {
		if err := errors.Join(j.checkNotInput(path), j.checkNotRunFile(path), makeRoom(path)); err != nil {
			return fmt.Errorf("stream.predictions: %w", err)
		}
		answers.Path = path
	}
	return errors.Join(learner.Follow(ctx, j.source(c.Data.Train), answers), answers.Close())
}
