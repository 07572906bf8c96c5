//go:build unix

package main

import "testing"

// withSmallDisk runs commands under which no file can grow past 50 kB.
func (w workspace) withSmallDisk() *workspace {
	w.launcher = []string{"sh", "-c", `ulimit -f 100 && exec "$@"`, "sh"}
	return &w
}

func longStream(t *testing.T) *workspace {
	t.Helper()
	return project(t, corpus("linear-legacy", "model.onnx"), "mse", table(12_000, 5, func(x []float64) any { return x[0] }))
}

func TestAFullDiskLosesNoAnswer(t *testing.T) {
	t.Parallel()
	w := longStream(t)
	w.streams("stream stream.predictions=straight.csv run.dir=straight")
	w.withSmallDisk().fails("stream stream.predictions=p.csv", 1, "stream.predictions")
	w.streams("stream stream.predictions=p.csv", "after row")
	w.sameFiles("p.csv", "straight.csv")
	w.sameFiles("run/model.onnx", "straight/model.onnx")
}

func TestALogThatCannotGrowDoesNotStopAStream(t *testing.T) {
	t.Parallel()
	w := longStream(t)
	if p := w.withSmallDisk().streams("stream stream.batch_size=1 stream.report_every=10", "cannot be logged"); p.Rows != 12_000 || w.savedStep() != 12_000 {
		t.Errorf("got %+v, and a checkpoint of step %d", p, w.savedStep())
	}
	w.validations("run") // Every line that the log has is whole.
}
