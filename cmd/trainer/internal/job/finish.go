package job

import (
	"cmp"
	"path/filepath"
	"runtime"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/report"
	"github.com/onnxtrain/onnxtrain/metric"
)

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
	return summary, r.writeReport(confusion)
}

func (r *Run) writeReport(confusion [][]int64) error {
	if err := r.log.Flush(); err != nil {
		return err
	}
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
	return report.Write(string(r.folder), run)
}
