// Package job does the work of the commands that read a config: it builds the model and the
// trainer, keeps the run folder, and runs the loops.
//
// [Prepare] turns a config into a [Setup], and [Setup.Open] turns that into a [Run], which owns the
// run folder. The loops are written on those two.
package job

import (
	"context"
	"slices"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/console"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/mpi"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/train"
)

// Command names the loop that a run belongs to.
type Command string

// The commands that learn.
const (
	CommandTrain  Command = "train"
	CommandStream Command = "stream"
)

// Options is what the command line adds to a config.
type Options struct {
	Command Command
	Console *console.Console
	// Runtime is nil for work that runs no graph on ONNX Runtime.
	Runtime *onnxrt.Runtime
	// OpenRuntime, if set, supplies one after all for a model that gets a new head.
	OpenRuntime func() (*onnxrt.Runtime, error)
	// Version is trainer's own, for the report.
	Version string
	// JSON says that standard output is for JSON alone.
	JSON bool
	// Fresh moves an earlier run aside. AllowChanges continues it although settings or data differ.
	Fresh, AllowChanges bool
	// Group joins the processes of a data-parallel run. It is nil for one process.
	Group *mpi.World
}

// Setup is a config, resolved against its model. Making one changes no file.
type Setup struct {
	Options
	Config *config.Config
	// Model has its weights, head and adapters in place.
	Model *graph.Model
	// Task and Data are what the readers of data need.
	Task dataset.Task
	Data dataset.Options
	// Training is what [Setup.Open] builds the trainer from.
	Training train.Config

	folder folder
	// trainable lists the weights that model.weights marks for training.
	trainable []string
	// parameters lists the weights that train.
	parameters []string
}

// Prepare opens the model and resolves the config against it.
func Prepare(ctx context.Context, cfg *config.Config, options Options) (*Setup, error) {
	s := &Setup{Options: options, Config: cfg, Data: cfg.Data.Options(), folder: folder(cfg.Run.Dir)}
	err := s.openModel(ctx)
	if err != nil {
		return nil, err
	}
	if s.Task, err = dataset.NewTask(s.Model, cfg.Loss.Build(), cfg.Model.Tracked); err != nil {
		return nil, err
	}
	if cfg.Data.Standardize && s.Model.Metadata()[standardizedKey] != "" {
		s.Console.Printf("note: %s was exported with its scaling built in, so data.standardize is left off", cfg.Model.Path)
		cfg.Data.Standardize = false
	}
	s.Training, err = s.trainingConfig()
	return s, err
}

// openData reads a file, and passes on what the reader has to say about it. With a nil schema it
// fits one.
func (s *Setup) openData(ctx context.Context, path string, schema *dataset.Schema) (*dataset.Set, error) {
	set, err := dataset.Load(ctx, files.Source(path, s.Config.Data.Table()), s.Task, schema, s.Data)
	if err != nil {
		return nil, err
	}
	for _, note := range slices.Compact(slices.Clone(set.Notes())) {
		s.Console.Printf("note: %s", config.Respell(note.String()))
	}
	return set, nil
}
