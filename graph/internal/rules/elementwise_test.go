package rules_test

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// unary draws an operator of one input, each of whose float attributes may be set.
func unary(operator string, low, high float64, attributes ...string) gradcheck.Case {
	return func(d *draw) *ir.Value {
		y := op(operator, d.WeightIn(low, high, d.Shape(d.Int(0, 3))...))
		for _, name := range attributes {
			if d.Int(0, 2) > 0 {
				y.With(name, d.Float(0.2, 1.2))
			}
		}
		return y
	}
}

// broadcast draws an operator of several inputs with values in a range.
func broadcast(operator string, fewest, most int, low, high float64) gradcheck.Case {
	return func(d *draw) *ir.Value {
		shape, inputs := d.Shape(d.Int(1, 4)), make([]*ir.Value, d.Int(fewest, most))
		for i := range inputs {
			inputs[i] = d.WeightIn(low, high, d.Broadcast(shape)...)
		}
		return op(operator, inputs...)
	}
}

func elementwiseCases() cases {
	all := cases{
		"Add": broadcast("Add", 2, 2, -2, 2), "Sub": broadcast("Sub", 2, 2, -2, 2),
		"Mul": broadcast("Mul", 2, 2, -2, 2), "Div": broadcast("Div", 2, 2, 0.5, 3),
		"Pow": broadcast("Pow", 2, 2, 0.5, 2), "Sum": broadcast("Sum", 1, 3, -2, 2), "Mean": broadcast("Mean", 1, 3, -2, 2),
		"Max": broadcast("Max", 1, 3, -2, 2), "Min": broadcast("Min", 1, 3, -2, 2),

		"Log": unary("Log", 0.3, 3), "Sqrt": unary("Sqrt", 0.3, 3), "Reciprocal": unary("Reciprocal", 0.4, 3),
		"Asin": unary("Asin", -0.9, 0.9), "Acos": unary("Acos", -0.9, 0.9), "Atanh": unary("Atanh", -0.9, 0.9),
		"Acosh": unary("Acosh", 1.2, 3), "Tan": unary("Tan", -1.2, 1.2),

		"LeakyRelu": unary("LeakyRelu", -2, 2, "alpha"), "ThresholdedRelu": unary("ThresholdedRelu", -1, 3, "alpha"),
		"Elu": unary("Elu", -2, 2, "alpha"), "Celu": unary("Celu", -2, 2, "alpha"), "Selu": unary("Selu", -2, 2, "alpha", "gamma"),
		"HardSigmoid": unary("HardSigmoid", -3, 3, "alpha", "beta"), "HardSwish": unary("HardSwish", -5, 5),
		"Shrink":                  unary("Shrink", -2, 2, "lambd", "bias"),
		"com.microsoft.QuickGelu": unary("com.microsoft.QuickGelu", -2, 2, "alpha"),
	}
	for _, name := range []string{
		"Abs", "Neg", "Exp", "Erf", "Sin", "Cos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh",
		"Relu", "Sigmoid", "Softplus", "Softsign", "Mish", "Identity", "com.microsoft.Gelu",
	} {
		all[name] = unary(name, -2, 2)
	}
	for name, c := range specialElementwiseCases {
		all[name] = c
	}
	return all
}

