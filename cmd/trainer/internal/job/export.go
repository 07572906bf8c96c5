package job

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/train"
)

// What an exported model's metadata holds beside [dataset.SchemaKey].
const (
	// lossKey holds the loss's settings, so that eval and predict need no config.
	lossKey = "onnxtrain.loss"
	// standardizedKey marks a graph that scales its own inputs and outputs.
	standardizedKey = "onnxtrain.standardized"
)

// Export writes a run's model to a file, or for "" to its place in the run folder.
func Export(ctx context.Context, cfg *config.Config, options Options, out string) (Summary, error) {
	out = cmp.Or(out, folder(cfg.Run.Dir).path(modelName))
	if err := checkNotInput(out, cfg); err != nil {
		return Summary{}, err
	}
	t, err := openTrained(ctx, cfg, options)
	if err != nil {
		return Summary{}, err
	}
	defer t.trainer.Close()
	start, progress := time.Now(), t.trainer.Progress()
	if err := makeRoom(out); err != nil {
		return Summary{}, err
	}
	err = t.export(t.trainer, t.schema, out)
	return Summary{Steps: progress.Steps, Examples: progress.Examples, Seconds: time.Since(start).Seconds(), Model: out}, err
}

func (s *Setup) export(trainer *train.Trainer, schema *dataset.Schema, path string) error {
	model, err := s.exported(trainer, schema)
	if err == nil {
		err = model.Save(path)
	}
	if err != nil {
		return fmt.Errorf("exporting the model: %w", err)
	}
	return nil
}

// exported returns the trained model, with what a reader needs to use it in the user's own terms.
func (s *Setup) exported(trainer *train.Trainer, schema *dataset.Schema) (*graph.Model, error) {
	model, err := trainer.Model()
	if err != nil || schema == nil {
		return model, err
	}
	if s.Config.Data.Standardize {
		model = model.WithMetadata(standardizedKey, "true")
	}
	return s.Task.Describe(model, schema), nil
}
