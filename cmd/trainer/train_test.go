package main

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/internal/runlog"
)

func TestTheDefaultRunReachesItsAccuracy(t *testing.T) {
	for name, want := range map[string]float64{"alise": 0.97, "vekf": 0.95} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t)
			w.check(os.CopyFS(w.path("models"), os.DirFS(filepath.Join(repository, "models"))))
			config, err := os.ReadFile(filepath.Join(repository, "config.yaml"))
			w.check(err)
			w.write("config.yaml", string(config))
			trained := w.succeeds("train optimizer.name="+name, "epoch ")
			if got := trained.Validation["accuracy"]; got < want {
				t.Errorf("validation accuracy is %v, want %v", got, want)
			}
			if exported := w.succeeds("eval " + trained.Model + " --data models/digits.csv"); exported.Validation["accuracy"] < want {
				t.Errorf("the exported model scores %v", exported.Validation)
			}
		})
	}
}

func TestARunsResultAndFiles(t *testing.T) {
	w := classifier(t)
	p := w.start("train --json").ends(0, "epoch 3/3")
	var fields map[string]any
	w.check(json.Unmarshal([]byte(p.stdout.String()), &fields))
	for _, name := range []string{"steps", "examples", "seconds", "model", "train", "validation"} {
		if fields[name] == nil {
			t.Errorf("the JSON has no %s: %s", name, &p.stdout)
		}
	}
	summary := p.summary()
	if summary.Steps != 39 || summary.Examples != 612 {
		t.Errorf("got %d steps and %d examples, want 39 and 612: the smaller last batch counts", summary.Steps, summary.Examples)
	}
	if strings.ContainsAny(p.stderr.String(), "\r\x1b") {
		t.Errorf("a log must get plain lines:\n%q", &p.stderr)
	}
	points := w.validations("run")
	if len(points) != 3 || points[2].Metrics["loss"] != summary.Validation["loss"] {
		t.Errorf("metrics.jsonl has %+v, want three epochs that end at %v", points, summary.Validation)
	}
	if page := w.read("run/report.html"); !strings.Contains(page, "Émeu") || !strings.Contains(page, "batch_size: 16") {
		t.Error("the report lacks the labels or the config")
	}
}

// validations reads the validation points of a run's metrics.jsonl.
func (w *workspace) validations(dir string) []runlog.Point {
	w.Helper()
	var points []runlog.Point
	for line := range strings.Lines(w.read(dir + "/metrics.jsonl")) {
		var point runlog.Point
		w.check(json.Unmarshal([]byte(line), &point))
		if point.Phase == "validation" {
			points = append(points, point)
		}
	}
	return points
}

// weightGap returns the largest difference between two exported models' weights.
func (w *workspace) weightGap(a, b string) float64 {
	w.Helper()
	first, err := graph.Open(w.path(a))
	w.check(err)
	second, err := graph.Open(w.path(b))
	w.check(err)
	gap := 0.0
	for _, weight := range first.Weights() {
		x, err := first.Value(weight.Name)
		w.check(err)
		y, err := second.Value(weight.Name)
		w.check(err)
		for i := range x.Len() {
			gap = max(gap, math.Abs(x.At(i)-y.At(i)))
		}
	}
	return gap
}

func TestAccumulationEqualsALargerBatch(t *testing.T) {
	w := classifier(t)
	w.succeeds("train optimizer.name=sgd data.batch_size=48 run.dir=whole")
	w.succeeds("train optimizer.name=sgd data.batch_size=16 optimizer.accumulate=3 run.dir=parts")
	if gap := w.weightGap("whole/model.onnx", "parts/model.onnx"); gap > 1e-6 {
		t.Errorf("the weights differ by %g", gap)
	}
}

func TestSettingsReachTheTrainer(t *testing.T) {
	w := randomized(t)
	w.succeeds("train run.epochs=1")
	for i, setting := range []string{
		"run.seed=2", "data.shuffle=no", "data.standardize=yes", "model.dropout=no", "model.batch_norm=frozen",
		"model.estimator.name=alise", "model.freeze=9.*", "model.lora.rank=2", "loss.label_smoothing=0.2",
		"loss.class_weights=1,2,3", "optimizer.clip_norm=1e-3", "optimizer.schedule.kind=linear",
		"optimizer.groups={match: 9.*, weight_decay: 1}",
	} {
		dir := fmt.Sprint("other", i)
		w.launch([]string{binary, "train", "--set", "run.epochs=1", "--set", "run.dir=" + dir, "--set", setting}).ends(0)
		if w.weightGap("run/model.onnx", dir+"/model.onnx") == 0 {
			t.Errorf("%s changed nothing", setting)
		}
	}
}

