package train_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

func TestBadConfigsFailInNew(t *testing.T) {
	sgd := optimizer.DefaultSGD()
	for want, config := range map[string]train.Config{
		"LearningRate":    {Optimizer: optimizer.SGD{LearningRate: -1}},
		"clipping":        {Optimizer: sgd, ClipNorm: math.NaN()},
		"only regression": {Optimizer: sgd, Loss: graph.CrossEntropy(), Standardize: train.Standardize{Target: true}},
		"warm-up":         {Optimizer: sgd, Loss: graph.MSE(), Standardize: train.Standardize{Target: true}},
		`"pixels"`:        {Optimizer: sgd, Standardize: train.Standardize{Inputs: []string{"pixels"}}},
		"Fisher":          {Optimizer: vekf.DefaultFull(), Loss: graph.ModelLoss("output")},
		"data-parallel":   {Optimizer: sgd, Replay: 1, Reducer: newGroup(1)[0]},
	} {
		_, err := train.New(nil, corpusModel(linearCase), config)
		if !errors.Is(err, train.ErrInvalidConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAModelWithNothingToTrainStillPredicts(t *testing.T) {
	trainer := newTrainer(t, modelOf(tensor.Float32, 2, 2, nil, node("Neg", "y", "x")), train.Config{Loss: graph.MSE()})
	batch := train.Batch{"x": tensor.MustNew([]float32{1, 2}, 1, 2), "target": tensor.MustNew([]float32{-1, 0}, 1, 2)}
	wantClose(t, "y", must(trainer.Predict(t.Context(), batch))["y"], tensor.MustNew([]float32{-1, -2}, 1, 2), 0)
	wantNear(t, "loss", must(trainer.Evaluate(t.Context(), batch)).Loss, 2)
	must(trainer.Model())
	if _, err := trainer.Step(t.Context(), batch); err == nil || !strings.Contains(err.Error(), "nothing to train") {
		t.Errorf("a step: %v", err)
	}
}

func TestAHugeReservoirIsRefusedByTheFirstBatch(t *testing.T) {
	trainer := newTrainer(t, corpusModel(linearCase), train.Config{Loss: graph.MSE(), Replay: math.MaxInt})
	if _, err := trainer.Step(t.Context(), corpusBatch(linearCase)); !errors.Is(err, train.ErrInvalidConfig) || !strings.Contains(err.Error(), "Replay") {
		t.Errorf("got %v", err)
	}
}

func TestTheScheduleCanBeSetLater(t *testing.T) {
	trainer := newTrainer(t, corpusModel(linearCase), train.Config{Loss: graph.MSE()})
	start := trainer.Weights()
	trainer.SetSchedule(func(int64) float64 { return 0 })
	must(trainer.Step(t.Context(), corpusBatch(linearCase)))
	wantAllClose(t, trainer.Weights(), start, 0)
}
