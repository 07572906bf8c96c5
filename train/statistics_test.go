package train_test

import (
	"path/filepath"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// normTwiceFile names a file of PyTorch's norm(linear(norm(x))), with one fresh BatchNorm1d(2, momentum=None).
func normTwiceFile(name string) string { return filepath.Join("testdata", "norm-twice", name) }

func normTwiceBatch(x ...float32) train.Batch {
	return train.Batch{"x": tensor.MustNew(x, len(x)/2, 2), graph.Target: tensor.MustNew(make([]float32, len(x)), len(x)/2, 2)}
}

func TestStatisticsFollowPyTorchWithoutMomentumAndInALayerUsedTwice(t *testing.T) {
	config := train.Config{Loss: graph.MSE(), Optimizer: &spy{}, BatchNorm: graph.BatchNormTraining}
	trainer := newTrainer(t, must(graph.Open(normTwiceFile("model.onnx"))), config)
	must(trainer.Step(t.Context(), normTwiceBatch(1, 2, 3, -1, 8, 0)))
	must(trainer.Step(t.Context(), normTwiceBatch(0, 5, -2, 1, 1, 9)))
	pyTorch := tensor.MustNew([]float32{-0.8190456, -0.22783664}, 1, 2)
	wantClose(t, "the prediction", must(trainer.Predict(t.Context(), normTwiceBatch(1, -2)))["y"], pyTorch, 1e-5)
	exported := newTrainer(t, must(trainer.Model()), train.Config{Loss: graph.MSE()})
	wantClose(t, "the export's prediction", must(exported.Predict(t.Context(), normTwiceBatch(1, -2)))["y"], pyTorch, 1e-5)
}

// The first release gave each application of such a layer statistics of its own.
func TestACheckpointWithStatisticsForEachApplicationContinues(t *testing.T) {
	config, batch := train.Config{Loss: graph.MSE(), BatchNorm: graph.BatchNormTraining}, normTwiceBatch(1, 2, 3, -1, 8, 0)
	config.Optimizer = optimizer.SGD{LearningRate: 0.1, Momentum: 0.9}
	trainer := newTrainer(t, must(graph.Open(normTwiceFile("model.onnx"))), config)
	check(t, trainer.Restore(normTwiceFile("version1.ckpt")))
	exported := newTrainer(t, must(graph.Open(normTwiceFile("version1.onnx"))), config)
	wantAllClose(t, must(trainer.Predict(t.Context(), batch)), must(exported.Predict(t.Context(), batch)), 1e-6)
	wantNear(t, "the next loss", must(trainer.Step(t.Context(), batch)).Loss, must(exported.Step(t.Context(), batch)).Loss)
}
