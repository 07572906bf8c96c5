package train_test

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// version1Tensors leaves out the optional tensors that the first release did not write.
func version1Tensors(t *testing.T, trainer *train.Trainer) map[string]*tensor.Tensor {
	saved := savedTensors(t, trainer)
	delete(saved, "scaler_state/input")
	return saved
}

// The files in testdata/version1 were saved after four steps, and the "-next" ones after a fifth.
// Users hold files like these, so they must never be rewritten.
func TestVersion1CheckpointsOpenWholeAndContinue(t *testing.T) {
	for name, method := range everyOptimizer() {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join("testdata", "version1", name)
			config := everyKindOfState(method)
			config.Train = []string{"9.bias"} // keeps the full EKF's file small
			trainer := newTrainer(t, corpusModel(dropoutCase), config)
			check(t, trainer.Restore(path+".ckpt"))
			wantAllClose(t, version1Tensors(t, trainer), must(safetensors.Read(path+".ckpt")).Tensors, 0)
			if steps, note := trainer.Progress().Steps, trainer.Note("position"); steps != 4 || note != "line 20" {
				t.Errorf("%d steps and the note %q", steps, note)
			}

			learn(t, trainer, 4, 5)
			// Another processor or runtime rounds differently, and the adaptive state magnifies that.
			adaptive := func(name string, _ *tensor.Tensor) bool {
				return strings.HasPrefix(name, "optimizer/") || strings.HasPrefix(name, "estimator/")
			}
			got, want := version1Tensors(t, trainer), must(safetensors.Read(path+"-next.ckpt")).Tensors
			maps.DeleteFunc(got, adaptive)
			maps.DeleteFunc(want, adaptive)
			wantAllClose(t, got, want, 1e-4)
		})
	}
}
