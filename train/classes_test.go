package train_test

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// twoClasses takes five numbers.
func twoClasses(t *testing.T) *graph.Model {
	return must(must(graph.Open("../cmd/trainer/testdata/version1/model.onnx")).WithHead(t.Context(), orttest.Runtime(t), graph.Head{Outputs: 2}))
}

// corners gives rows that lie near the axis of their class.
func corners(model *graph.Model, classes, rows int, seed uint64) train.Batch {
	random, values, labels := rand.New(rand.NewPCG(seed, 0)), make([]float32, 5*rows), make([]int64, rows)
	for i := range values {
		values[i] = float32(random.NormFloat64()) / 4
	}
	for i := range labels {
		labels[i] = int64(random.IntN(classes))
		values[5*i+int(labels[i])] += 2
	}
	return train.Batch{model.Inputs()[0].Name: tensor.MustNew(values, rows, 5), graph.Target: tensor.Vector(labels...)}
}

func TestAddedClassesKeepWhatWasLearned(t *testing.T) {
	t.Parallel()
	model, methods := twoClasses(t), everyOptimizer()
	methods["groups"] = optimizer.Grouped(optimizer.DefaultAdamW(),
		optimizer.Group{Match: func(name string) bool { return name == "head.weight" }, Method: vekf.Default()})
	for name, method := range methods {
		t.Run(name, func(t *testing.T) {
			config := train.Config{Loss: graph.CrossEntropy(), Optimizer: method, Train: []string{"head.*"}, Replay: 8}
			config.Loss.ClassWeights = []float32{1, 2}
			trainer := newTrainer(t, model, config)
			for step := range 10 {
				must(trainer.Step(t.Context(), corners(model, 2, 4, uint64(step))))
			}
			narrow, before, head := state(t, trainer), savedTensors(t, trainer), trainer.Weights()["head.weight"].Shape()
			check(t, trainer.AddClasses("c"))
			wide, after := state(t, trainer), savedTensors(t, trainer)
			for key, old := range before {
				switch got := after[key]; {
				case got.Len() == old.Len():
					wantClose(t, key, got, old, 0)
				case strings.HasSuffix(key, "/head.weight") && old.Len() == head[0]*2:
					kept := must(must(got.Reshape(head[0], 3)).Take(1, []int{0, 1}))
					wantClose(t, key, must(kept.Reshape(old.Shape()...)), old, 0)
				}
			}
			check(t, trainer.Advance(1e-9)) // A filter rebuilds the weights from its state.
			wantClose(t, "the weight", trainer.Weights()["head.weight"], after["weight/head.weight"], 1e-5)

			other := newTrainer(t, model, config)
			for _, saved := range [][]byte{wide, narrow} { // The second is widened again.
				check(t, other.Load(must(train.ReadCheckpoint(bytes.NewReader(saved)))))
				wantSameState(t, other, wide)
			}
			test := corners(model, 3, 100, 99)
			first := must(trainer.Evaluate(t.Context(), test)).Loss
			for step := range 30 {
				must(trainer.Step(t.Context(), corners(model, 3, 4, uint64(step))))
			}
			if last := must(trainer.Evaluate(t.Context(), test)).Loss; !(last < first) || must(trainer.Model()).Outputs()[0].Shape[1] != 3 {
				t.Errorf("the loss on three classes went from %v to %v", first, last)
			}
		})
	}
}

func TestAFrozenLastLayerGainsNoClass(t *testing.T) {
	t.Parallel()
	trainer := newTrainer(t, twoClasses(t), train.Config{Loss: graph.CrossEntropy(), Optimizer: optimizer.DefaultSGD(), Train: []string{"head.bias"}})
	if err := trainer.AddClasses("c"); err == nil || !strings.Contains(err.Error(), "frozen") || trainer.AddedClasses() != nil {
		t.Errorf("got %v", err)
	}
}
