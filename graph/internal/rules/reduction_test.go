package rules_test

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

func reduction(operator string, low, high float64) gradcheck.Case {
	return func(d *draw) *ir.Value {
		rank := d.Int(1, 3)
		x := d.WeightIn(low, high, d.Shape(rank)...)
		axes := gradcheck.Pick(d, ir.Ints(someAxes(d, rank)...), nil, ir.Ints(someAxes(d, rank)...))
		return op(operator, x, axes).With("keepdims", d.Int(0, 1))
	}
}

func reductionCases() cases {
	all := cases{
		"ReduceLogSum": reduction("ReduceLogSum", 0.3, 2),
		"ReduceProd":   reduction("ReduceProd", 0.6, 1.4),
		"ReduceProd/zeros": func(d *draw) *ir.Value {
			x := d.Weight(5, 3).Mul(d.Mask(5, 3).Float()).Add(d.WeightIn(0, 0, 5, 3))
			return x.Reduce("ReduceProd", d.Bool(), 1)
		},
		"ReduceSum/no axes": func(d *draw) *ir.Value {
			return op("ReduceSum", d.Weight(d.Shape(2)...), maybe(d, ir.Ints())).With("noop_with_empty_axes", d.Int(0, 1))
		},
		"CumSum": func(d *draw) *ir.Value {
			flags, rank := gradcheck.Pick(d, 0, 1, 2, 3), d.Int(1, 3)
			return op("CumSum", d.Weight(d.Shape(rank)...), ir.Int(d.Axis(rank))).With("exclusive", flags&1).With("reverse", flags>>1)
		},
		"TopK": func(d *draw) *ir.Value {
			y := op("TopK", d.Weight(d.Size(3, 4), d.Size(3, 4)), ir.Ints(d.Int(1, 3)))
			y.Producer.Out(1)
			return y.With("axis", d.Axis(2)).With("largest", d.Int(0, 1))
		},
	}
	for _, name := range []string{"Sum", "Mean", "SumSquare", "L1", "L2", "LogSumExp", "Max", "Min"} {
		all["Reduce"+name] = reduction("Reduce"+name, -2, 2)
	}
	return all
}
