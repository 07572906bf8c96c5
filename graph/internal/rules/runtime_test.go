package rules_test

import (
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The tests here guard against faults in ONNX Runtime's kernels.

// TestRepeatedIndicesOnTwoThreads would lose updates now and then with ScatterND, both in the
// model's own node and in the gradient of the lookup.
func TestRepeatedIndicesOnTwoThreads(t *testing.T) {
	const lookups, width = 20000, 16
	table := gradcheck.Fed("table", tensor.MustNew(make([]float32, 2*width), 2, width))
	indices := ir.Const(tensor.MustNew(make([]int64, lookups), lookups, 1))
	summed := op("ScatterND", table, indices, op("GatherND", table, indices).Plus(1)).With("reduction", "add")
	g := gradcheck.DeriveSum(t, summed, table).Graph
	model, _, err := ir.Encode(g, 0)
	if err != nil {
		t.Fatal(err)
	}
	if slices.ContainsFunc(g.Nodes(), func(node *ir.Node) bool { return node.Op == "ScatterND" }) {
		t.Error("the graph still holds a ScatterND")
	}
	runtime, err := onnxrt.Open(onnxrt.Config{Library: orttest.Runtime(t).Library(), Threads: 2})
	if err != nil {
		t.Fatal(err)
	}
	defer runtime.Close()
	session, err := runtime.Load(model)
	if err != nil {
		t.Fatal(err)
	}
	for range 20 {
		got, err := session.Run(t.Context(), map[string]*tensor.Tensor{"table": table.Example, "cotangent0": tensor.Scalar[float32](1)})
		if err != nil {
			t.Fatal(err)
		}
		if sum, gradient := got["out0"].At(0), got["gradient/table"].At(0); sum != lookups*width || gradient != lookups+1 {
			t.Fatalf("the sum is %v and the gradient %v, want %d and %d", sum, gradient, lookups*width, lookups+1)
		}
	}
}

// TestEmptySelection routes no row to a layer. Its gradients must be written all the same.
func TestEmptySelection(t *testing.T) {
	ones := func(shape ...int) *tensor.Tensor {
		values, err := tensor.Zeros(tensor.Float32, shape...)
		if err != nil {
			t.Fatal(err)
		}
		for i := range values.Len() {
			values.Float32s()[i] = 1
		}
		return values
	}
	route := gradcheck.Fed("route", tensor.Vector(true, false, true))
	weights := list(gradcheck.Fed("x", ones(2, 3, 4)), gradcheck.Fed("batched", ones(2, 4, 4)), gradcheck.Fed("matrix", ones(4, 4)), gradcheck.Fed("bias", ones(4)))
	rows := weights[0].Gather(1, op("NonZero", route).Squeeze(0))
	y := op("Softmax", rows.MatMul(weights[1])).MatMul(weights[2]).Add(weights[3])
	model, _, err := ir.Encode(gradcheck.DeriveSum(t, y, append(weights, route)...).Graph, 0)
	if err != nil {
		t.Fatal(err)
	}
	session, err := orttest.Runtime(t).Load(model)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	inputs := map[string]*tensor.Tensor{"route": tensor.Vector(false, false, false), "cotangent0": tensor.Scalar[float32](1)}
	outputs := map[string]*tensor.Tensor{}
	for _, w := range weights {
		inputs[w.Name], outputs["gradient/"+w.Name] = w.Example, w.Example.Clone()
	}
	binding, err := session.Bind(inputs, outputs)
	if err != nil {
		t.Fatal(err)
	}
	if err := binding.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	for name, gradient := range outputs {
		if slices.ContainsFunc(gradient.Float32s(), func(g float32) bool { return g != 0 }) {
			t.Errorf("%s is %v, want zeros", name, gradient.Float32s())
		}
	}
}

func TestCol2ImInOneDimension(t *testing.T) {
	// Tap t of block b lands on pixel b + 2t - 1, and the pixels are weighted 1, 10 and 100.
	x := gradcheck.Fed("x", tensor.MustNew(make([]float32, 6), 1, 2, 3))
	image := op("Col2Im", x, ir.Ints(3), ir.Ints(2)).With("dilations", []int{2}).With("pads", []int{1, 1})
	got := gradcheck.Gradients(t, image.Mul(ir.Floats(1, 10, 100)), x)[0].Float32s()
	if want := []float32{0, 1, 10, 10, 100, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
