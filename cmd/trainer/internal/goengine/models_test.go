package goengine

import (
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func agree(t *testing.T, got, want *tensor.Tensor) {
	t.Helper()
	if got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) {
		t.Fatalf("got %v, want %v", got, want)
	}
	for i := range want.Len() {
		if !(math.Abs(got.At(i)-want.At(i)) <= 2e-5*max(1, math.Abs(want.At(i)))) {
			t.Fatalf("element %d is %v, want %v", i, got.At(i), want.At(i))
		}
	}
}

func TestCorpusMatchesPyTorchOrIsRefused(t *testing.T) {
	dense := []string{"linear", "mlp", "cbow"}
	folders, err := filepath.Glob("../../../../testdata/corpus/*-[dl]*")
	if err != nil || len(folders) == 0 {
		t.Fatal("the corpus is missing", err)
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			model, err := graph.Open(filepath.Join(folder, "model.onnx"))
			check(t, err)
			engine, err := Load(model)
			if name, _, _ := strings.Cut(filepath.Base(folder), "-"); errors.Is(err, ErrUnsupported) && !slices.Contains(dense, name) {
				return
			}
			check(t, err)
			batch, err := safetensors.Read(filepath.Join(folder, "batch.safetensors"))
			check(t, err)
			expected, err := safetensors.Read(filepath.Join(folder, "expected.safetensors"))
			check(t, err)
			delete(batch.Tensors, graph.Target)
			got, err := engine.Predict(t.Context(), batch.Tensors)
			check(t, err)
			agree(t, got[model.Outputs()[0].Name], expected.Tensors["output"])
		})
	}
}

func TestOtherExportersMatchONNXRuntimeOrAreRefused(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(orttest.ThirdParty(t, "models"), "*.onnx"))
	check(t, err)
	ran := 0
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			model, err := graph.Open(path)
			if errors.Is(err, graph.ErrInvalidModel) || strings.HasSuffix(path, "dropout.onnx") {
				return // ONNX Runtime applies that one's dropout, and a prediction must not
			}
			check(t, err)
			engine, err := Load(model)
			var got map[string]*tensor.Tensor
			inputs := map[string]*tensor.Tensor{}
			if err == nil {
				for _, spec := range model.Inputs() {
					inputs[spec.Name] = fitting(t, spec)
				}
				got, err = engine.Predict(t.Context(), inputs)
			}
			if errors.Is(err, ErrUnsupported) {
				return
			}
			check(t, err)
			data, err := model.Bytes()
			check(t, err)
			want, err := orttest.Runtime(t).Run(t.Context(), data, inputs)
			check(t, err)
			for name := range want {
				agree(t, got[name], want[name])
			}
			ran++
		})
	}
	if ran < 5 {
		t.Errorf("only %d models ran", ran)
	}
}

func fitting(t *testing.T, spec tensor.Spec) *tensor.Tensor {
	shape := slices.Clone(spec.Shape)
	for axis, dim := range shape {
		if dim == tensor.Dynamic {
			shape[axis] = 3
		}
	}
	v := fromTensor(noise(shape...))
	if v.dtype = spec.DType; !v.dtype.IsFloat() {
		v = v.mapped(func(x float64) float64 { return math.Trunc(math.Abs(x)) })
	}
	input, err := v.tensor()
	check(t, err)
	return input
}

// onnx-go shares no code with the writer of an export, nor with ONNX Runtime.
func TestOnnxGoReadsAnExport(t *testing.T) {
	model, err := graph.Open("../../../../testdata/corpus/mlp-dynamo/model.onnx")
	check(t, err)
	batch, err := safetensors.Read("../../../../testdata/corpus/mlp-dynamo/batch.safetensors")
	check(t, err)
	trainer, err := train.New(orttest.Runtime(t), model, train.Config{
		Loss: graph.CrossEntropy(), Optimizer: optimizer.DefaultAdamW(),
		Standardize: train.Standardize{Inputs: []string{model.Inputs()[0].Name}},
	})
	check(t, err)
	defer trainer.Close()
	for range 5 {
		_, err = trainer.Step(t.Context(), batch.Tensors)
		check(t, err)
	}
	path := filepath.Join(t.TempDir(), "trained.onnx")
	check(t, trainer.Export(path))

	file, err := os.ReadFile(path)
	check(t, err)
	weights, producers, err := decode(file)
	check(t, err)
	for name, want := range trainer.Weights() {
		got, err := weights[name].tensor()
		if err != nil || !slices.Equal(got.Bytes(), want.Bytes()) {
			t.Errorf("onnx-go reads other values for %q (%v)", name, err)
		}
	}
	// Untrimmed, onnx-go also makes up a tensor for every value whose type is declared.
	maps.DeleteFunc(weights, func(name string, _ value) bool { return producers[name] != nil })
	delete(batch.Tensors, graph.Target)
	want, err := trainer.Predict(t.Context(), batch.Tensors)
	check(t, err)
	engine := &Engine{inputs: model.Inputs(), outputs: model.Outputs(), opset: 20, weights: weights, producers: producers}
	got, err := engine.Predict(t.Context(), batch.Tensors)
	check(t, err)
	for name := range want {
		agree(t, got[name], want[name])
	}
}

func TestFixedBatchIsRunInChunks(t *testing.T) {
	model, err := graph.Open("../../../../models/digits_mlp.onnx")
	check(t, err)
	engine, err := Load(model)
	check(t, err)
	inputs := map[string]*tensor.Tensor{model.Inputs()[0].Name: noise(7, 64)}
	want, err := engine.Predict(t.Context(), inputs)
	check(t, err)
	engine.inputs[0].Shape = []int{3, 64}
	got, err := engine.Predict(t.Context(), inputs)
	check(t, err)
	agree(t, got["logits"], want["logits"])

	for _, wrong := range []map[string]*tensor.Tensor{nil, {"input": noise(3, 63)}, {"input": noise(3, 64), "extra": noise(1)}} {
		if _, err := engine.Predict(t.Context(), wrong); !errors.Is(err, graph.ErrInvalidInput) {
			t.Errorf("%v: got %v", wrong, err)
		}
	}
}
