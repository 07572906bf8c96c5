package main

import (
	"math"
	"os"
	"testing"
)

// The run folders in testdata/version1 were stopped part of the way through. Users hold folders like
// these, so they must never be rewritten.
func TestVersion1RunsContinue(t *testing.T) {
	w := newWorkspace(t)
	w.check(os.CopyFS(w.dir, os.DirFS("testdata/version1")))
	wantNear := func(name string, got, want float64) {
		if !(math.Abs(got-want) < 1e-4) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}

	for _, source := range []string{"config.yaml", "trained/model.onnx"} {
		wantNear("the stored loss of "+source, w.succeeds("eval " + source + " --data data.csv").Validation["loss"], 0.34808)
	}
	trained := w.succeeds("train", "at step 11")
	wantNear("the last epoch's loss", trained.Train["loss"], 0.27772)
	wantNear("the validation loss", trained.Validation["loss"], 0.26931)

	streamed := w.streams("stream stream.yaml", "after row 15")
	wantNear("the prequential loss", streamed.Loss, 0.40572)
}
