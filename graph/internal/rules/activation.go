package rules

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
)

var activations = autodiff.Table{
	"Relu": gradient(relu),
	"LeakyRelu": gradient(func(c *call) *ir.Value {
		return c.X.Greater(zero()).Where(c.DY, c.DY.Scale(c.Float("alpha", 0.01)))
	}),
	"ThresholdedRelu": gradient(func(c *call) *ir.Value {
		return masked(c.DY, c.X.Greater(ir.Float(c.Float("alpha", 1))))
	}),
	"Shrink": gradient(func(c *call) *ir.Value {
		return masked(c.DY, c.X.Abs().Greater(ir.Float(c.Float("lambd", 0.5))))
	}),
	"Elu":  gradient(func(c *call) *ir.Value { return exponentialUnit(c, 1, c.Float("alpha", 1), c.X) }),
	"Celu": gradient(func(c *call) *ir.Value { return exponentialUnit(c, 1, 1, c.X.Scale(1/c.Float("alpha", 1))) }),
	"Selu": gradient(func(c *call) *ir.Value {
		gamma := c.Float("gamma", 1.0507009873554805)
		return exponentialUnit(c, gamma, gamma*c.Float("alpha", 1.6732632423543772), c.X)
	}),

	"Sigmoid":  gradient(sigmoid),
	"Softplus": slope(softplusSlope),
	"Softsign": inverseSlope(func(x, _ *ir.Value) *ir.Value { return x.Abs().Plus(1).Square() }),
	"HardSigmoid": gradient(func(c *call) *ir.Value {
		return masked(c.DY, c.Y.Greater(zero()).And(c.Y.Less(one()))).Scale(c.Float("alpha", 0.2))
	}),
	"HardSwish": slope(func(x, _ *ir.Value) *ir.Value {
		// The gate is x/6 + 1/2 between the kinks, where the slope is x/6 more.
		gate := ir.Op("HardSigmoid", x).With("alpha", 1.0/6).With("beta", 0.5)
		return gate.Add(x.Scale(1.0 / 6).Mul(x.Abs().Less(ir.Float(3)).Float()))
	}),
	"Mish": slope(func(x, _ *ir.Value) *ir.Value {
		soft := softplus(x)
		gate := soft.Tanh()
		return gate.Add(x.Mul(softplusSlope(x, soft)).Mul(one().Sub(gate.Square())))
	}),
	"Swish": fusing(fuseSigmoidUnit, gradient(func(c *call) *ir.Value { return swish(c, c.Float("alpha", 1)) })),
	"Gelu": {Fuse: fuseSigmoidUnit, Frozen: frozenGelu, Gradient: func(c *call) []*ir.Value {
		if c.Text("approximate", "none") == "tanh" {
			return list(c.DY.Mul(tanhGeluSlope(c.X)))
		}
		return list(gelu(c))
	}},

	"Softmax": noted("A row that is all -inf has zero gradient if the model replaces its NaNs.", gradient(softmax)),
	"LogSoftmax": gradient(func(c *call) *ir.Value {
		return c.DY.Sub(c.Y.Exp().Mul(c.DY.SumKeep(c.X.Axis(c.Int("axis", -1)))))
	}),

	"com.microsoft.Gelu":      gradient(gelu),
	"com.microsoft.BiasGelu":  biased(geluSlope),
	"com.microsoft.FastGelu":  fusing(fuseSigmoidUnit, biased(tanhGeluSlope)),
	"com.microsoft.QuickGelu": fusing(fuseSigmoidUnit, gradient(func(c *call) *ir.Value { return swish(c, c.Float("alpha", 1.702)) })),
}

func relu(c *call) *ir.Value {
	if custom.Serves(c) {
		return custom.ClampGrad(c.DY, c.Y, 0, custom.Unbounded)
	}
	return masked(c.DY, c.Y.Greater(zero()))
}

func gelu(c *call) *ir.Value {
	if custom.Serves(c) {
		y, slope := custom.Gelu(c.X)
		c.Replace(y)
		return c.DY.Mul(slope)
	}
	return c.DY.Mul(geluSlope(c.X))
}

