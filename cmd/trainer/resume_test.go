package main

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/job"
	"github.com/onnxtrain/onnxtrain/internal/checkpoint"
	"github.com/onnxtrain/onnxtrain/internal/runlog"
)

func TestResumingIsBitIdentical(t *testing.T) {
	const schedule = " optimizer.schedule.kind=cosine optimizer.schedule.warmup_steps=2 optimizer.clip_norm=5 "
	for _, settings := range []string{
		"optimizer.name=alise model.estimator.name=alise",
		"optimizer.name=alise optimizer.alise.second_batch=yes optimizer.accumulate=2 run.epochs=5",
		"optimizer.name=adamw optimizer.weight_decay=0.1 data.standardize=yes",
		"optimizer.name=sgd run.early_stopping.patience=9",
		"optimizer.name=vekf",
		"optimizer.name=vekf optimizer.vekf.fisher=sampled",
		"optimizer.name=full_ekf model.train=9.*",
		"optimizer.name=multiscale",
	} {
		t.Run(settings, func(t *testing.T) {
			w := randomized(t)
			train := "train" + schedule + settings
			straight := w.succeeds(train + " run.dir=straight")
			w.succeeds(train + " run.max_steps=2")
			w.succeeds(train+" run.max_steps=10", "continuing from")
			w.sameAsStraight(w.succeeds(train, "at step 10"), straight)
		})
	}
}

// sameAsStraight compares the folders "run" and "straight": the exports, every tensor of the last
// checkpoints, and the results.
func (w *workspace) sameAsStraight(got, want job.Summary) {
	w.Helper()
	w.sameFiles("run/model.onnx", "straight/model.onnx")
	first, second := w.latest("run"), w.latest("straight")
	for name, value := range second.Tensors {
		if other := first.Tensors[name]; other == nil || string(other.Bytes()) != string(value.Bytes()) {
			w.Errorf("the checkpoints differ in %s", name)
		}
	}
	got.Seconds, got.CommunicationSeconds, got.Model, got.Report = want.Seconds, want.CommunicationSeconds, want.Model, want.Report
	if !reflect.DeepEqual(got, want) {
		w.Errorf("the result is %+v, want %+v", got, want)
	}
}

func (w *workspace) latest(dir string) checkpoint.File {
	w.Helper()
	file, path, damaged, err := checkpoint.Latest(w.path(dir + "/checkpoints"))
	if err != nil || path == "" || len(damaged) > 0 {
		w.Fatalf("the newest checkpoint is %q, with %v and %v", path, damaged, err)
	}
	return file
}

func TestAFinishedRunIsLeftAloneOrExtended(t *testing.T) {
	w := randomized(t)
	first := w.succeeds("train")
	w.check(os.Rename(w.path("run/model.onnx"), w.path("first.onnx")))
	if again := w.succeeds("train", "nothing left to do", "run.epochs"); !reflect.DeepEqual(again.Validation, first.Validation) || again.Steps != first.Steps {
		t.Errorf("a second start gave %+v, want %+v", again, first)
	}
	w.sameFiles("run/model.onnx", "first.onnx")
	w.sameAsStraight(w.succeeds("train run.epochs=5"), w.succeeds("train run.epochs=5 run.dir=straight"))
}

func TestAConfigThatDoesNotFitIsNamed(t *testing.T) {
	w := classifier(t)
	w.succeeds("train run.epochs=1")
	w.fails("train optimizer.name=sgd data.batch_size=8", 2, "optimizer.name was alise and is now sgd", "data.batch_size was 16", "--fresh")
	w.fails("train optimizer.name=sgd --allow-changes", 2, "does not fit", "--fresh")

	w.write("other.onnx", w.read("run/model.onnx"))
	w.fails("train model.path=other.onnx", 2, "another model")

	data := w.read("data.csv")
	w.write("moved.csv", data)
	w.succeeds("train data.train=moved.csv run.max_steps=20")
	w.write("data.csv", data+strings.SplitAfter(data, "\n")[1])
	w.fails("train", 2, "data.train had 204 rows", "now has 205 rows")
	if summary := w.succeeds("train --allow-changes"); summary.Steps != 20+2*13 {
		t.Errorf("got %d steps, want the second epoch to start over on the new data", summary.Steps)
	}
}

func TestFreshMovesOnlyTheOldRunAside(t *testing.T) {
	w := classifier(t)
	w.succeeds("train run.epochs=1")
	w.write("run/notes.txt", "mine")
	old := w.read("run/model.onnx")
	if summary := w.succeeds("train run.epochs=1 optimizer.name=sgd --fresh", "run.old-1"); summary.Steps != 13 {
		t.Errorf("got %d steps, want 13", summary.Steps)
	}
	if w.read("run.old-1/model.onnx") != old || w.read("run/model.onnx") == old || w.read("run/notes.txt") != "mine" {
		t.Error("the files are not where they belong")
	}
	w.succeeds("train run.epochs=2 run.dir=run.old-1", "at step 13")
}

func TestADamagedCheckpointFallsBackLoudly(t *testing.T) {
	w := randomized(t)
	const train = "train run.checkpoint_every=4"
	straight := w.succeeds(train + " run.dir=straight")
	w.succeeds(train + " run.max_steps=11")
	damage := func(pattern string) {
		for _, path := range w.glob(pattern) {
			w.check(os.Truncate(path, 1000))
		}
	}
	damage("run/checkpoints/*step-11.ckpt")
	w.sameAsStraight(w.succeeds(train, "warning: ", "step-11.ckpt", "at step 8"), straight)
	if got, want := fmt.Sprint(steps(w.validations("run"))), "[5 10 15]"; got != want {
		t.Errorf("metrics.jsonl validates at steps %s, want %s", got, want)
	}
	damage("run/checkpoints/*.ckpt")
	w.fails(train, 2, "damaged", "--fresh")
}

func steps(points []runlog.Point) []int64 {
	var steps []int64
	for _, point := range points {
		steps = append(steps, point.Step)
	}
	return steps
}
