package rules

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// movement holds the operators that copy and rearrange elements.
var movement = autodiff.Table{
	"Identity": gradient(unchanged),
	"Cast":     noted("Zero gradient if the result is not a float.", gradient(unchanged)),
	"CastLike": {Gradient: gradient(unchanged).Gradient, Settings: []int{1}},

	"Reshape":   delayed(reshaped, regroupFirst),
	"Flatten":   gradient(reshaped),
	"Squeeze":   delayed(reshaped, squeezeFirst),
	"Unsqueeze": gradient(func(c *call) *ir.Value { return ir.Op("Squeeze", c.DY, c.In(1)) }),
	"Transpose": delayed(func(c *call) *ir.Value { return c.DY.Transpose(ir.Inverse(permutation(c.Node))...) }, mergeTransposes),
	"Expand":    gradient(func(c *call) *ir.Value { return autodiff.Unbroadcast(c.DY, c.X, 0, c.Y) }),
	"Tile":      gradient(tile),
	"Concat":    {Gradient: concat},
	"Split":     gradient(split),

	"Trilu":           gradient(reapplied),
	"ReverseSequence": gradient(reapplied),
	"SpaceToDepth": gradient(func(c *call) *ir.Value {
		return ir.Op("DepthToSpace", c.DY).With("blocksize", c.Int("blocksize", 1))
	}),
	"DepthToSpace": gradient(depthToSpace),
	"Col2Im":       {Gradient: gradient(col2Im).Gradient, Rewrite: rewriteCol2Im},

	"Range": {Settings: []int{1}, Gradient: func(c *call) []*ir.Value {
		byStep := c.DY.Mul(ir.Iota(c.Y.Dim(0)).Float())
		return list(c.DY.SumAll().ReshapeLike(c.X), nil, byStep.SumAll().ReshapeLike(c.In(2)))
	}},
	"OneHot": {Settings: []int{0, 1}, Gradient: func(c *call) []*ir.Value {
		where := func(off, on float64) *ir.Value {
			return c.DY.Mul(c.Apply(c.X, c.In(1), ir.Floats(off, on)).Out(0)).SumAll().Unsqueeze(0)
		}
		return list(nil, nil, ir.Concat(0, where(1, 0), where(0, 1)))
	}},
}

func unchanged(c *call) *ir.Value { return c.DY }

func reshaped(c *call) *ir.Value {
	if c.X.Static() && slices.Equal(c.X.Shape, c.Y.Shape) {
		return c.DY
	}
	return c.DY.ReshapeLike(c.X)
}

// reapplied serves linear operators that are their own transpose.
func reapplied(c *call) *ir.Value { return c.Apply(append(list(c.DY), c.Inputs[1:]...)...).Out(0) }

// permutation returns the order of a Transpose node, which by default reverses the axes.
func permutation(transpose *ir.Node) []int {
	order := transpose.Ints("perm")
	if len(order) == 0 {
		order = ir.Span(0, transpose.In(0).Rank())
		slices.Reverse(order)
	}
	return order
}

// tile splits each axis into its repeats and the original, and sums over the repeats.
func tile(c *call) *ir.Value {
	if c.X.Rank() == 0 {
		return c.DY
	}
	pairs := ir.Concat(1, c.In(1).Unsqueeze(1), c.X.Dims().Unsqueeze(1))
	repeats := make([]int, c.X.Rank())
	for axis := range repeats {
		repeats[axis] = 2 * axis
	}
	return c.DY.Reshape(pairs.ReshapeTo(-1)).Sum(repeats...)
}

func concat(c *call) []*ir.Value {
	if len(c.Inputs) == 1 {
		return list(c.DY)
	}
	axis := c.Y.Axis(c.Int("axis", 0))
	sizes := make([]*ir.Value, len(c.Inputs))
	for i, input := range c.Inputs {
		sizes[i] = input.Dim(axis)
	}
	return ir.NewNode("Split", c.DY, ir.Concat(0, sizes...)).With("axis", axis).Outs(len(sizes))
}

func split(c *call) *ir.Value {
	parts := make([]*ir.Value, len(c.Outputs))
	for i := range parts {
		parts[i] = c.Grad(i)
	}
	return ir.Concat(c.Int("axis", 0), parts...)
}

func depthToSpace(c *call) *ir.Value {
	block := c.Int("blocksize", 1)
	if c.Text("mode", "DCR") == "DCR" {
		return ir.Op("SpaceToDepth", c.DY).With("blocksize", block)
	}
	blocks := c.DY.Reshape(ir.Concat(0, c.Y.DimRange(0, 2), c.X.Dim(2), ir.Ints(block), c.X.Dim(3), ir.Ints(block)))
	return blocks.Transpose(0, 1, 3, 5, 2, 4).ReshapeLike(c.X)
}
