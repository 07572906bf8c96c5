package rules_test

import (
	"math"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

type (
	function = func(x *ir.Value) *ir.Value
	exact    = func(x float64) float64
)

// tail is a function with its derivative in float64. That must be met to four digits, or to within
// the floor where the function is only used beside values of order 1.
type tail struct {
	f     function
	slope exact
	floor float64
}

// absolute is the floor of a slope that PyTorch's float32 also gets from a difference of numbers near 1.
const absolute = 2e-6

func applying(operator string) function {
	return func(x *ir.Value) *ir.Value { return op(operator, x) }
}

func logOf(f function) function { return func(x *ir.Value) *ir.Value { return f(x).Log() } }

func oneMinus(v *ir.Value) *ir.Value { return ir.Float(1).Sub(v) }

func microsoft(operator string) function {
	return func(x *ir.Value) *ir.Value {
		y := op(operator, x)
		y.Producer.Domain = "com.microsoft"
		return y
	}
}

// besideZero returns the rows [x, 0].
func besideZero(x *ir.Value) *ir.Value {
	return ir.Concat(1, x.Unsqueeze(1), ir.ZerosLike(x).Unsqueeze(1))
}

func firstColumn(v *ir.Value) *ir.Value { return v.Gather(1, ir.Int(0)) }

func sigmoid(x float64) float64      { return 1 / (1 + math.Exp(-x)) }
func sigmoidSlope(x float64) float64 { return sigmoid(x) * sigmoid(-x) }
func softplus(x float64) float64     { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }
func tanhSlope(x float64) float64    { return 4 * sigmoidSlope(2*x) }
func swishSlope(x float64) float64   { return sigmoid(x) + x*sigmoidSlope(x) }
func eluSlope(x float64) float64     { return math.Exp(min(x, 0)) }
func eluPlusOne(x float64) float64   { return eluSlope(x) + max(x, 0) }
func mishSlope(x float64) float64 {
	return math.Tanh(softplus(x)) + x*tanhSlope(softplus(x))*sigmoid(x)
}

func geluSlope(x float64) float64 {
	return math.Erfc(-x/math.Sqrt2)/2 + x*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi)
}

func tanhGeluSlope(x float64) float64 {
	const a = 2 * math.Sqrt2 / math.SqrtPi
	inner := a * (x + 0.044715*x*x*x)
	return sigmoid(inner) + x*sigmoidSlope(inner)*a*(1+3*0.044715*x*x)
}

var activationTails = map[string]tail{
	"sigmoid":  {f: applying("Sigmoid"), slope: sigmoidSlope},
	"softplus": {f: applying("Softplus"), slope: sigmoid},
	"softsign": {f: applying("Softsign"), slope: func(x float64) float64 { return math.Pow(1+math.Abs(x), -2) }},
	"elu":      {f: applying("Elu"), slope: eluSlope},
	"celu":     {f: applying("Celu"), slope: eluSlope},
	"selu": {f: applying("Selu"), slope: func(x float64) float64 {
		return 1.05070098 * eluSlope(x) * math.Pow(1.67326324, (1-math.Copysign(1, x))/2)
	}},
	"erf":        {f: applying("Erf"), slope: func(x float64) float64 { return 2 / math.SqrtPi * math.Exp(-x*x) }},
	"atan":       {f: applying("Atan"), slope: func(x float64) float64 { return 1 / (1 + x*x) }},
	"mish":       {f: applying("Mish"), slope: mishSlope},
	"mish spelt": {f: func(x *ir.Value) *ir.Value { return x.Mul(op("Softplus", x).Tanh()) }, slope: mishSlope},
	"silu":       {f: func(x *ir.Value) *ir.Value { return x.Mul(x.Sigmoid()) }, slope: swishSlope},
	"quick gelu": {f: microsoft("QuickGelu"), slope: func(x float64) float64 { return swishSlope(1.702 * x) }},
	"softmax": {
		f:     func(x *ir.Value) *ir.Value { return firstColumn(op("Softmax", besideZero(x.Abs().Neg()))) },
		slope: func(x float64) float64 { return -math.Copysign(sigmoidSlope(x), x) },
	},
	"log sum exp": {f: func(x *ir.Value) *ir.Value { return besideZero(x).Reduce("ReduceLogSumExp", false, 1) }, slope: sigmoid},

	"tanh":      {applying("Tanh"), tanhSlope, absolute},
	"gelu":      {applying("Gelu"), geluSlope, absolute},
	"tanh gelu": {func(x *ir.Value) *ir.Value { return op("Gelu", x).With("approximate", "tanh") }, tanhGeluSlope, absolute},
	"fast gelu": {microsoft("FastGelu"), tanhGeluSlope, absolute},
	"log softmax": {
		func(x *ir.Value) *ir.Value { return firstColumn(op("LogSoftmax", besideZero(x))) },
		func(x float64) float64 { return sigmoid(-x) }, absolute,
	},
}

