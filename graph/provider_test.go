package graph_test

import (
	"bytes"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/models"
	"github.com/onnxtrain/onnxtrain/tensor"
)

type accelerator struct{ graph.Runtime }

func (accelerator) Provider() string { return "CUDA" }

func TestGraphsForAcceleratorsAvoidTheCPUsLayout(t *testing.T) {
	model, err := graph.OpenFS(models.Files, "digits_cnn.onnx")
	if err != nil {
		t.Fatal(err)
	}
	program, err := graph.Compile(t.Context(), accelerator{orttest.Runtime(t)}, model, graph.Request{
		Pass:       graph.PassGradient,
		Parameters: []string{"conv1.weight", "conv2.weight"},
		Loss:       graph.CrossEntropy(),
		Example: map[string]*tensor.Tensor{
			"input":      tensor.MustNew(make([]float32, 128), 2, 1, 8, 8),
			graph.Target: tensor.Vector[int64](0, 1),
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	if bytes.Contains(program.ONNX, []byte("com.microsoft.nchwc")) {
		t.Error("the graph holds operators that only the CPU runs")
	}
}
