package train_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

const (
	linearCase    = "linear-legacy"        // one Gemm of "weight" and "bias", from 5 inputs
	dropoutCase   = "train_dropout-legacy" // a CNN in training mode, with BatchNorm and Dropout
	batchNormCase = "train_bn-legacy"      // the same without Dropout
	embeddingCase = "cbow-legacy"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func corpusFile(name, file string) string {
	return filepath.Join("..", "testdata", "corpus", name, file)
}

func corpusModel(name string) *graph.Model { return must(graph.Open(corpusFile(name, "model.onnx"))) }

func corpusTensors(name, file string) map[string]*tensor.Tensor {
	return must(safetensors.Read(corpusFile(name, file+".safetensors"))).Tensors
}

func corpusBatch(name string) train.Batch { return corpusTensors(name, "batch") }

func newTrainer(t testing.TB, model *graph.Model, config train.Config) *train.Trainer {
	t.Helper()
	if config.Optimizer == nil {
		config.Optimizer = optimizer.SGD{LearningRate: 0.1}
	}
	trainer, err := train.New(orttest.Runtime(t), model, config)
	check(t, err)
	t.Cleanup(func() { check(t, trainer.Close()) })
	return trainer
}

func rows(batch train.Batch, start, end int) train.Batch {
	part := train.Batch{}
	for name, value := range batch {
		part[name] = must(value.Slice(start, end))
	}
	return part
}

// noisy returns batch with fresh noise in its float tensors, the same for the same seed.
func noisy(batch train.Batch, seed int) train.Batch {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	changed := train.Batch{}
	for name, value := range batch {
		changed[name] = value.Clone()
		if value.DType() == tensor.Float32 {
			for i := range changed[name].Float32s() {
				changed[name].Float32s()[i] += float32(random.NormFloat64())
			}
		}
	}
	return changed
}

// state returns all that a trainer would carry over a restart.
func state(t testing.TB, trainer *train.Trainer) []byte {
	t.Helper()
	var saved bytes.Buffer
	check(t, trainer.SaveTo(&saved))
	return saved.Bytes()
}

func wantSameState(t testing.TB, trainer *train.Trainer, want []byte) {
	t.Helper()
	if !bytes.Equal(state(t, trainer), want) {
		t.Error("the trainer's state differs")
	}
}

// wantClose compares as the corpus does: relative to the largest expected value.
func wantClose(t testing.TB, name string, got, want *tensor.Tensor, tolerance float64) {
	t.Helper()
	if got == nil || !slices.Equal(got.Shape(), want.Shape()) {
		t.Fatalf("%s is %v, want %v", name, got, want)
	}
	var largest, worst float64
	for i := range want.Len() {
		largest, worst = max(largest, math.Abs(want.At(i))), max(worst, math.Abs(got.At(i)-want.At(i)))
	}
	if !(worst <= tolerance*(largest+1e-3)) {
		t.Errorf("%s is off by %.3g, where its largest value is %.3g", name, worst, largest)
	}
}

func wantAllClose(t testing.TB, got, want map[string]*tensor.Tensor, tolerance float64) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("got %d tensors, want %d", len(got), len(want))
	}
	for name := range want {
		wantClose(t, name, got[name], want[name], tolerance)
	}
}

func wantNear(t testing.TB, name string, got, want float64) {
	t.Helper()
	wantClose(t, name, tensor.Scalar(got), tensor.Scalar(want), 1e-5)
}

// spy is an optimizer that changes nothing and records its last step.
type spy struct {
	demands    optimizer.Demands
	parameters []optimizer.Parameter
	step       optimizer.Step
	fisher     []float32
	second     []float32
	gradient   []float32
}

func (s *spy) New(parameters []optimizer.Parameter) (optimizer.Optimizer, error) {
	s.parameters = parameters
	return s, nil
}

func (s *spy) Update(step optimizer.Step) error {
	s.step, s.fisher, s.second, s.gradient = step, slices.Concat(step.Fisher...), slices.Concat(step.SecondGradient...), nil
	for _, parameter := range s.parameters {
		s.gradient = append(s.gradient, parameter.Gradient...)
	}
	return nil
}

func (s *spy) Save() optimizer.State      { return optimizer.State{Method: "spy"} }
func (s *spy) Load(optimizer.State) error { return nil }
func (s *spy) Demands() optimizer.Demands { return s.demands }
