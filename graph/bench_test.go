package graph_test

import (
	"fmt"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func perceptron(widths ...int) *graph.Model {
	s, value := newSketch(18).input("x", dyn, widths[0]), "x"
	for i, width := range widths[1:] {
		s.weight(fmt.Sprint("w", i), width, widths[i]).weight(fmt.Sprint("b", i), width).
			nodes(fmt.Sprintf("z%d = Gemm %s w%[1]d b%[1]d", i, value), attributes{"transB": 1}).nodes(fmt.Sprintf("h%d = Relu z%[1]d", i))
		value = fmt.Sprint("h", i)
	}
	return s.output(fmt.Sprint("z", len(widths)-2)).model()
}

func gradientRequest(m *graph.Model, kind graph.LossKind, rows int) graph.Request {
	example := batch{"x": noise(rows, m.Inputs()[0].Shape[1]), graph.Target: tensor.Vector(make([]int64, rows)...)}
	if kind != graph.LossCrossEntropy {
		example[graph.Target] = filled(1, rows, 2)
	}
	return graph.Request{Pass: graph.PassGradient, Parameters: must(m.Select(nil, nil)), Loss: graph.Loss{Kind: kind}, Example: example}
}

// BenchmarkTinyGradient is almost all the runtime's cost for each node, so it shows how lean a loss is.
func BenchmarkTinyGradient(b *testing.B) {
	rt, m := orttest.Runtime(b), perceptron(8, 32, 2)
	for _, kind := range []graph.LossKind{graph.LossCrossEntropy, graph.LossMSE, graph.LossBCE} {
		for _, rows := range []int{1, 4} {
			b.Run(fmt.Sprintf("%s/rows=%d", kind, rows), func(b *testing.B) {
				request := gradientRequest(m, kind, rows)
				program := must(graph.Compile(b.Context(), rt, m, request))
				session, inputs := must(rt.Load(program.ONNX)), feed(m, program, request.Example)
				defer session.Close()
				binding := must(session.Bind(inputs, must(session.Run(b.Context(), inputs))))
				for b.Loop() {
					must(0, binding.Run(b.Context()))
				}
				b.ReportMetric(float64(len(operatorsOf(must(graph.Parse(program.ONNX))))), "nodes")
			})
		}
	}
}

func BenchmarkOpenAndCompile(b *testing.B) {
	rt, data := orttest.Runtime(b), must(perceptron(784, 512, 512, 10).Bytes())
	b.ReportAllocs()
	for b.Loop() {
		m := must(graph.Parse(data))
		must(graph.Compile(b.Context(), rt, m, gradientRequest(m, graph.LossCrossEntropy, 32)))
	}
}
