package rules_test

import (
	"math"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// TestKinks holds PyTorch 2.10's gradients where finite differences cannot tell.
func TestKinks(t *testing.T) {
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
		"log of elu + 1":   {func(x *ir.Value) *ir.Value { return op("Elu", x).Plus(1).Log() }, at{0}, at{1}},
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
