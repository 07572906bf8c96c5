// Package job does the work of the commands that read a config. It turns the config into the
// arguments of package fit, and fit's events and results into what a person reads.
package job

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/console"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/hub"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/onnxrt"
)

// Job is a config, and what the command line adds to it.
type Job struct {
	Config  *config.Config
	Console *console.Console
	Stdin   io.Reader
	Stdout  io.Writer
	// Runtime opens ONNX Runtime on first need.
	Runtime func() (*onnxrt.Runtime, error)
	// Version is trainer's own, for the report.
	Version string
	// JSON says that standard output is for JSON alone.
	JSON                bool
	Fresh, AllowChanges bool

	// ModelFile and Tokenizer say where [Job.OpenModel] found model.path and model.tokenizer.
	ModelFile hub.File
	Tokenizer string

	// unmarked is what [Job.unmarkedRun] found, once it has looked.
	unmarked    *fit.Stored
	lookedAtRun bool
}

// source returns the data at a path, or nil for no path.
func (j *Job) source(path config.Path) data.Source {
	switch path {
	case "":
		return nil
	case files.Stdin:
		return files.Pipe("standard input", j.Stdin, j.Config.Data.Table())
	}
	return files.Source(string(path), j.Config.Data.Table())
}

// readingConfig holds what any use of a model needs.
func (j *Job) readingConfig(model *graph.Model) (fit.Config, error) {
	c := j.Config
	loss, err := j.loss(model)
	reading := fit.Config{
		Dir: string(c.Run.Dir), Loss: loss, Tracked: c.Model.Tracked, BatchSize: c.Data.BatchSize, Data: c.Data.Options(),
		Epochs:  fit.Epochs{Validation: j.source(c.Data.Validation)},
		Stream:  fit.Stream{Trusted: j.source(c.Data.Validation)},
		Observe: (&display{job: j}).show,
	}
	reading.Data.Tokenizer, reading.Data.ImageConfig = j.Tokenizer, j.ImageConfig()
	return reading, err
}

// loss fills what the config leaves unsaid from the loss that an exported model remembers.
func (j *Job) loss(model *graph.Model) (graph.Loss, error) {
	loss := j.Config.Loss
	if model == nil {
		return loss.Build(), nil
	}
	stored, ok, err := data.StoredLoss(model)
	if !ok || j.Config.Given("loss.kind") && loss.Kind != stored.Kind {
		return loss.Build(), err
	}
	loss.Kind = stored.Kind
	if !j.Config.Given("loss.output") {
		loss.Output = stored.Output
	}
	if !j.Config.Given("loss.class_axis") {
		loss.ClassAxis = stored.ClassAxis
	}
	if !j.Config.Given("loss.ignore_label") {
		loss.IgnoreLabel = stored.IgnoreLabel
	}
	return loss.Build(), nil
}

// setUpdates sets what a checkpoint cannot hold, because it is code: the optimizer's groups, the
// schedule and the estimator.
func (j *Job) setUpdates(f *fit.Config, model *graph.Model) (err error) {
	c := j.Config
	if c.Optimizer.Schedule.Build(1) != nil {
		f.Schedule = c.Optimizer.Schedule.Build
	}
	f.Estimator = c.Model.Estimator.Factory()
	f.Optimizer, err = c.Optimizer.Method(j.groupSelector(model))
	return usererr.Mark(err)
}

// learning is what train and stream hand to package fit.
type learning struct {
	runtime *onnxrt.Runtime
	model   *graph.Model
	config  fit.Config
}

func (j *Job) prepareLearning(ctx context.Context, streaming bool) (l learning, err error) {
	c := j.Config
	if err := j.checkNotInput(j.inRunDir(fit.ModelName)); err != nil {
		return l, usererr.Errorf("%w: choose another run.dir", err)
	}
	if l.runtime, err = j.Runtime(); err != nil {
		return l, err
	}
	var trainable []string
	if l.model, trainable, err = j.OpenModel(ctx); err != nil {
		return l, err
	}
	if l.config, err = j.readingConfig(l.model); err != nil {
		return l, err
	}
	if _, exported := l.model.Metadata()[data.SchemaKey]; c.Data.Window > 0 && !exported && !c.Given("data.standardize") {
		c.Data.Standardize = true // Readings come in any unit, and unscaled a forecast loses to repeating the last.
	}
	if l.model.State() != nil && !c.Given("stream.batch_size") && !c.Given("data.batch_size") {
		c.Stream.BatchSize = fit.StateRows
	}
	f := &l.config
	f.Fresh, f.AllowChanges, f.Exact, f.Settings = j.Fresh, j.AllowChanges, true, j.settings(l.model)
	if commit := j.ModelFile.Name.Revision; commit != "" {
		f.Settings[string(c.Model.Path)] = commit
	}
	if err := j.setUpdates(f, l.model); err != nil {
		return l, err
	}
	if f.Train, f.Freeze = c.Model.Train, c.Model.Freeze; len(f.Train) == 0 && c.Model.Head.Outputs == 0 && c.Model.LoRA.Rank == 0 {
		f.Train = trainable
	}
	if _, err := l.model.Select(c.Model.Train, c.Model.Freeze); err != nil && len(c.Model.Train)+len(c.Model.Freeze) > 0 {
		return l, fmt.Errorf("model.train and model.freeze: %w", err)
	}
	f.MaxSteps, f.Seed, f.Standardize, f.ClipNorm = c.Run.MaxSteps, c.Run.Seed, c.Data.Standardize, c.Optimizer.ClipNorm
	f.NoDropout, f.BatchNorm = !c.Model.Dropout, c.Model.BatchNormMode()
	f.Checkpoints = fit.Checkpoints{Every: c.Run.CheckpointEvery, Keep: c.Run.KeepCheckpoints}
	if c.Given("run.checkpoint_seconds") {
		f.Checkpoints.Interval = cmp.Or(time.Duration(c.Run.CheckpointSeconds*float64(time.Second)), -1)
	}
	if streaming {
		s := c.Stream
		f.BatchSize, f.Epochs = s.BatchSize, fit.Epochs{}
		f.Stream = fit.Stream{
			Window: s.Window, Warmup: s.Warmup, Replay: s.Replay, NewClasses: s.NewClasses,
			Trusted: f.Stream.Trusted, LabelDelay: s.LabelDelay, MaxWaiting: s.MaxWaiting, MaxWait: time.Duration(s.MaxWaitHours * float64(time.Hour)),
			MaxBadRows: int(s.MaxBadRows), OutlierRatio: s.OutlierRatio, ReportEvery: s.ReportEvery,
		}
		if s.TimeUnit != nil {
			f.Stream.TimeUnit = *s.TimeUnit
		} else {
			delete(f.Settings, "stream.time_unit") // A stored run keeps its own.
		}
	} else {
		maps.DeleteFunc(f.Settings, func(key, _ string) bool { return strings.HasPrefix(key, "stream.") })
		f.Epochs = fit.Epochs{
			Count: c.Run.Epochs, Accumulate: c.Optimizer.Accumulate, InOrder: !c.Data.Shuffle,
			Validation: f.Epochs.Validation, ValidationSplit: c.Data.ValidationSplit, EarlyStopping: fit.EarlyStopping(c.Run.EarlyStopping),
		}
	}
	for _, key := range c.Ignored() {
		j.Console.Printf("note: %s does not use %s", c.Optimizer.Name, key)
	}
	return l, nil
}
