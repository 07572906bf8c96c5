package graph_test

import (
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
)

// ONNX Runtime would make the zeros the pool's own padding, which a maximum ignores.
func TestZerosBeforeAMaxPoolCountInProgramsAndExports(t *testing.T) {
	m := newSketch(17).input("x", dyn, 1, 1, 1).ints("pads", 0, 0, 1, 1, 0, 0, 1, 1).stored("w", filled(2, 1, 1, 1, 1)).
		nodes("padded = Pad x pads; pooled = MaxPool padded", attributes{"kernel_shape": []int64{3, 3}, "pads": []int64{0, 0, 0, 0}}).
		nodes("y = Conv pooled w").output("y").model()
	b := batch{"x": filled(-5, 1, 1, 1, 1)}
	export := must(m.ForInference(nil))
	near(t, "the export", orttest.RunStock(t, must(export.Bytes()), b)["y"].Float32s(), []float32{0})
	for _, model := range []*graph.Model{m, export} {
		program := compile(t, model, graph.Request{Example: b})
		near(t, "the program", orttest.RunStock(t, program.ONNX, feed(model, program, b))[program.Outputs[0].Value].Float32s(), []float32{0})
	}
}
