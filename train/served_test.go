package train_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// logistic has one score, which is its weight times its input.
func logistic(weight float32) *graph.Model {
	w := &onnxpb.TensorProto{Name: new("w"), DataType: new(int32(tensor.Float32)), Dims: []int64{1, 1}, FloatData: []float32{weight}}
	return modelOf(tensor.Float32, 1, 1, []*onnxpb.TensorProto{w}, node("MatMul", "y", "x", "w"))
}

func TestALateStepGivesTheServedGradient(t *testing.T) {
	row := train.Batch{"x": tensor.MustNew([]float32{2}, 1, 1), graph.Target: tensor.MustNew([]float32{1}, 1, 1)}
	for _, loss := range []graph.Loss{graph.MSE(), graph.L1(), graph.BCEWithLogits()} {
		var then, now spy
		served := must(newTrainer(t, logistic(-0.5), train.Config{Loss: loss, Optimizer: &then}).Step(t.Context(), row))
		must(newTrainer(t, logistic(0.75), train.Config{Loss: loss, Optimizer: &now}).
			StepLate(t.Context(), row, train.Served{Age: 7, Loss: served.Loss, Values: served.Scores.Float32s()}))
		wantNear(t, string(loss.Kind), (1+now.step.ServedExcess)*float64(now.gradient[0]), float64(then.gradient[0]))
		wantNear(t, "age", now.step.LabelAge, 7)
	}
}

func TestAGroupAgreesOnLateLabels(t *testing.T) {
	pair := newPair(t, linearCase, train.Config{Loss: graph.MSE(), Optimizer: vekf.Default()})
	for step := range 30 {
		var errs [2]error
		var group sync.WaitGroup
		for rank, trainer := range pair {
			batch := rows(noisy(corpusBatch(linearCase), step), rank, rank+1)
			served := train.Served{Age: int64(24 * rank), Values: make([]float32, batch[graph.Target].Len())}
			group.Go(func() { _, errs[rank] = trainer.StepLate(t.Context(), batch, served) })
		}
		group.Wait()
		check(t, errors.Join(errs[:]...))
	}
	wantSameState(t, pair[1], state(t, pair[0]))
	if ceiling := pair[0].Report()["ceiling"]; !(ceiling > 0) {
		t.Errorf("the ceiling is %v, so the filter has not heard of the late labels", ceiling)
	}
}
