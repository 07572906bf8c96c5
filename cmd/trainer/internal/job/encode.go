package job

import (
	"context"
	"errors"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/fit"
)

// Encode passes use each row of a file as the model is fed it, or nil for a row that is skipped.
// It reads against the run's schema, or else against the one that a new run would fit.
func (j *Job) Encode(ctx context.Context, path string, use func(data.Batch) error) error {
	predictor, err := j.load(ctx, nil)
	if errors.Is(err, fit.ErrNoRun) {
		predictor, err = j.loadUntrained(ctx)
	}
	if err != nil {
		return err
	}
	defer predictor.Close()
	return predictor.EncodeAll(ctx, j.source(config.Path(path)), use)
}

func (j *Job) loadUntrained(ctx context.Context) (*fit.Predictor, error) {
	model, _, err := j.OpenModel(ctx)
	if err != nil {
		return nil, err
	}
	reading, err := j.readingConfig(model)
	if err != nil {
		return nil, err
	}
	if path := j.Config.Data.Train; path != "" && path != files.Stdin {
		task, err := data.NewTask(model, reading.Loss, reading.Tracked)
		if err != nil {
			return nil, err
		}
		if reading.Schema, _, err = data.Fit(ctx, j.source(path), task, reading.Data); err != nil {
			return nil, err
		}
	}
	reading.Dir = ""
	return fit.Load(nil, model, reading)
}
