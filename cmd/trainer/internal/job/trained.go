package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/train"
)

// adopted starts the keys for which the checkpoint's value holds, whatever the config says now. A
// run that was trained with --set flags can so be used without them.
var adopted = []string{"model.", "loss.", "optimizer.", "stream.", "run.seed", "data.standardize", "data.validation_split"}

// trained is a run's result, opened for reading. It takes no lock, so the run may be going on.
type trained struct {
	*Setup
	trainer *train.Trainer
	// schema is nil for a model that does not say what data it was trained on.
	schema *dataset.Schema
	// source is the checkpoint or model that was read.
	source string
}

// openTrained takes the newest checkpoint, or the best under early stopping. Without checkpoints
// it takes the run's exported model.
func openTrained(ctx context.Context, cfg *config.Config, options Options) (*trained, error) {
	if cfg.ModelOnly {
		return openExported(ctx, cfg, options)
	}
	dir := folder(cfg.Run.Dir)
	earlier, err := dir.latest(options.Console)
	if err != nil {
		return nil, err
	}
	if earlier.path == "" && !exists(dir.path(modelName)) {
		return nil, usererr.Errorf(`there is no run in %s yet: start one with "trainer train"`, dir)
	}
	if err := cfg.Adopt(earlier.Config, adopted...); err != nil {
		return nil, usererr.Mark(err)
	}
	// Attaching a head takes ONNX Runtime, and the exported model has it already.
	cannotAttach := cfg.Model.Head.Outputs > 0 && options.Runtime == nil && options.OpenRuntime == nil
	if earlier.path == "" || cannotAttach {
		cfg.Model = config.Default().Model
		cfg.Model.Path = config.Path(dir.path(modelName))
		options.Console.Printf("using %s", cfg.Model.Path)
		return openExported(ctx, cfg, options)
	}
	options.Command = earlier.Command
	t, err := newTrained(ctx, cfg, options)
	if err != nil {
		return nil, err
	}
	t.schema = earlier.schema
	t.Task.Loss.ClassAxis = cmp.Or(t.Task.Loss.ClassAxis, earlier.ClassAxis)
	if err := t.restore(earlier); err != nil {
		return nil, errors.Join(err, t.trainer.Close())
	}
	t.Console.Printf("using %s, at step %d", t.source, t.trainer.Progress().Steps)
	return t, nil
}

func (t *trained) restore(earlier saved) (err error) {
	if earlier.UseBest && restoreBest(t.Setup, t.trainer) {
		t.source = t.folder.path(bestName)
		return nil
	}
	// A run that is going on may have deleted that checkpoint since.
	for range 10 {
		t.source = earlier.path
		if err = t.trainer.Restore(earlier.path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		if earlier, err = t.folder.latest(t.Console); err != nil {
			return err
		}
		err = fs.ErrNotExist
	}
	return err
}

// openExported uses a model as it is. One that trainer wrote knows its loss, columns and labels.
func openExported(ctx context.Context, cfg *config.Config, options Options) (*trained, error) {
	model, err := graph.Open(string(cfg.Model.Path))
	if err != nil {
		return nil, err
	}
	var loss config.Snapshot
	if text, ok := model.Metadata()[lossKey]; ok && json.Unmarshal([]byte(text), &loss) != nil {
		return nil, usererr.Errorf("%s: its metadata %q is damaged", cfg.Model.Path, lossKey)
	}
	maps.DeleteFunc(loss, func(key, _ string) bool { return cfg.Given(key) })
	if err := cfg.Adopt(loss, "loss."); err != nil {
		return nil, usererr.Mark(err)
	}
	cfg.Data.Standardize, cfg.Optimizer = false, config.Default().Optimizer // Any scaling is in the graph.
	t, err := newTrained(ctx, cfg, options)
	if err != nil {
		return nil, err
	}
	t.schema, t.source = t.Task.Schema, string(cfg.Model.Path)
	return t, nil
}

func newTrained(ctx context.Context, cfg *config.Config, options Options) (*trained, error) {
	setup, err := Prepare(ctx, cfg, options)
	if err != nil {
		return nil, err
	}
	trainer, err := train.New(options.Runtime, setup.Model, setup.Training)
	return &trained{Setup: setup, trainer: trainer}, err
}
