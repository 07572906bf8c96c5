package job

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/config"
	"github.com/onnxtrain/onnxtrain/internal/dataset"
	"github.com/onnxtrain/onnxtrain/internal/metric"
	"github.com/onnxtrain/onnxtrain/internal/report"
	"github.com/onnxtrain/onnxtrain/train"
)

// lossKey is where an exported model keeps the loss's settings, so that eval and predict can use
// it without a config.
const lossKey = "onnxtrain.loss"

// Summary is a command's result, as --json prints it.
type Summary struct {
	// Steps, Examples and Seconds cover the whole run, the parts before a resume included.
	Steps    int64   `json:"steps"`
	Examples int64   `json:"examples"`
	Seconds  float64 `json:"seconds"`
	Epochs   int     `json:"epochs,omitempty"`
	// Model and Report are the files that were written.
	Model  string `json:"model,omitempty"`
	Report string `json:"report,omitempty"`

	Train       metric.Scores `json:"train,omitempty"`
	Validation  metric.Scores `json:"validation,omitempty"`
	Prequential any           `json:"prequential,omitempty"`

	// BestEpoch is the epoch whose model and scores these are, under early stopping.
	BestEpoch   int  `json:"best_epoch,omitempty"`
	Interrupted bool `json:"interrupted,omitempty"`

	// Ranks and CommunicationSeconds describe a data-parallel run. The time is this process's.
	Ranks                int     `json:"ranks,omitempty"`
	CommunicationSeconds float64 `json:"communication_seconds,omitempty"`
}

// Finish exports the model and writes the report. Confusion may be nil.
func (r *Run) Finish(confusion [][]int64) (Summary, error) {
	progress := r.Trainer.Progress()
	summary := Summary{Steps: progress.Steps, Examples: progress.Examples, Seconds: r.Seconds()}
	if !r.leads() {
		return summary, nil
	}
	summary.Model, summary.Report = r.folder.path(modelName), r.folder.path(reportName)
	if err := r.export(r.Trainer, r.Schema, summary.Model); err != nil {
		return Summary{}, err
	}
	if err := r.log.Flush(); err != nil {
		return Summary{}, err
	}
	return summary, report.Write(string(r.folder), r.describe(confusion))
}

func (r *Run) describe(confusion [][]int64) report.Run {
	run := report.Run{
		Title:  filepath.Base(string(cmp.Or(r.Config.Model.Path, r.Config.Model.Gradient))),
		Config: r.Config.YAML(),
		Versions: map[string]string{
			"trainer": r.Version, "ONNX Runtime": r.Runtime.Version(), "Go": runtime.Version(),
			"platform": runtime.GOOS + "/" + runtime.GOARCH,
		},
		Confusion: confusion,
	}
	for class := range confusion {
		run.Labels = append(run.Labels, r.Schema.Label(class))
	}
	return run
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
	fixed := s.Config.Fixed()
	loss := config.Snapshot{}
	for _, key := range []string{"loss.kind", "loss.output", "loss.ignore_label"} {
		loss[key] = fixed[key]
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
