package job

import (
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/console"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/metric"
)

func TestARunThatHasOverfittedNamesItsBestEpoch(t *testing.T) {
	for last, want := range map[float64]bool{0.11: false, 0.4: true} {
		var printed strings.Builder
		d := &display{job: &Job{Config: config.Default(), Console: console.New(&printed)}}
		for i, loss := range []float64{0.3, 0.1, 0.5, last} {
			d.show(fit.EpochEnded{Epoch: i + 1, Epochs: 4, Validation: metric.Scores{metric.Loss: loss}})
		}
		if strings.Contains(printed.String(), "only 0.1 in epoch 2") != want {
			t.Errorf("after a last loss of %v it printed:\n%s", last, &printed)
		}
	}
}
