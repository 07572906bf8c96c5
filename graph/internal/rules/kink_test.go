package rules_test

import (
	"math"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// TestKinks holds PyTorch 2.10's gradients where finite differences cannot tell.
func TestKinks(t *testing.T) {
	type function = func(x *ir.Value) *ir.Value
	apply := func(operator string, rest ...*ir.Value) function {
		return func(x *ir.Value) *ir.Value { return op(operator, append(list(x), rest...)...) }
	}
	with := func(operator, name string, value any) function {
		return func(x *ir.Value) *ir.Value { return op(operator, x).With(name, value) }
	}
	type at = []float32
	inf := float32(math.Inf(1))
	for name, c := range map[string]struct {
		f       function
		x, want at
	}{
		"relu":             {apply("Relu"), at{0}, at{0}},
		"abs":              {apply("Abs"), at{0}, at{0}},
		"leaky relu":       {with("LeakyRelu", "alpha", 0.25), at{0}, at{0.25}},
		"prelu":            {apply("PRelu", ir.Floats(0.25)), at{0}, at{0.25}},
		"elu":              {with("Elu", "alpha", 0.5), at{0, 100, -100}, at{0.5, 1, 0}},
		"celu":             {with("Celu", "alpha", 0.5), at{0}, at{1}},
		"selu":             {apply("Selu"), at{0}, at{1.7580993}},
		"relu6":            {apply("Clip", ir.Float(0), ir.Float(6)), at{0, 6}, at{0, 0}},
		"relu6 with casts": {apply("Clip", op("CastLike", ir.Int(0), ir.Float(1)), op("Cast", ir.Int(6)).With("to", tensor.Float32)), at{0, 6}, at{0, 0}},
		"clamp":            {apply("Clip", ir.Float(-1), ir.Float(2)), at{-1, 2}, at{1, 1}},
		"clamp below":      {apply("Clip", ir.Float(0)), at{0}, at{1}},
		"hard sigmoid":     {with("HardSigmoid", "alpha", 1.0/6), at{-3, 3}, at{0, 0}},
		"hard swish":       {apply("HardSwish"), at{-3, 3}, at{0, 1}},
		"shrink":           {with("Shrink", "bias", 0.5), at{0.5, -0.5}, at{0, 0}},
		"maximum":          {apply("Max", ir.Float(1)), at{1, 2}, at{0.5, 1}},
		"amax":             {apply("ReduceMax"), at{1, 1, 0}, at{0.5, 0.5, 0}},
		"norm":             {apply("ReduceL2"), at{0, 0}, at{0, 0}},
		"spelled-out norm": {func(x *ir.Value) *ir.Value { return x.Square().SumAll().Sqrt() }, at{0, 0}, at{0, 0}},
		"3-norm":           {func(x *ir.Value) *ir.Value { return x.Abs().Pow(ir.Float(3)).SumAll().Pow(ir.Float(1.0 / 3)) }, at{0, 0}, at{0, 0}},
		"product":          {apply("ReduceProd"), at{0, 2, 3}, at{6, 0, 0}},
		"log sum exp":      {apply("ReduceLogSumExp"), at{-inf, 1}, at{0, 1}},
		"power 0":          {apply("Pow", ir.Float(0)), at{0}, at{0}},
		"power of 0":       {ir.Float(0).Pow, at{2}, at{0}},
		"root of relu":     {func(x *ir.Value) *ir.Value { return op("Relu", x).Sqrt() }, at{-1, 4}, at{0, 0.25}},
		"softplus far out": {apply("Softplus"), at{100, -100}, at{1, 0}},
		"mish far out":     {apply("Mish"), at{100, -100}, at{1, 0}},
		"gelu far out":     {with("Gelu", "approximate", "tanh"), at{100, -100}, at{1, 0}},
	} {
		x := gradcheck.Fed("x", tensor.Vector(c.x...))
		if err := gradcheck.Close(gradcheck.Gradients(t, c.f(x), x)[0], tensor.Vector(c.want...), 1e-4); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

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

func TestCol2ImInOneDimension(t *testing.T) {
	// Tap t of block b lands on pixel b + 2t - 1, and the pixels are weighted 1, 10 and 100.
	x := gradcheck.Fed("x", tensor.MustNew(make([]float32, 6), 1, 2, 3))
	image := op("Col2Im", x, ir.Ints(3), ir.Ints(2)).With("dilations", []int{2}).With("pads", []int{1, 1})
	got := gradcheck.Gradients(t, image.Mul(ir.Floats(1, 10, 100)), x)[0].Float32s()
	if want := []float32{0, 1, 10, 10, 100, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