func TestAnExportedGradientGraphTrains(t *testing.T) {
	w := classifier(t)
	w.check(os.CopyFS(w.path("joint"), os.DirFS(corpus("mlp-joint", ""))))
	const joint = "train model.path= model.gradient=joint/model.onnx model.weights=joint/weights.safetensors data.batch_size=5"
	if summary := w.succeeds(joint); summary.Validation["loss"] > 0.7 {
		t.Errorf("validation is %v, want a loss well under chance's 1.39", summary.Validation)
	}
}

func TestONNXRuntimeTrainingArtifactsTrain(t *testing.T) {
	w := project(t, orttest.ThirdParty(t, "ort_artifacts", "ort_mlp", "eval_model.onnx"), "output",
		table(40, 784, func(x []float64) any { return positive(x[0]) }))
	w.env = append(w.env, "TRAINER_MODEL_WEIGHTS="+orttest.ThirdParty(t, "ort_artifacts", "ort_mlp", "checkpoint.ckpt"))
	if summary := w.succeeds("train optimizer.learning_rate=0.001"); summary.Train["loss"] > 0.5 {
		t.Errorf("train is %v, want 32 rows learned by heart", summary.Train)
	}
}

func TestEarlyStoppingKeepsTheBestModel(t *testing.T) {
	noise := rand.New(rand.NewPCG(1, 2))
	w := project(t, corpus("mlp-legacy", "model.onnx"), "cross_entropy", table(250, 10, func([]float64) any { return noise.IntN(4) }))
	const train = "train run.epochs=100 run.early_stopping.patience=4"
	summary := w.succeeds(train, "stopping early")
	lowest := math.Inf(1)
	for _, point := range w.validations("run") {
		lowest = min(lowest, point.Metrics["loss"])
	}
	if summary.Epochs != summary.BestEpoch+4 || summary.Validation["loss"] != lowest {
		t.Errorf("got %+v, want the loss %v from 4 epochs before the end", summary, lowest)
	}
	w.succeeds(fmt.Sprintf("train run.dir=short run.epochs=%d", summary.BestEpoch))
	w.sameFiles("run/model.onnx", "short/model.onnx")
	w.succeeds("export --out again.onnx")
	w.sameFiles("again.onnx", "short/model.onnx")
	if again := w.succeeds(train, "stopped early"); again.Steps != summary.Steps || again.BestEpoch != summary.BestEpoch {
		t.Errorf("a second start gave %+v, want %+v", again, summary)
	}
}

func TestDivergenceKeepsTheLastGoodCheckpoint(t *testing.T) {
	// The first rate overflows within a few steps. The second lets the loss grow slowly.
	for _, rate := range []string{"1e12", "1.5"} {
		w := regression(t)
		const train = "train optimizer.name=sgd optimizer.momentum=0 data.standardize=yes run.checkpoint_every=1 "
		w.succeeds(train + "run.epochs=1")
		good := w.read("run/model.onnx")
		w.fails(train+"--allow-changes optimizer.learning_rate="+rate, 1, "diverged", "optimizer.learning_rate", "last good checkpoint")
		if w.read("run/model.onnx") != good {
			t.Error("the diverged run replaced the exported model")
		}
		if rescued := w.succeeds(train + "--allow-changes optimizer.learning_rate=0.2 run.epochs=5"); rescued.Validation["mae"] > 1 {
			t.Errorf("after a rate of %s, going on from the checkpoint gives %v", rate, rescued.Validation)
		}
	}
}

func TestDataSortedByLabelIsPointedOut(t *testing.T) {
	row := 0
	w := project(t, corpus("mlp-legacy", "model.onnx"), "cross_entropy", table(200, 10, func([]float64) any {
		row++
		return (row - 1) / 50
	}))
	w.succeeds("train data.shuffle=no run.epochs=1", "sorted by label")
}

func TestARunThatEndsFarWorseIsPointedOut(t *testing.T) {
	// At this rate the error grows by a little at each step, and stays short of an explosion.
	regression(t).succeeds("train optimizer.name=sgd optimizer.momentum=0 data.standardize=yes data.batch_size=200 "+
		"optimizer.learning_rate=1.1 run.epochs=12", "warning: the training loss rose", "optimizer.learning_rate")
}
