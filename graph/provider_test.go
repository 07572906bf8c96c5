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

type versioned struct {
	graph.Runtime
	version string
}

func (v versioned) Version() string { return v.version }

func TestAnOldRuntimeIsWarnedOfOnlyForItsFaults(t *testing.T) {
	for _, c := range []struct {
		version, operator string
		attributes        attributes
		warnings          int
	}{{"1.24.2", "LRN", attributes{"size": 3}, 1}, {"1.24.2", "Relu", nil, 0}, {"1.31.1", "LRN", attributes{"size": 3}, 0}} {
		model := newSketch(17).input("x", dyn, 4, 2, 2).nodes("y = "+c.operator+" x", c.attributes).output("y").model()
		program := must(graph.Compile(t.Context(), versioned{orttest.Runtime(t), c.version}, model, graph.Request{
			Example: batch{"x": must(tensor.Zeros(tensor.Float32, 2, 4, 2, 2))},
		}))
		if len(program.Warnings) != c.warnings {
			t.Errorf("%s on %s: got %q", c.operator, c.version, program.Warnings)
		}
	}
}
