package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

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
