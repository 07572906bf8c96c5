package custom

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// Rotary fuses the Add of x * cos + Concat(-second half of x, first half) * sin.
func Rotary(c *autodiff.Call) *autodiff.Fusion {
	straight, turned := c.X.From("Mul"), c.In(1).From("Mul")
	if straight == nil || turned == nil || c.Y.Rank() < 2 || c.Y.Rank() > 4 {
		return nil
	}
	x, cos, sin := straight.In(0), straight.In(1), turned.In(1)
	if !keepsShape(x, c.Y) || !isQuarterTurn(turned.In(0), x) || !areAngles(c, cos) || !areAngles(c, sin) {
		return nil
	}
	node := newNode("Rotary", x, cos, sin)
	return &autodiff.Fusion{
		Output: node.Out(0), Inputs: []*ir.Value{x},
		Gradients: func(dy *ir.Value) []*ir.Value { return node.Apply(dy, cos, sin).With("backward", 1).Outs(1) },
	}
}

// keepsShape reports whether the angles leave x's shape as it is. Exporters compute them from sizes
// that are not known to equal x's, so the operator checks the dynamic ones.
func keepsShape(x, y *ir.Value) bool {
	return slices.Equal(x.Seen, y.Seen) && slices.EqualFunc(x.Shape, y.Shape, func(before, after int) bool { return before != 1 || after == 1 })
}

func areAngles(c *autodiff.Call, v *ir.Value) bool {
	return v.Rank() >= 2 && v.SameDim(-1, c.Y, -1) && !c.Varies(v)
}

func isQuarterTurn(v, x *ir.Value) bool {
	concat, size := v.From("Concat"), x.Shape[x.Rank()-1]
	if concat == nil || len(concat.Inputs) != 2 || v.Axis(concat.Int("axis", 0)) != x.Rank()-1 || size < 2 || size%2 != 0 {
		return false
	}
	negation := concat.In(0).From("Neg")
	return negation != nil && isHalf(negation.In(0), x, 1) && isHalf(concat.In(1), x, 0)
}

// isHalf reports whether v is the first or the second half of x's last axis.
func isHalf(v, x *ir.Value, half int) bool {
	slice := v.From("Slice")
	if slice == nil || slice.In(0).Source() != x.Source() || slice.In(4) != nil && !isConstant(slice.In(4), 1) {
		return false
	}
	start, _ := slice.In(1).ConstInts()
	end, _ := slice.In(2).ConstInts()
	axes, _ := slice.In(3).ConstInts()
	size := x.Shape[x.Rank()-1]
	return len(start) == 1 && len(end) == 1 && len(axes) == 1 && x.Axis(axes[0]) == x.Rank()-1 &&
		slices.Equal(ir.Between(ir.Span(0, size), start[0], end[0]), ir.Span(half*size/2, (half+1)*size/2))
}
