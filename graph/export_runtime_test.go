package graph_test

import (
	"fmt"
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

// Before opset 22 the runtime infers a last row or column of windows that the pool drops.
func TestPoolsThatDropAWindowRunInProgramsAndExports(t *testing.T) {
	geometries := []attributes{
		{"kernel_shape": []int64{3, 3}, "strides": []int64{3, 2}, "pads": []int64{1, 1, 1, 1}},
		{"kernel_shape": []int64{2, 2}, "strides": []int64{3, 2}, "pads": []int64{1, 0, 1, 1}},
		{"kernel_shape": []int64{1, 2}, "strides": []int64{3, 2}, "auto_pad": "VALID"},
	}
	for _, opset := range []int{10, 20} {
		for _, pool := range []string{"MaxPool", "AveragePool", "AveragePool with pads"} {
			for i, geometry := range geometries {
				t.Run(fmt.Sprint(pool, "/", opset, "/", i), func(t *testing.T) {
					settings, op := attributes{"ceil_mode": 1}, pool
					if pool == "AveragePool with pads" {
						settings["count_include_pad"], op = 1, "AveragePool"
					}
					b := batch{"x": noise(1, 1, 5, 6)}
					pooled := func(opset int) *sketch {
						return newSketch(opset).input("x", 1, 1, 5, 6).nodes("pooled = "+op+" x", geometry, settings)
					}
					want := orttest.RunStock(t, pooled(22).output("pooled").bytes(), b)["pooled"]
					m := pooled(opset).stored("zeros", filled(0, want.Shape()...)).nodes("y = Add pooled zeros").output("y").model()
					near(t, "the program", predict(t, m, b)["y"], want.Float32s())
					near(t, "the export", orttest.RunStock(t, must(must(m.ForInference(nil)).Bytes()), b)["y"].Float32s(), want.Float32s())
				})
			}
		}
	}
}