var specialElementwiseCases = cases{
	"Mul/silu": func(d *draw) *ir.Value {
		x := d.Weight(d.Shape(2)...)
		return x.Sigmoid().Mul(x)
	},
	"Mul/square": func(d *draw) *ir.Value { return d.Weight(d.Shape(2)...).Square() },
	"Pow/constant": func(d *draw) *ir.Value {
		exponent := gradcheck.Pick(d, ir.Float(2), ir.Float(3), ir.Float(0), ir.Float(1), ir.Int(4), ir.Ints(2).Unsqueeze(0, 1))
		return d.Weight(d.Shape(2)...).Pow(exponent)
	},
	"Pow/root": func(d *draw) *ir.Value {
		return d.WeightIn(0.3, 2, d.Shape(2)...).Sum(1).Pow(ir.Float(d.Float(0.1, 0.9)))
	},
	"Mod": func(d *draw) *ir.Value {
		shape := d.Shape(2)
		return op("Mod", d.WeightIn(-4, 4, shape...), d.WeightIn(1, 2, d.Broadcast(shape)...)).With("fmod", 1)
	},
	"Where": func(d *draw) *ir.Value {
		shape := d.Shape(3)
		return d.Mask(d.Broadcast(shape)...).Where(d.Weight(d.Broadcast(shape)...), d.Weight(d.Broadcast(shape)...))
	},
	"Clip": func(d *draw) *ir.Value {
		return op("Clip", d.Weight(d.Shape(2)...), maybe(d, d.WeightIn(-1, 0.5)), maybe(d, d.WeightIn(-0.5, 1)))
	},
	"Clip/relu6": func(d *draw) *ir.Value {
		return op("Clip", d.WeightIn(-3, 9, d.Shape(2)...), ir.Float(0), ir.Float(6))
	},
	"PRelu": func(d *draw) *ir.Value {
		shape := d.Shape(3)
		return op("PRelu", d.Weight(shape...), d.Weight(d.Broadcast(shape)...))
	},
	"Gelu": func(d *draw) *ir.Value {
		return op("Gelu", d.Weight(d.Shape(2)...)).With("approximate", gradcheck.Pick(d, "none", "tanh"))
	},
	"Tanh/gelu": func(d *draw) *ir.Value {
		x, cubic := d.Weight(d.Shape(2)...), gradcheck.Pick(d, 0.044715, 0.044715, 0.3)
		return x.Scale(0.5).Mul(x.Add(x.Pow(ir.Float(3)).Scale(cubic)).Scale(math.Sqrt(2 / math.Pi)).Tanh().Plus(1))
	},
	"Erf/gelu": func(d *draw) *ir.Value {
		order, x := gradcheck.Pick(d, 0, 1, 2), d.Weight(d.Shape(2)...)
		// Other constants make it another function, which must not be taken for Gelu.
		half, root := ir.Float(gradcheck.Pick(d, 0.5, 0.5, 0.6)), gradcheck.Pick(d, math.Sqrt2, math.Sqrt2, 1.5)
		gate := op("Erf", gradcheck.Pick(d, x.Div(ir.Float(root)), x.Scale(1/root))).Plus(1)
		return []*ir.Value{x.Mul(gate).Mul(half), x.Mul(half).Mul(gate), x.Mul(half.Mul(gate))}[order]
	},
	"Swish": func(d *draw) *ir.Value {
		d.Opset = 24
		return unary("Swish", -2, 2, "alpha")(d)
	},
	"com.microsoft.BiasGelu": func(d *draw) *ir.Value {
		return op("com.microsoft.BiasGelu", d.Weight(d.Batch(), 2, 3), d.Weight(3))
	},
	"com.microsoft.FastGelu": func(d *draw) *ir.Value {
		return op("com.microsoft.FastGelu", d.Weight(d.Batch(), 2, 3), maybe(d, d.Weight(3)))
	},
	"Softmax":    alongAxis("Softmax"),
	"LogSoftmax": alongAxis("LogSoftmax"),
	"Softmax/masked": func(d *draw) *ir.Value {
		// Whole rows are masked now and then, and cleared as in PyTorch's attention.
		mask := d.Mask(4, 2).Where(ir.Float(0), ir.Float(math.Inf(-1)))
		p := op("Softmax", d.Weight(d.Batch(), 4, 2).Add(mask))
		return op("IsNaN", p).Where(ir.Float(0), p)
	},
}

func alongAxis(operator string) gradcheck.Case {
	return func(d *draw) *ir.Value {
		rank := d.Int(1, 3)
		return op(operator, d.Weight(d.Shape(rank)...)).With("axis", d.Axis(rank))
	}
}
