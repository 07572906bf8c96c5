package job

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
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
	fixed := s.Config.Fixed()
	loss := config.Snapshot{}
	for _, key := range []string{"loss.kind", "loss.output", "loss.ignore_label"} {
		loss[key] = fixed[key]
	}
	if len(s.Config.Model.Tracked) > 0 && s.Task.Output.Name != "" {
		loss["loss.output"] = s.Task.Output.Name // Only the config says which of the outputs are observations.
	}
	if s.Config.Model.Gradient != "" && s.Task.Kind == dataset.Values && !s.Config.Given("loss.kind") {
		loss["loss.kind"] = string(graph.LossMSE) // The default would have the outputs read as classes.
	}
	if s.Task.ClassAxis != nil {
		loss["loss.class_axis"] = strconv.Itoa(*s.Task.ClassAxis)
	}
	text, err := json.Marshal(loss)
	return model.WithMetadata(dataset.SchemaKey, schema.String()).WithMetadata(lossKey, string(text)), err
}
