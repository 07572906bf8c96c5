package job

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/serve"
)

// liveReportEvery gives the live report a curve from a server's first hundreds of rows.
const liveReportEvery = 100

// Serve answers and learns at an address until ctx ends, and then saves.
func (j *Job) Serve(ctx context.Context, address string) (Summary, error) {
	options := j.Config.Serve.Options()
	options.Reword, options.Warn = Respell, func(err error) { j.Console.Warnf("%s", Respell(err.Error())) }
	server, err := serve.Listen(address, options) // first, so that a wrong address leaves the run's folder alone
	if err != nil {
		return Summary{}, err
	}
	defer server.Close()
	learner, err := j.openToServe(ctx)
	if err != nil {
		return Summary{}, err
	}
	j.Console.Printf("listening on %s", server.URL())
	err = server.Serve(ctx, learner)
	return j.closeLearner(learner, err)
}

func (j *Job) openToServe(ctx context.Context) (*fit.Learner, error) {
	c := j.Config
	if schedule := &c.Optimizer.Schedule; schedule.SpansRun() && c.Run.MaxSteps == 0 {
		j.Console.Printf("note: a server has no known end, so it does not follow the %s schedule", schedule.Kind)
		schedule.Kind = "constant"
	}
	if !c.Given("stream.report_every") {
		c.Stream.ReportEvery = liveReportEvery
	}
	if size := c.Stream.BatchSize; size > 1 && !c.Given("stream.batch_size") {
		j.Console.Printf("note: labels are learned %d at a time, as data.batch_size says; stream.batch_size changes that", size)
	}
	l, err := j.prepareLearning(ctx, true)
	if err != nil {
		return nil, err
	}
	l.config.TakeOver = true
	learner, err := fit.Open(l.runtime, l.model, l.config)
	if err != nil {
		return nil, err
	}
	key, known := "stream.replay_data", c.Stream.ReplayData
	if known == "" && j.needsTrainingData(learner) {
		key, known = "data.train", c.Data.Train
	}
	if known != "" {
		if err := learner.Remember(ctx, j.source(known)); err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", key, err), learner.Close())
		}
	}
	return learner, nil
}

// needsTrainingData reports whether data.train should tell a new run its columns, labels and scales.
// A pipe would never end, and an export can do without a file that was left behind.
func (j *Job) needsTrainingData(learner *fit.Learner) bool {
	path := string(j.Config.Data.Train)
	if learner.Schema() != nil || path == files.Stdin {
		return false
	}
	info, err := os.Stat(path)
	if err != nil {
		return learner.Task().Schema == nil
	}
	return info.IsDir() || info.Mode().IsRegular()
}
