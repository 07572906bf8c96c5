//go:build unix

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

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

func TestAReaderThatLeavesLosesNoLearning(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"train", "stream stream.predictions=-"} {
		w := classifier(t)
		reader, writer, err := os.Pipe()
		w.check(err)
		w.check(reader.Close())
		command := exec.Command(binary, arguments(line)...)
		command.Dir, command.Env, command.Stdout, command.Stderr = w.dir, append(os.Environ(), w.env...), writer, writer
		_ = command.Run() // It may fail, since its output goes nowhere.
		if w.check(writer.Close()); w.savedStep() == 0 || len(w.glob("run/model.onnx")) == 0 {
			t.Errorf("%s saved nothing, and ended with %v", line, command.ProcessState)
		}
	}
}

func TestTheReportNamesNoFolder(t *testing.T) {
	t.Parallel()
	w := classifier(t)
	w.succeeds("train " + w.path("config.yaml"))
	if page := w.read("run/report.html"); strings.Contains(page, w.dir) || strings.Contains(page, repository) || !strings.Contains(page, "data.csv") {
		t.Errorf("the report's config is\n%s", page[strings.Index(page, "<pre>"):])
	}
}
