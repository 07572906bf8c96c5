package fit

import (
	"context"
	"errors"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
)

// Check returns the error with which a new run of [Train] would fail to start. It reads the data and
// takes the gradient of one batch. It learns nothing, and leaves [Config.Dir] alone.
func Check(ctx context.Context, runtime *onnxrt.Runtime, model *graph.Model, source data.Source, config Config) (err error) {
	config.Dir, config.Epochs.Group = "", nil
	e := &epochs{}
	if e.run, _, err = openRun(runtime, model, config, byEpochs, nil); err != nil {
		return err
	}
	return errors.Join(e.start(ctx, model, source, nil), e.sets.close(), e.run.close())
}
