package custom_test

import (
	"math"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/onnxrt"
)

func newBFloat16Bench(t *testing.T) *bench {
	b := newBench(t, 0)
	runtime, err := onnxrt.Open(onnxrt.Config{Precision: onnxrt.BFloat16})
	b.must(err)
	defer runtime.Close()
	if b.precision = runtime.Precision(); b.precision != onnxrt.BFloat16 {
		t.Skip("this processor has no bfloat16 products; with AVX-512, try -tags emulate_bfloat16")
	}
	return b
}

// toBFloat16 rounds to 8 significant bits by arithmetic, where the kernels use the bits.
func toBFloat16(x float64) float64 {
	fraction, exponent := math.Frexp(x)
	return math.Ldexp(math.RoundToEven(fraction*256), exponent-8)
}

// coarse returns a copy of an input, rounded.
func (b *bench) coarse(v *ir.Value) *ir.Value {
	data := v.Example.Clone()
	for i := range data.Float32s() {
		data.Float32s()[i] = float32(toBFloat16(data.At(i)))
	}
	return b.input(data)
}

func TestBFloat16RoundsOnlyTheFactors(t *testing.T) {
	for i, sides := range [][3]int{{67, 65, 71}, {64, 131, 83}, {77, 64, 65}, {151, 259, 64}} {
		b := newBFloat16Bench(t)
		turnLeft, turnRight := i%2 == 1, i/2 == 1
		left, _ := b.factor(sides[0], sides[1], turnLeft)
		right, _ := b.factor(sides[1], sides[2], turnRight)
		left.Example.Float32s()[0], left.Example.Float32s()[1] = 1+1.0/256, 1+3.0/256 // ties
		want := b.evaluate(ir.Gemm(b.coarse(left), b.coarse(right), turnLeft, turnRight))
		if err := gradcheck.Close(b.evaluate(custom.Linear(left, right, turnLeft, turnRight)), want, 1e-5); err != nil {
			t.Errorf("%v, transposed %v and %v: %v", sides, turnLeft, turnRight, err)
		}
	}
}

func TestBFloat16Convolutions(t *testing.T) {
	b := newBFloat16Bench(t)
	x, weight, dy := b.normal(1, 9, 19, 17), b.normal(65, 9, 3, 3), b.normal(1, 65, 9, 8)
	conv := custom.Conv{Window: custom.Window{Kernel: []int{3, 3}, Strides: []int{2, 2}, Dilations: []int{1, 1}, Pads: make([]int, 4)}}
	y, dWeight := b.evaluate(conv.Forward(x, weight, nil)), b.evaluate(conv.WeightGrad(dy, x))
	b.precision = onnxrt.Float32
	b.must(gradcheck.Close(y, b.evaluate(conv.Forward(b.coarse(x), b.coarse(weight), nil)), 1e-5))
	b.must(gradcheck.Close(dWeight, b.evaluate(conv.WeightGrad(b.coarse(dy), b.coarse(x))), 1e-5))
}

func TestBFloat16KeepsNaN(t *testing.T) {
	b := newBFloat16Bench(t)
	left := b.normal(64, 64)
	left.Example.Float32s()[0] = math.Float32frombits(math.MaxInt32)
	left.Example.Float32s()[64] = math.Float32frombits(0x7f800001)
	if y := b.evaluate(custom.Linear(left, b.normal(64, 64), false, false)); !math.IsNaN(y.At(0)) || !math.IsNaN(y.At(64)) {
		t.Errorf("got %v and %v", y.At(0), y.At(64))
	}
}