const epsilon = 1e-12

var logarithmTails = map[string]tail{
	"sigmoid":       {f: logOf(applying("Sigmoid")), slope: func(x float64) float64 { return sigmoid(-x) }},
	"softplus":      {f: logOf(applying("Softplus")), slope: func(x float64) float64 { return sigmoid(x) / softplus(x) }},
	"exp":           {f: logOf(applying("Exp")), slope: func(float64) float64 { return 1 }},
	"cosh":          {f: logOf(applying("Cosh")), slope: math.Tanh},
	"1 + exp":       {f: func(x *ir.Value) *ir.Value { return x.Exp().Plus(1).Log() }, slope: sigmoid},
	"sum of exp":    {f: func(x *ir.Value) *ir.Value { return besideZero(x).Exp().Sum(1).Log() }, slope: sigmoid},
	"1 - sigmoid":   {f: func(x *ir.Value) *ir.Value { return oneMinus(x.Sigmoid()).Log() }, slope: func(x float64) float64 { return -sigmoid(x) }},
	"1 + -sigmoid":  {f: func(x *ir.Value) *ir.Value { return x.Sigmoid().Neg().Plus(1).Log() }, slope: func(x float64) float64 { return -sigmoid(x) }},
	"1 + tanh":      {f: func(x *ir.Value) *ir.Value { return x.Tanh().Plus(1).Log() }, slope: func(x float64) float64 { return 2 * sigmoid(-2*x) }},
	"1 - tanh":      {f: func(x *ir.Value) *ir.Value { return oneMinus(x.Tanh()).Log() }, slope: func(x float64) float64 { return -2 * sigmoid(2*x) }},
	"1 - tanh²":     {f: func(x *ir.Value) *ir.Value { return oneMinus(x.Tanh().Square()).Log() }, slope: func(x float64) float64 { return -2 * math.Tanh(x) }},
	"elu + 1":       {f: func(x *ir.Value) *ir.Value { return op("Elu", x).Plus(1).Log() }, slope: func(x float64) float64 { return 1 / (1 + max(x, 0)) }},
	"sigmoid + eps": {f: func(x *ir.Value) *ir.Value { return x.Sigmoid().Plus(epsilon).Log() }, slope: func(x float64) float64 { return sigmoidSlope(x) / (sigmoid(x) + epsilon) }},
	"softplus + eps": {
		f:     func(x *ir.Value) *ir.Value { return op("Softplus", x).Plus(epsilon).Log() },
		slope: func(x float64) float64 { return sigmoid(x) / (softplus(x) + epsilon) },
	},
	"1 - sigmoid + eps": {
		f:     func(x *ir.Value) *ir.Value { return oneMinus(x.Sigmoid()).Plus(epsilon).Log() },
		slope: func(x float64) float64 { return -sigmoidSlope(x) / (sigmoid(-x) + epsilon) },
	},
	"1 - tanh² + eps": {
		f:     func(x *ir.Value) *ir.Value { return oneMinus(x.Tanh().Pow(ir.Float(2))).Plus(epsilon).Log() },
		slope: func(x float64) float64 { return -2 * math.Tanh(x) * tanhSlope(x) / (tanhSlope(x) + epsilon) },
	},
	"elu + 1 + eps": {
		f:     func(x *ir.Value) *ir.Value { return op("Elu", x).Plus(1).Plus(epsilon).Log() },
		slope: func(x float64) float64 { return eluSlope(x) / (eluPlusOne(x) + epsilon) },
	},
	"mish² + eps": {
		f: func(x *ir.Value) *ir.Value { return op("Mish", x).Square().Plus(epsilon).Log() },
		slope: func(x float64) float64 {
			mish := x * math.Tanh(softplus(x))
			return 2 * mish * mishSlope(x) / (mish*mish + epsilon)
		},
	},
	"tanh of |x|": {
		func(x *ir.Value) *ir.Value { return x.Abs().Tanh().Log() },
		func(x float64) float64 { return tanhSlope(x) / math.Tanh(x) }, absolute,
	},
	"softmax": {
		func(x *ir.Value) *ir.Value { return firstColumn(op("Softmax", besideZero(x))).Log() },
		func(x float64) float64 { return sigmoid(-x) }, absolute,
	},
}

