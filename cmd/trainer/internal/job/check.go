package job

import (
	"context"

	"github.com/onnxtrain/onnxtrain/fit"
)

// Check returns the error with which [Job.Train] would fail to start a new run. It writes no file.
func (j *Job) Check(ctx context.Context) error {
	l, err := j.prepareLearning(ctx, false)
	if err != nil {
		return err
	}
	return fit.Check(ctx, l.runtime, l.model, j.source(j.Config.Data.Train), l.config)
}
