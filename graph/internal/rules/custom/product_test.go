package custom_test

import (
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// side lies on or near an edge of the vectors, tiles and blocks.
func (b *bench) side() int {
	return b.pick(1, 6, 15, 24, 31, 47, 63, 96, 191, 208, 383, 400) + b.between(0, 2)
}

func (b *bench) factor(rows, columns int, transposed bool) (*ir.Value, mat.Matrix) {
	if transposed {
		stored, wide := b.factor(columns, rows, false)
		return stored, wide.T()
	}
	stored, wide := b.normal(rows, columns), mat.NewDense(rows, columns, nil)
	wide.Apply(func(i, j int, _ float64) float64 { return stored.Example.At(i*columns + j) }, wide)
	return stored, wide
}

func TestProductMatchesFloat64(t *testing.T) {
	rounds(t, 160, func(b *bench) {
		rows, depth, columns := b.side(), b.side()*b.pick(1, 1, 9), b.side()
		turnLeft, turnRight := b.pick(0, 1) == 1, b.pick(0, 1) == 1
		left, wideLeft := b.factor(rows, depth, turnLeft)
		right, wideRight := b.factor(depth, columns, turnRight)
		y, bias := custom.Product(left, right, turnLeft, turnRight), make([]float32, columns)
		if b.pick(0, 1) == 1 {
			y.Producer.Inputs = append(y.Producer.Inputs, b.normal(columns))
			bias = y.Producer.In(2).Example.Float32s()
		}
		var wide mat.Dense
		wide.Mul(wideLeft, wideRight)
		want := make([]float32, rows*columns)
		for i := range want {
			want[i] = float32(wide.At(i/columns, i%columns)) + bias[i%columns]
		}
		if err := gradcheck.Close(b.evaluate(y), tensor.MustNew(want, rows, columns), 1e-5); err != nil {
			b.Errorf("%dx%dx%d, transposed %v and %v: %v", rows, depth, columns, turnLeft, turnRight, err)
		}
	})
}

func TestStacksOfProductsBroadcast(t *testing.T) {
	rounds(t, 20, func(b *bench) {
		stack := func(last ...int) *ir.Value {
			return b.normal(append([]int{b.pick(1, 2), b.pick(1, 3), b.pick(1, 4)}[b.between(0, 3):], last...)...)
		}
		rows, depth, columns := b.between(1, 70), b.between(1, 70), b.between(1, 70)
		left, right := stack(rows, depth), stack(columns, depth)
		b.agrees(left.MatMul(right.Transpose(append(ir.Span(0, right.Rank()-2), right.Rank()-1, right.Rank()-2)...)), "Product")
	})
}

func TestASumOfNoTermsIsZero(t *testing.T) {
	b := newBench(t, 0)
	b.must(gradcheck.Close(b.evaluate(custom.Product(b.normal(2, 3, 0), b.normal(2, 0, 1), false, false)), tensor.MustNew(make([]float32, 6), 2, 3, 1), 0))
	b.must(gradcheck.Close(b.evaluate(custom.ColumnSum(b.normal(0, 2))), tensor.Vector[float32](0, 0), 0))
}

func TestAProductTakesOnlyABiasThatFits(t *testing.T) {
	for name, c := range map[string]struct {
		bias     []int
		wantAdds int
	}{"a row": {[]int{5}, 0}, "one number": {[]int{1}, 1}, "a column": {[]int{5, 1}, 1}} {
		b := newBench(t, 0)
		if got := b.agrees(b.normal(2, 5, 4).MatMul(b.normal(4, 5)).Add(b.normal(c.bias...)), "Product")["Add"]; got != c.wantAdds {
			t.Errorf("%s: got %d additions, want %d", name, got, c.wantAdds)
		}
	}
}
