package fit_test

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

func TestALearnerTakesOverTheBestEpoch(t *testing.T) {
	t.Parallel()
	dir, runtime, fruits := filepath.Join(t.TempDir(), "run"), orttest.Runtime(t), harvest(100, 1)
	config := fruitConfig(dir)
	config.Epochs = fit.Epochs{Count: 3, ValidationSplit: 0.2, EarlyStopping: fit.EarlyStopping{Patience: 2, MinDelta: 100}}
	result := must(trainFruit(t, fruits, config))(t)
	if result.BestEpoch != 1 {
		t.Fatalf("the best epoch is %d, want the first of several", result.BestEpoch)
	}
	if _, err := fit.Open(runtime, fruitModel(t), fit.Config{Dir: dir}); !errors.Is(err, train.ErrCheckpointMismatch) {
		t.Fatalf("without TakeOver: got %v", err)
	}

	learner := must(fit.Open(runtime, fruitModel(t), fit.Config{Dir: dir, TakeOver: true}))(t)
	defer learner.Close()
	predictor := must(fit.Load(runtime, result.Model, fit.Config{}))(t)
	defer predictor.Close()
	for _, f := range fruits {
		got, want := must(learner.Predict(t.Context(), "", f))(t), must(predictor.Predict(t.Context(), f))(t)[0]
		if got.Label != want.Label || math.Abs(got.Probability-want.Probability) > 1e-6 {
			t.Fatalf("the learner answers %+v, and the run's result %+v", got.Part, want.Part)
		}
	}
	learnAll(t, learner, fruits[:1])
	for _, folder := range []string{dir, dir + ".old-1"} { // Each has a model while the learner is open.
		must(graph.Open(filepath.Join(folder, fit.ModelName)))(t)
	}
	if status := learner.Status(); status.Steps != 1 || status.Examples != 1 {
		t.Errorf("the new run counts %+v", status)
	}
}

func TestALearnerTakesOverATrainersStore(t *testing.T) {
	t.Parallel()
	dir, runtime, model := t.TempDir(), orttest.Runtime(t), fruitModel(t)
	trainer := must(train.New(runtime, model, train.Config{Loss: graph.BCEWithLogits(), Optimizer: vekf.Default()}))(t)
	defer trainer.Close()
	batch := train.Batch{model.Inputs()[0].Name: tensor.MustNew([]float32{1, 2, 0, 1, 0}, 1, 5), graph.Target: tensor.MustNew([]float32{1}, 1, 1)}
	must(trainer.Step(t.Context(), batch))(t)
	store := must(train.OpenStore(dir, 1))(t)
	saved := must(store.Save(trainer))(t)
	check(t, store.Close())

	learner := must(fit.Open(runtime, model, fit.Config{Dir: dir, TakeOver: true, Loss: graph.BCEWithLogits()}))(t)
	name := learner.Task().Output.Name
	got, want := must(learner.PredictTensors(t.Context(), "waits", batch))(t)[name], must(trainer.Predict(t.Context(), batch))(t)[name]
	if !slices.Equal(got.Float32s(), want.Float32s()) {
		t.Errorf("the learner answers %v, and the trainer %v", got.Float32s(), want.Float32s())
	}
	check(t, learner.Close())
	must(train.OpenCheckpoint(saved))(t)
}
