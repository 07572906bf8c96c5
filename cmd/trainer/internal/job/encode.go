package job

import (
	"context"
	"errors"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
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
	if reading.Schema, err = j.fitSchema(ctx, j.Config.Data.Train, model, reading); err != nil {
		return nil, err
	}
	reading.Dir = ""
	return fit.Load(nil, model, reading)
}

// fitSchema returns the schema that a file gives, or nil where there is no file to read twice.
func (j *Job) fitSchema(ctx context.Context, path config.Path, model *graph.Model, reading fit.Config) (*data.Schema, error) {
	if path == "" || path == files.Stdin {
		return nil, nil
	}
	task, err := data.NewTask(model, reading.Loss, reading.Tracked)
	if err != nil {
		return nil, err
	}
	reading.Data.MaxClasses = task.Classes() + reading.Stream.NewClasses
	schema, _, err := data.Fit(ctx, j.source(path), task, reading.Data)
	return schema, err
}
