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

func TestLinearMatchesFloat64(t *testing.T) {
	rounds(t, 160, func(b *bench) {
		rows, depth, columns := b.side(), b.side()*b.pick(1, 1, 9), b.side()
		turnLeft, turnRight := b.pick(0, 1) == 1, b.pick(0, 1) == 1
		if !turnLeft && b.between(0, 9) == 0 { // few rows, and a right factor that is read in order
			rows, depth, columns = b.between(1, 15), b.between(500, 520), b.between(1050, 1100)
		}
		left, wideLeft := b.factor(rows, depth, turnLeft)
		right, wideRight := b.factor(depth, columns, turnRight)
		y, bias := custom.Linear(left, right, turnLeft, turnRight), make([]float32, columns)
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

// disguised computes a value of the given shape by a random transpose and scaling.
func (b *bench) disguised(shape ...int) *ir.Value {
	order := b.random.Perm(len(shape))
	return b.scaled(b.normal(ir.Permuted(shape, ir.Inverse(order))...).Transpose(order...))
}

func (b *bench) scaled(v *ir.Value) *ir.Value {
	return []*ir.Value{v, v.Scale(0.5), ir.Floats(-3).Mul(v), v.Div(ir.Float(4)), ir.Float(1).Div(v.Square().Plus(1))}[b.between(0, 4)]
}

func TestStacksOfProductsThroughTransposesAndScalings(t *testing.T) {
	rounds(t, 150, func(b *bench) {
		side := func() int { return b.pick(1, 2, 17, b.between(3, 70)) }
		rows, depth, columns := 1+side(), side(), side()
		stack := func(least int, last ...int) []int {
			return append([]int{b.pick(1, 2), b.pick(1, 3), b.pick(1, 4)}[b.between(0, 3-least):], last...)
		}
		left, right := stack(0, rows, depth), stack(1, depth, columns)
		y, rank := b.disguised(left...).MatMul(b.disguised(right...)), max(len(left), len(right))
		b.agrees(b.scaled(b.scaled(y).Transpose(b.random.Perm(rank)...)).Transpose(b.random.Perm(rank)...), "MatMul")
	})
}

func TestProductsCopyNothingToSplitHeads(t *testing.T) {
	b := newBench(t, 0)
	heads := func(order ...int) *ir.Value { return b.normal(2, 9, 12).ReshapeTo(0, 0, 3, 4).Transpose(order...) }
	weights := ir.Op("Sigmoid", heads(0, 2, 1, 3).MatMul(heads(0, 2, 3, 1)).Div(ir.Float(2)))
	uses := b.agrees(weights.MatMul(heads(0, 2, 1, 3)).Transpose(0, 2, 1, 3).ReshapeTo(0, 0, -1), "MatMul")
	if copies := uses["Transpose"] + uses["Div"]; copies > 1 {
		t.Errorf("got %d copies, want at most the scaling of the scores' gradient", copies)
	}
}

func TestASumOfNoTermsIsZero(t *testing.T) {
	b := newBench(t, 0)
	b.must(gradcheck.Close(b.evaluate(custom.MatMul(b.normal(2, 3, 0), b.normal(2, 0, 1))), tensor.MustNew(make([]float32, 6), 2, 3, 1), 0))
	b.must(gradcheck.Close(b.evaluate(custom.ColumnSum(b.normal(0, 2))), tensor.Vector[float32](0, 0), 0))
}

func TestLinearTakesOverWhatFits(t *testing.T) {
	const rows, outputs = 70, 400
	for name, c := range map[string]struct {
		after func(b *bench, y *ir.Value) *ir.Value
		want  string
		adds  int
	}{
		"a bias":        {func(b *bench, y *ir.Value) *ir.Value { return b.normal(outputs).Add(y) }, "Linear", 0},
		"two biases":    {func(b *bench, y *ir.Value) *ir.Value { return y.Add(b.normal(outputs)).Add(b.normal(outputs)) }, "Linear", 1},
		"one number":    {func(b *bench, y *ir.Value) *ir.Value { return y.Add(b.normal(1)) }, "Linear", 1},
		"a column":      {func(b *bench, y *ir.Value) *ir.Value { return y.Add(b.normal(rows, 1)) }, "Linear", 1},
		"a residual":    {func(b *bench, y *ir.Value) *ir.Value { return y.Add(b.normal(outputs)).Add(b.normal(rows, outputs)) }, "LinearAdd", 0},
		"a wider term":  {func(b *bench, y *ir.Value) *ir.Value { return y.Add(b.normal(2, rows, outputs)) }, "Linear", 1},
		"itself":        {func(_ *bench, y *ir.Value) *ir.Value { return y.Add(y) }, "Linear", 2},
		"gelu":          {func(b *bench, y *ir.Value) *ir.Value { return ir.Op("Gelu", y.Add(b.normal(outputs))) }, "LinearGelu", 0},
		"gelu's slope":  {func(b *bench, y *ir.Value) *ir.Value { return ir.Op("Gelu", y).MatMul(b.normal(outputs, 5)) }, "LinearMul", 0},
		"a bias, later": {func(b *bench, y *ir.Value) *ir.Value { return ir.Op("Gelu", y).Add(b.normal(outputs)) }, "LinearGelu", 1},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, 0)
			if got := b.agrees(c.after(b, b.normal(rows, 500).MatMul(b.normal(500, outputs).Scale(0.05))), c.want)["Add"]; got != c.adds {
				t.Errorf("got %d additions, want %d", got, c.adds)
			}
		})
	}
}

func TestFewRowsGoThroughAFeedForwardBlock(t *testing.T) {
	b := newBench(t, 0)
	layer := func(x *ir.Value, inputs, outputs int) *ir.Value {
		return x.MatMul(b.normal(outputs, inputs).Transpose(1, 0)).Add(b.normal(outputs))
	}
	x := b.normal(2, 9, 20)
	b.agrees(layer(ir.Op("Gelu", layer(x, 20, 50)), 50, 20).Add(x), "LinearGelu", "LinearAdd", "LinearMul")
}

func TestThinAndShortProducts(t *testing.T) {
	rounds(t, 8, func(b *bench) {
		rank, rows, width := b.between(1, 8), b.pick(65, 128, 150), b.pick(130, 401)
		x, weight := b.normal(rows, width), b.normal(width, 403)
		b.agrees(x.MatMul(weight).Add(x.MatMul(b.normal(width, rank)).MatMul(b.normal(rank, 403))), "Linear")
	})
}

func TestBiasesAreSummedWithinProducts(t *testing.T) {
	rounds(t, 8, func(b *bench) {
		inputs, outputs := b.pick(5, 170, 401), b.pick(390, 517)
		weight := b.normal(inputs, outputs)
		if b.pick(0, 1) == 1 {
			weight = b.normal(outputs, inputs).Transpose(1, 0)
		}
		x := b.normal([]int{2, b.pick(1, 70, 139), inputs}[b.between(0, 1):]...)
		b.lacks(b.agrees(x.MatMul(weight).Add(b.normal(outputs)), "LinearSums"), "ReduceSum")
	})
}