// exponentialUnit has the slope above for positive inputs, and below*exp(exponent) for the rest.
func exponentialUnit(c *call, above, below float64, exponent *ir.Value) *ir.Value {
	return c.DY.Mul(c.X.Greater(zero()).Where(ir.Float(above), exponent.Exp().Scale(below)))
}

// The runtime's Sigmoid is good to about 1e-7, and is 0 below -18. The slopes here use Exp instead.

// sigmoid keeps the shorter form for a gate, whose tail adds nothing to the product that it enters.
func sigmoid(c *call) *ir.Value {
	if c.ReadBy(c.Y, "Mul") {
		return c.DY.Mul(c.Y.Mul(one().Sub(c.Y)))
	}
	exp := c.X.Exp()
	return c.DY.Div(exp.Add(exp.Reciprocal()).Plus(2))
}

func softplusSlope(x, y *ir.Value) *ir.Value { return x.Sub(y).Exp() }

func swish(c *call, alpha float64) *ir.Value {
	divisor := c.X.Scale(-alpha).Exp().Plus(1)
	y := c.X.Div(divisor)
	c.Replace(y)
	return c.DY.Mul(c.X.Sub(y).Scale(alpha).Plus(1).Div(divisor))
}

func fuseSwish(c *call) []*ir.Value {
	x := swishFrom(c.Node)
	if x == nil {
		return nil
	}
	y := ir.Op("QuickGelu", x).With("alpha", 1.0)
	y.Producer.Domain = "com.microsoft"
	return list(y)
}

// swishFrom returns the x of which a Mul is x * sigmoid(x), as exporters spell SiLU, or nil.
func swishFrom(product *ir.Node) *ir.Value {
	for _, factors := range bothOrders(product) {
		if gate := factors[1].From("Sigmoid"); gate != nil && gate.In(0).Source() == factors[0].Source() {
			return factors[0]
		}
	}
	return nil
}

func geluSlope(x *ir.Value) *ir.Value {
	scaled := x.Scale(1 / math.Sqrt2)
	bell := ir.Float(math.Log(2 / math.SqrtPi)).Sub(scaled.Square()).Exp()
	return ir.Op("Erf", scaled).Add(scaled.Mul(bell)).Plus(1).Scale(0.5)
}

// The tanh form of Gelu is x * sigmoid(linear*x + cubic*x³).
const (
	tanhGeluLinear = 2 * math.Sqrt2 / math.SqrtPi
	tanhGeluCubic  = 0.044715 * tanhGeluLinear
)

func tanhGeluSlope(x *ir.Value) *ir.Value {
	const a, b = tanhGeluLinear, tanhGeluCubic
	square := x.Square()
	gate := x.Mul(square.Scale(b).Plus(a)).Sigmoid()
	return gate.Mul(x.Mul(one().Sub(gate)).Mul(square.Scale(3 * b).Plus(a)).Plus(1))
}

// biased is the activation with the given derivative, applied after an optional bias.
func biased(derivative func(x *ir.Value) *ir.Value) operator {
	return broadcasting(func(c *call) []*ir.Value {
		x := c.X
		if bias := c.In(1); bias != nil {
			x = x.Add(bias)
		}
		dx := c.DY.Mul(derivative(x))
		return list(dx, dx)
	})
}

func softmax(c *call) *ir.Value {
	y := c.Y
	// Attention zeroes the NaN of rows that are wholly masked. A Where before the node would drop them itself.
	if c.ReadBy(y, "IsNaN") || c.ReadBy(y, "Where") && c.X.From("Where") == nil {
		y = ir.Op("IsNaN", y).Where(zero(), y)
	}
	axis := c.X.Axis(c.Int("axis", -1))
	if custom.Serves(c) && axis == c.X.Rank()-1 {
		return custom.SoftmaxGrad(c.DY, y)
	}
	weighted := c.DY.Mul(y)
	return weighted.Sub(y.Mul(weighted.SumKeep(axis)))
}
