package network

import (
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func TestBuiltModelRuns(t *testing.T) {
	var b Builder
	product := b.Op("MatMul", b.Input("x", tensor.Float32, tensor.Dynamic, 2), b.Weight("w", []float32{1, 2, 3, 4}, 2, 2))
	sum := b.OpWith("ReduceSum", Attributes{"keepdims": 0}, product, b.Constant(tensor.Vector[int64](-1)))
	b.Output("y", sum, tensor.Dynamic)
	model, err := b.Model()
	if err != nil {
		t.Fatal(err)
	}
	data, err := model.Bytes()
	if err != nil {
		t.Fatal(err)
	}
	inputs := map[string]*tensor.Tensor{"x": tensor.MustNew([]float32{1, 0, 1, 1}, 2, 2)}
	outputs, err := orttest.Runtime(t).Run(t.Context(), data, inputs)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := outputs["y"].Float32s(), []float32{3, 10}; !slices.Equal(got, want) {
		t.Errorf("y = %v, want %v", got, want)
	}
}
