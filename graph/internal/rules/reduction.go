package rules

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

var reductions = autodiff.Table{
	"ReduceSum": reducing(func(r reduced) *ir.Value { return r.spread(r.dy) }),
	"ReduceMean": reducing(func(r reduced) *ir.Value {
		count := r.x.Count(r.axes...).Float().Scalar()
		if fixed, ok := count.ConstFloat(); ok {
			return r.spread(r.dy.Scale(1 / fixed))
		}
		return r.spread(r.dy.Div(count))
	}),
	"ReduceSumSquare": reducing(func(r reduced) *ir.Value { return r.x.Mul(r.dy.Scale(2)) }),
	"ReduceL1":        reducing(func(r reduced) *ir.Value { return ir.Op("Sign", r.x).Mul(r.dy) }),
	"ReduceL2": noted("Zero where the norm is zero.", reducing(func(r reduced) *ir.Value {
		return r.x.Mul(r.y.Equal(zero()).Where(zero(), r.dy.Div(r.y)))
	})),
	"ReduceLogSum": reducing(func(r reduced) *ir.Value { return r.spread(r.dy.Div(r.x.SumKeep(r.axes...))) }),
	"ReduceLogSumExp": reducing(func(r reduced) *ir.Value {
		// The lower bound keeps a row that is all -inf from giving NaN.
		return r.x.Sub(r.y.Max(ir.Float(-math.MaxFloat32))).Exp().Mul(r.dy)
	}),
	"ReduceMax":  noted(tiesShare, reducing(reducedExtreme)),
	"ReduceMin":  noted(tiesShare, reducing(reducedExtreme)),
	"ReduceProd": noted("Exact where inputs are zero.", reducing(reducedProduct)),

	"CumSum": gradient(func(c *call) *ir.Value {
		return c.Apply(c.DY, c.In(1)).With("reverse", 1-c.Int("reverse", 0)).Out(0)
	}),
	"TopK": noted("Among ties, the lowest indices get the gradient.", gradient(func(c *call) *ir.Value {
		return ir.Op("ScatterElements", ir.ZerosLike(c.X), c.Out(1), c.DY).With("axis", c.Int("axis", -1))
	})),
}

// reduced describes a reduction. Its output and that output's gradient have the rank of x.
type reduced struct {
	x, y, dy *ir.Value
	axes     []int
}

func (r reduced) spread(v *ir.Value) *ir.Value { return v.Expand(r.x.Dims()) }

func reducing(rule func(r reduced) *ir.Value) operator {
	return gradient(func(c *call) *ir.Value {
		axes, ok := pinnedAxes(c, 1, c.X)
		if !ok {
			return nil
		}
		if len(axes) == 0 && c.Int("noop_with_empty_axes", 0) == 0 {
			axes = ir.Span(0, c.X.Rank())
		}
		r := reduced{x: c.X, y: c.Y, dy: c.DY, axes: axes}
		if c.Y.Rank() < c.X.Rank() {
			r.y, r.dy = r.y.Unsqueeze(axes...), r.dy.Unsqueeze(axes...)
		}
		return rule(r)
	})
}

func reducedExtreme(r reduced) *ir.Value {
	won := r.x.Equal(r.y).Float()
	return won.Mul(r.dy.Div(won.SumKeep(r.axes...)))
}

func reducedProduct(r reduced) *ir.Value {
	f := factorsOf(r.x)
	return f.others(f.nonzero.Reduce("ReduceProd", true, r.axes...), f.zeros.SumKeep(r.axes...)).Mul(r.dy)
}

// factors splits the factors of a product into 1 for each zero, and the rest with 1 for each zero.
type factors struct{ zeros, nonzero *ir.Value }

func factorsOf(x *ir.Value) factors {
	zeros := x.Equal(zero()).Float()
	return factors{zeros: zeros, nonzero: x.Add(zeros)}
}

// others returns, for each factor, the product of all the others. It takes the product of the
// nonzero factors and the count of the zeros.
func (f factors) others(product, zeros *ir.Value) *ir.Value {
	return zeros.Equal(f.zeros).Where(product.Div(f.nonzero), zero())
}
