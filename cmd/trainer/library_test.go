package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	rows "github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

func (w *workspace) open(path string) *graph.Model {
	w.Helper()
	model, err := graph.Open(path)
	w.check(err)
	return model
}

func (w *workspace) source(name string) data.Source { return rows.File(w.path(name), rows.Options{}) }

func TestTheLibraryAndTheCommandContinueEachOthersEpochs(t *testing.T) {
	t.Parallel()
	w := classifier(t)
	const train = "train optimizer.name=adamw data.standardize=yes "
	w.succeeds(train + "run.dir=straight")
	inGo := func(config fit.Config) {
		_, err := fit.Train(t.Context(), orttest.Runtime(t), w.open(corpus("mlp-legacy", "model.onnx")), w.source("data.csv"), config)
		w.check(err)
	}

	w.succeeds(train + "run.max_steps=5")
	inGo(fit.Config{Dir: w.path("run"), MaxSteps: 20})
	w.succeeds(train, "at step 20")
	w.sameFiles("run/model.onnx", "straight/model.onnx")

	adam := optimizer.DefaultAdamW()
	adam.LearningRate, adam.WeightDecay = 0.01, 0
	inGo(fit.Config{
		Dir: w.path("go"), Optimizer: adam, Standardize: true, BatchSize: 16, MaxSteps: 5,
		Data: data.Options{Target: []string{"y"}}, Epochs: fit.Epochs{ValidationSplit: 0.2},
	})
	w.succeeds("eval run.dir=go", "at step 5")
	w.fails(train+"run.dir=go data.batch_size=8", 2, "data.batch_size was 16 and is now 8")
	w.succeeds(train+"run.dir=go", "at step 5")
	w.sameFiles("go/model.onnx", "straight/model.onnx")
}

func TestTheLibraryAndTheCommandContinueEachOthersStreams(t *testing.T) {
	t.Parallel()
	w := regression(t)
	w.streams(untuned + "run.dir=straight")
	inGo := func(config fit.Config) {
		learner, err := fit.Open(orttest.Runtime(t), w.open(corpus("linear-legacy", "model.onnx")), config)
		w.check(err)
		w.check(learner.Follow(t.Context(), w.source("data.csv"), nil))
		w.check(learner.Close())
	}
	inGo(fit.Config{
		Dir: w.path("run"), Loss: graph.MSE(), Optimizer: vekf.Default(), Standardize: true, MaxSteps: 50,
		Data: data.Options{Target: []string{"y"}},
	})
	w.streams(untuned+"run.max_steps=100", "after row 50")
	inGo(fit.Config{Dir: w.path("run")})
	w.sameFiles("run/model.onnx", "straight/model.onnx")
}

func TestAProgramAnswersAsTheCommandDoes(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.check(os.CopyFS(w.dir, os.DirFS("testdata/version1")))
	table, answers := w.rows(w.read("data.csv")), w.rows(w.prints("predict --data data.csv"))
	for model, config := range map[string]fit.Config{"trained/model.onnx": {}, "model.onnx": {Dir: w.path("trained")}} {
		predictor, err := fit.Load(orttest.Runtime(t), w.open(w.path(model)), config)
		w.check(err)
		defer predictor.Close()
		for i, row := range table[1:] {
			got, err := predictor.Predict(t.Context(), data.Record{"size": w.number(row[0]), "weight": w.number(row[1]), "colour": row[2]})
			w.check(err)
			if want := answers[i+1]; got[0].Label != want[0] || !near(got[0].Probability, w.number(want[1]), 2e-6) {
				t.Errorf("%s, row %d: got %+v, want %v", model, i+1, got[0].Part, want)
			}
		}
	}
}

func near(a, b, tolerance float64) bool { return a-b <= tolerance && b-a <= tolerance }

func TestEncodeShowsWhatTheModelIsFedWithOrWithoutARun(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.check(os.CopyFS(w.dir, os.DirFS("testdata/version1")))
	w.write("new.csv", "colour,weight,size\nyellow,120,0.1\n")
	const want = `{"input":[0.1,120,0,0,1]}` + "\n"
	for _, source := range []string{"config.yaml", "trained/model.onnx", "run.dir=none"} {
		if got := w.prints("encode --data new.csv " + source); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
	var object struct{ Rows []json.RawMessage }
	w.check(json.Unmarshal([]byte(w.prints("encode --data new.csv --json")), &object))
	if got := fmt.Sprintf("%s", object.Rows); got != "["+strings.TrimSpace(want)+"]" || len(w.glob("none")) > 0 {
		t.Errorf("got %s, or a run folder was made", got)
	}
}
