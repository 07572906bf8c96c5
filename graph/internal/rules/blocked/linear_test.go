package blocked_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The sizes are those from which products are blocked, where the processor allows.
func TestLargeProductsMatchFloat64(t *testing.T) {
	for _, rows := range []int{256, 259} {
		for _, sizes := range [][2]int{{256, 272}, {272, 256}} {
			for _, form := range []string{"MatMul", "MatMul transposed", "Gemm", "Gemm transposed"} {
				t.Run(fmt.Sprint(form, rows, sizes), func(t *testing.T) { checkProduct(t, form, rows, sizes[0], sizes[1]) })
			}
		}
	}
}

func checkProduct(t *testing.T, form string, rows, inputs, outputs int) {
	random := rand.New(rand.NewPCG(1, 2))
	x, weight, dy := normal(random, rows, inputs), normal(random, inputs, outputs), normal(random, rows, outputs)
	bias := normal(random, 1, outputs)
	var y, dx, dWeight mat.Dense
	y.Mul(x, weight)
	y.Apply(func(_, column int, v float64) float64 { return v + bias.At(0, column) }, &y)
	dx.Mul(dy, weight.T())
	dWeight.Mul(x.T(), dy)

	stored, dStored := mat.Matrix(weight), mat.Matrix(&dWeight)
	if form == "MatMul transposed" || form == "Gemm transposed" {
		stored, dStored = weight.T(), dWeight.T()
	}
	feeds := map[string]*tensor.Tensor{"x": narrow(x), "weight": narrow(stored), "cotangent0": narrow(dy)}
	a, b := ir.Input("x", tensor.Float32, feeds["x"].Shape()), ir.Input("weight", tensor.Float32, feeds["weight"].Shape())
	c := ir.Floats(bias.RawRowView(0)...)
	product := map[string]*ir.Value{
		"MatMul":            a.MatMul(b).Add(c),
		"MatMul transposed": a.MatMul(b.Transpose(1, 0)).Add(c),
		"Gemm":              ir.Op("Gemm", a, b, c),
		"Gemm transposed":   ir.Op("Gemm", a, b, c).With("transB", 1),
	}[form]

	got := differentiate(t, []*ir.Value{a, b}, product, feeds)
	for name, want := range map[string]mat.Matrix{"out0": &y, "gradient/x": &dx, "gradient/weight": dStored} {
		if err := gradcheck.Close(got[name], narrow(want), 1e-5); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func differentiate(t *testing.T, inputs []*ir.Value, output *ir.Value, feeds map[string]*tensor.Tensor) map[string]*tensor.Tensor {
	runtime := orttest.Runtime(t)
	model, err := gradcheck.Model(0, inputs, []*ir.Value{output})
	if err != nil {
		t.Fatal(err)
	}
	derived, err := gradcheck.Derive(t.Context(), runtime, model, autodiff.Mode{}, feeds, "x", "weight")
	if err != nil || len(derived.Blockers) > 0 {
		t.Fatal(err, derived.Blockers)
	}
	encoded, _, err := ir.Encode(derived.Graph, 0)
	if err != nil {
		t.Fatal(err)
	}
	results, err := runtime.Run(t.Context(), encoded, feeds)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func normal(random *rand.Rand, rows, columns int) *mat.Dense {
	m := mat.NewDense(rows, columns, nil)
	m.Apply(func(_, _ int, _ float64) float64 { return random.NormFloat64() }, m)
	return m
}

func narrow(m mat.Matrix) *tensor.Tensor {
	rows, columns := m.Dims()
	values := make([]float32, rows*columns)
	for i := range values {
		values[i] = float32(m.At(i/columns, i%columns))
	}
	return tensor.MustNew(values, rows, columns)
}
