package rules

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// functions holds the mathematical functions of one input.
var functions = autodiff.Table{
	"Abs":        slope(func(x, _ *ir.Value) *ir.Value { return ir.Op("Sign", x) }),
	"Neg":        gradient(func(c *call) *ir.Value { return c.DY.Neg() }),
	"Exp":        slope(func(_, y *ir.Value) *ir.Value { return y }),
	"Log":        {Lower: lowerLog, Gradient: func(c *call) []*ir.Value { return list(c.DY.Div(c.X)) }},
	"Sqrt":       gradient(func(c *call) *ir.Value { return zeroAtZeroNorm(c, c.DY.Div(c.Y.Add(c.Y))) }),
	"Reciprocal": slope(func(_, y *ir.Value) *ir.Value { return y.Square().Neg() }),
	"Erf":        slope(func(x, _ *ir.Value) *ir.Value { return x.Square().Neg().Exp().Scale(2 / math.SqrtPi) }),

	"Sin":  slope(func(x, _ *ir.Value) *ir.Value { return ir.Op("Cos", x) }),
	"Cos":  slope(func(x, _ *ir.Value) *ir.Value { return ir.Op("Sin", x).Neg() }),
	"Tan":  slope(func(_, y *ir.Value) *ir.Value { return y.Square().Plus(1) }),
	"Asin": inverseSlope(func(x, _ *ir.Value) *ir.Value { return one().Sub(x.Square()).Sqrt() }),
	"Acos": inverseSlope(func(x, _ *ir.Value) *ir.Value { return one().Sub(x.Square()).Sqrt().Neg() }),
	"Atan": inverseSlope(func(x, _ *ir.Value) *ir.Value { return x.Square().Plus(1) }),

	"Sinh":  slope(func(x, _ *ir.Value) *ir.Value { return ir.Op("Cosh", x) }),
	"Cosh":  slope(func(x, _ *ir.Value) *ir.Value { return ir.Op("Sinh", x) }),
	"Tanh":  slope(func(_, y *ir.Value) *ir.Value { return one().Sub(y.Square()) }),
	"Asinh": inverseSlope(func(x, _ *ir.Value) *ir.Value { return x.Square().Plus(1).Sqrt() }),
	"Acosh": inverseSlope(func(x, _ *ir.Value) *ir.Value { return x.Square().Plus(-1).Sqrt() }),
	"Atanh": inverseSlope(func(x, _ *ir.Value) *ir.Value { return one().Sub(x.Square()) }),
}

// slope is the elementwise operator with the given derivative.
func slope(derivative func(x, y *ir.Value) *ir.Value) operator {
	return gradient(func(c *call) *ir.Value { return c.DY.Mul(derivative(c.X, c.Y)) })
}

// inverseSlope is the elementwise operator whose derivative is one over the given value.
func inverseSlope(divisor func(x, y *ir.Value) *ir.Value) operator {
	return gradient(func(c *call) *ir.Value { return c.DY.Div(divisor(c.X, c.Y)) })
}

// zeroAtZeroNorm clears the infinite gradient of a root where it is a norm of zero. Exporters
// spell norms out as the root of a sum, and PyTorch gives them a gradient of zero there.
func zeroAtZeroNorm(c *call, dx *ir.Value) *ir.Value {
	if c.X.From("ReduceSum") == nil {
		return dx
	}
	return c.X.Equal(zero()).Where(zero(), dx)
}
