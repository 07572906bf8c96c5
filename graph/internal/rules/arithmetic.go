package rules

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
)

const tiesShare = "Ties share the gradient evenly."

// arithmetic holds the elementwise operators of several inputs.
var arithmetic = autodiff.Table{
	"Add": {
		Rewrite: fuseLayerNorm, Fuse: custom.Rotary, Broadcasts: true,
		Gradient: func(c *call) []*ir.Value { return list(c.DY, c.DY) },
	},
	"Sub": broadcasting(func(c *call) []*ir.Value { return list(c.DY, c.DY.Neg()) }),
	"Mul": {
		Lower: fuseActivation, Fuse: fuseMul, Frozen: frozenGelu, Broadcasts: true,
		Gradient: func(c *call) []*ir.Value { return list(c.DY.Mul(c.In(1)), c.DY.Mul(c.X)) },
	},
	"Div": broadcasting(func(c *call) []*ir.Value {
		dx := c.DY.Div(c.In(1))
		return list(dx, dx.Mul(c.Y).Neg())
	}),
	"Mod": broadcasting(func(c *call) []*ir.Value {
		return list(c.DY, c.DY.Mul(ir.Op("Round", c.Y.Sub(c.X).Div(c.In(1)))))
	}),
	"Pow": broadcasting(power),
	"Sum": broadcasting(func(c *call) []*ir.Value { return slices.Repeat(list(c.DY), len(c.Inputs)) }),
	"Mean": broadcasting(func(c *call) []*ir.Value {
		return slices.Repeat(list(c.DY.Scale(1/float64(len(c.Inputs)))), len(c.Inputs))
	}),
	"Max": noted(tiesShare, broadcasting(extreme)),
	"Min": noted(tiesShare, broadcasting(extreme)),
	"Where": broadcasting(func(c *call) []*ir.Value {
		return list(nil, c.X.Where(c.DY, zero()), c.X.Where(zero(), c.DY))
	}),
	"Clip": noted("The gradient passes at a bound, except for ReLU6.", broadcasting(clip)),
	"PRelu": broadcasting(func(c *call) []*ir.Value {
		return list(c.X.Greater(zero()).Where(c.DY, c.DY.Mul(c.In(1))), c.DY.Mul(c.X.Min(zero())))
	}),
}

func broadcasting(rule autodiff.Rule) operator { return operator{Gradient: rule, Broadcasts: true} }

func fuseActivation(c *call) []*ir.Value {
	if gelu := spelledGelu(c.Node); gelu != nil {
		return gelu.Outs(1)
	}
	return fuseSwish(c)
}

func power(c *call) []*ir.Value {
	exponent := c.In(1).Float()
	switch fixed, _ := exponent.ConstFloat(); {
	case fixed == 2:
		return list(c.DY.Mul(c.X.Add(c.X)))
	case fixed == 3:
		return list(c.DY.Mul(c.X.Square().Scale(3)))
	case fixed > 0 && fixed < 1:
		return list(zeroAtZeroNorm(c, c.DY.Mul(c.X.Pow(ir.Float(fixed-1)).Scale(fixed))))
	}
	base := c.X.Float()
	byBase := exponent.Equal(zero()).Where(zero(), exponent.Mul(base.Pow(exponent.Plus(-1))))
	flat := base.Equal(zero()).And(exponent.GreaterOrEqual(zero()))
	return list(c.DY.Mul(byBase), c.DY.Mul(flat.Where(zero(), c.Y.Mul(base.Log()))))
}

func extreme(c *call) []*ir.Value {
	winners, counts := make([]*ir.Value, len(c.Inputs)), make([]*ir.Value, len(c.Inputs))
	for i, input := range c.Inputs {
		winners[i] = input.Equal(c.Y)
		counts[i] = winners[i].Float()
	}
	share := c.DY.Div(ir.Op("Sum", counts...))
	for i, won := range winners {
		winners[i] = won.Where(share, zero())
	}
	return winners
}

// clip follows PyTorch's clamp, or its ReLU6 where the bounds say that the node was one.
func clip(c *call) []*ir.Value {
	low, high := c.In(1), c.In(2)
	bottom, fixed := low.ConstFloat()
	if top, _ := high.ConstFloat(); fixed && bottom == 0 && top == 6 {
		if custom.Serves(c) {
			return list(custom.ClampGrad(c.DY, c.Y, bottom, top))
		}
		return list(masked(c.DY, c.Y.Greater(low).And(c.Y.Less(high))))
	}
	passed := c.X.Equal(c.Y)
	gradients := list(masked(c.DY, passed), nil, nil)
	rest := passed.Where(zero(), c.DY)
	if high == nil {
		gradients[1] = rest
	} else {
		capped := c.Y.Equal(high)
		gradients[1], gradients[2] = capped.Where(zero(), rest), capped.Where(rest, zero())
	}
	return gradients
}

// masked returns the gradient where keep is true, and zero elsewhere. Multiplying is faster than
// selecting, but would turn an infinite gradient, as in sqrt(relu(x)), into NaN.
func masked(gradient, keep *ir.Value) *ir.Value {
	if mayBeInfinite(gradient, 6) {
		return keep.Where(gradient, zero())
	}
	return gradient.Mul(keep.Float())
}

// mayBeInfinite looks a few nodes back through the backward pass for a division or a power.
func mayBeInfinite(gradient *ir.Value, depth int) bool {
	if gradient == nil || depth == 0 {
		return false
	}
	node := gradient.Producer
	if node == nil || node.Opset != 0 || slices.Contains([]string{"Gemm", "MatMul", "Conv", "ConvTranspose"}, node.Op) {
		return false
	}
	return node.Op == "Div" || node.Op == "Pow" ||
		slices.ContainsFunc(node.Inputs, func(input *ir.Value) bool { return mayBeInfinite(input, depth-1) })
}
