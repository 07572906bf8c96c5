package job

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/fault"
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

// prequential shows a stream's status.
type prequential fit.Status

// String gives the lines of the command's summary, after the first one's heading.
func (p prequential) String() string {
	text := fmt.Sprintf("%v\n%-12s%v\n%-12s%d read, %d without a label, %d skipped for missing values, %d bad",
		p.Total, "recent", p.Recent, "rows", p.Rows, p.Unlabelled, p.Skipped, p.Bad)
	if p.Waiting > 0 || p.IDCounts != (fit.IDCounts{}) {
		text += fmt.Sprintf("\n%-12s%d rows wait for a label, %d expired; %d ids were unknown, %d repeated",
			"late labels", p.Waiting, p.Expired, p.UnknownIDs, p.RepeatedIDs)
	}
	if len(p.AddedClasses) > 0 {
		text += fmt.Sprintf("\n%-12s%s", "new classes", fault.List(p.AddedClasses))
	}
	for _, column := range slices.Sorted(maps.Keys(p.Unseen)) {
		text += fmt.Sprintf("\n%-12s%d cells of %s held a category that the model does not know", "unseen", p.Unseen[column], fault.Quote(column))
	}
	if p.Holding {
		text += fmt.Sprintf("\n%-12sthe model is the last state that was good on the trusted rows", "guard")
	}
	return text
}

func (p prequential) MarshalJSON() ([]byte, error) { return json.Marshal(fit.Status(p).Prequential()) }
