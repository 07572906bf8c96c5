package rules

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

func col2Im(c *call) *ir.Value { return imageToColumns(c, c.DY, nil).ReshapeLike(c.X) }

// rewriteCol2Im replaces all but the two-dimensional operator by a scatter. ONNX Runtime computes
// the others wrongly with dilation, and some versions with padding too.
func rewriteCol2Im(c *call) []*ir.Value {
	if c.Y.Rank() == 4 {
		return nil
	}
	size := c.In(1).Reduce("ReduceProd", true, 0)
	pixels := ir.Iota(size).Reshape(ir.Concat(0, ir.Ints(1, 1), c.In(1)))
	targets := imageToColumns(c, pixels, size.Scalar()).ReshapeTo(-1) // padding goes to a spare pixel
	columns := c.X.Reshape(ir.Concat(0, c.X.Dim(0), ir.Ints(-1), targets.Dim(0)))
	summed := scatterAlong(columns, 3, 2, targets, size.Add(ir.Ints(1))).Slice(2, 0, -1)
	return list(summed.Reshape(ir.Concat(0, columns.DimRange(0, 2), c.In(1))))
}

// imageToColumns gathers, on each spatial axis in turn, every tap of every block. The result has
// the axes of the batch, the channels, the taps and the blocks.
func imageToColumns(c *call, image, padding *ir.Value) *ir.Value {
	spatial := c.Y.Rank() - 2
	if pads := c.Ints("pads"); len(pads) > 0 {
		image = ir.Op("Pad", image, ir.Ints(pads...), padding, ir.Ints(ir.Span(2, 2+spatial)...))
	}
	columns, tapAxes, blockAxes := image, []int{}, []int{}
	for i := range spatial {
		taps, dilation := element(c.In(2), i), ir.Ints(setting(c, "dilations", i, 1))
		limit := image.Dim(2 + i).Sub(taps.Sub(ir.Ints(1)).Mul(dilation))
		starts := ir.Op("Range", ir.Int(0), limit.Scalar(), ir.Int(setting(c, "strides", i, 1)))
		columns = columns.Gather(2+2*i, ir.Iota(taps).Mul(dilation).Unsqueeze(1).Add(starts))
		tapAxes, blockAxes = append(tapAxes, 2+2*i), append(blockAxes, 3+2*i)
	}
	return columns.Transpose(slices.Concat([]int{0, 1}, tapAxes, blockAxes)...)
}