func TestTailsMatchFloat64(t *testing.T) {
	var points []float32
	for _, x := range []float32{0.5, 3, 6, 8, 10, 12, 14, 16, 17, 19, 25, 30, 40, 60, 80, 100, 200, 700} {
		points = append(points, x, -x)
	}
	modes := []autodiff.Mode{{}}
	if custom.Available(t.Context(), orttest.Runtime(t)) {
		modes = append(modes, autodiff.Mode{CustomOps: true, AtEverySize: true})
	}
	for prefix, tails := range map[string]map[string]tail{"": activationTails, "log of ": logarithmTails} {
		for name, c := range tails {
			t.Run(prefix+name, func(t *testing.T) {
				for _, mode := range modes {
					c.check(t, mode, points)
				}
			})
		}
	}
}

func (c tail) check(t *testing.T, mode autodiff.Mode, points []float32) {
	const underflow = math.SmallestNonzeroFloat32 / epsilon
	x := gradcheck.Fed("x", tensor.Vector(points...))
	got := gradcheck.RunSum(t, mode, c.f(x), x)
	if sum := got["out0"].At(0); math.IsInf(sum, 0) || math.IsNaN(sum) {
		t.Errorf("the values add up to %v", sum)
	}
	for i, slope := range got["gradient/x"].Float32s() {
		if want := c.slope(float64(points[i])); !(math.Abs(float64(slope)-want) <= 1e-4*math.Abs(want)+c.floor+underflow) {
			t.Errorf("with custom operators %v, the slope at %v is %v, want %v", mode.CustomOps, points[i], slope, want)
		}
	}
}

// The rewritten logarithms must also have the right values, which this compares with the model's own.
func TestLogarithmsMatchFiniteDifferences(t *testing.T) {
	for name, c := range logarithmTails {
		t.Run(name, func(t *testing.T) {
			gradcheck.Run(t, func(d *draw) *ir.Value { return c.f(d.Weight(d.Int(2, 6))) })
		})
	}
}

func TestAWhollyMaskedRowHasNoGradient(t *testing.T) {
	x := gradcheck.Fed("x", tensor.MustNew([]float32{1, 2, 0, 0}, 2, 2))
	mask, seen := ir.Floats(math.Inf(-1), 0).Unsqueeze(1), ir.Const(tensor.MustNew([]bool{false, true}, 2, 1))
	y := seen.Where(op("Softmax", x.Add(mask)), ir.Float(0)).Mul(ir.Floats(4, 0))
	if got, want := gradcheck.Gradients(t, y, x)[0].Float32s(), []float32{0, 0, 1, -1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
