package train_test

import (
	"errors"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

func TestRowWeightsAreLikeRepeatingRowsAndRowLossesLikeSingleRows(t *testing.T) {
	inputs := corpusBatch(linearCase)["input"]
	model := must(corpusModel(linearCase).WithHead(t.Context(), orttest.Runtime(t), graph.Head{Outputs: 3}))
	labels := tensor.Vector[int64](0, 1, 2, 0, 1)
	shares := tensor.MustNew(slices.Repeat([]float32{0.5, 0.25, 0.25, 0, 1, 0, 0.25, 0, 0.75}, 2)[:15], 5, 3)
	for name, c := range map[string]struct {
		loss   graph.Loss
		target *tensor.Tensor
	}{
		"labels":      {graph.CrossEntropy(), labels},
		"soft labels": {graph.CrossEntropy(), shares},
		"options":     {graph.Loss{Kind: graph.LossCrossEntropy, ClassWeights: []float32{1, 2, 3}, LabelSmoothing: 0.1, IgnoreLabel: new(int64(2))}, labels},
		"binary":      {graph.BCEWithLogits(), shares},
		"gaps":        {graph.Loss{Kind: graph.LossHuber, Delta: 0.3, IgnoreLabel: new(int64(0))}, shares},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			batch, repeated, watcher := train.Batch{"input": inputs, "target": c.target}, train.Batch{}, &spy{demands: optimizer.Demands{Fisher: optimizer.FisherExact}}
			for name, value := range batch {
				repeated[name] = must(value.Take(0, []int{0, 0, 0, 2, 3, 3, 4}))
			}
			trainer := newTrainer(t, model, train.Config{Loss: c.loss, Optimizer: watcher})
			sums := func(batch train.Batch) *tensor.Tensor {
				must(trainer.Step(t.Context(), batch))
				all := append(watcher.gradient, float32(watcher.step.Loss))
				for i := range all {
					all[i] *= float32(watcher.step.Terms)
				}
				return tensor.Vector(append(all, watcher.fisher...)...)
			}
			weighed := maps.Clone(batch)
			weighed[graph.RowWeights] = tensor.Vector[float32](3, 0, 1, 2, 1)
			wantClose(t, "the gradient, loss and curvature", sums(weighed), sums(repeated), 1e-5)

			losses := must(trainer.Evaluate(t.Context(), weighed)).RowLosses
			for row := range 5 {
				wantNear(t, "a row's loss", float64(losses[row]), must(trainer.Evaluate(t.Context(), rows(batch, row, row+1))).Loss)
			}
		})
	}
}

func TestBadRowWeightsAreRefusedAndZerosTeachNothing(t *testing.T) {
	batch := train.Batch{"x": tensor.MustNew([]float32{1, 2}, 2, 1), "target": tensor.Vector[float32](3, 4)}
	trainer := newTrainer(t, mlp(tensor.Float32, 1), train.Config{Loss: graph.MSE(), Optimizer: optimizer.DefaultAdamW()})
	must(trainer.Step(t.Context(), batch))
	for _, weights := range [][]float32{{1, -1}, {1, float32(math.NaN())}, {1}, {1, 1, 1}} {
		batch[graph.RowWeights] = tensor.Vector(weights...)
		if _, err := trainer.Step(t.Context(), batch); !errors.Is(err, graph.ErrInvalidInput) {
			t.Errorf("%v: %v", weights, err)
		}
	}
	before := must(trainer.Predict(t.Context(), batch))
	batch[graph.RowWeights] = tensor.Vector[float32](0, 0)
	must(trainer.Step(t.Context(), batch))
	wantAllClose(t, must(trainer.Predict(t.Context(), batch)), before, 0)
}
