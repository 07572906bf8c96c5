package rules

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// slicing holds the operators that cut and extend axes.
var slicing = autodiff.Table{
	"Slice": gradient(slice),
	"Pad":   {Gradient: pad, Note: "Constant, reflect, edge and wrap; negative pads too."},
	"CenterCropPad": gradient(func(c *call) *ir.Value {
		sizes := c.X.Dims()
		if axes := c.Ints("axes"); len(axes) > 0 {
			sizes = sizes.Gather(0, ir.Ints(axes...))
		}
		return c.Apply(c.DY, sizes).Out(0)
	}),
}

func slice(c *call) *ir.Value {
	axes, ok := pinnedAxes(c, 3, c.X)
	if !ok {
		return nil
	}
	if axes == nil {
		axes = ir.Span(0, c.Pin(c.In(1), 0))
	}
	dx := c.DY
	for i, axis := range axes {
		start, end, step := element(c.In(1), i), element(c.In(2), i), ir.Ints(1)
		if c.In(4) != nil {
			step = element(c.In(4), i)
		}
		size := c.X.Dim(axis)
		if stride, _ := step.ConstFloat(); stride != 1 {
			taken := ir.Op("Slice", ir.Iota(size), start, end, ir.Ints(0), step)
			dx = scatterAlong(dx, c.X.Rank(), axis, taken, size)
			continue
		}
		before := clampIndex(start, size)
		if first, known := before.ConstInts(); known && len(axes) == 1 && c.X.Shape[axis] >= 0 && c.Y.Shape[axis] > 0 {
			c.AddPart(axis, first[0], first[0]+c.Y.Shape[axis], dx)
			return nil
		}
		dx = padAxis(dx, axis, before, size.Sub(before).Sub(c.Y.Dim(axis)))
	}
	return dx
}

// element returns entry i of an integer vector, as an int64 vector.
func element(vector *ir.Value, i int) *ir.Value {
	if values, ok := vector.ConstInts(); ok {
		return ir.Ints(values[i])
	}
	return int64s(vector).Slice(0, i, i+1)
}

// clampIndex counts a slice's bound from 0, and keeps it within an axis of the given size.
func clampIndex(index, size *ir.Value) *ir.Value {
	at, indexKnown := index.ConstInts()
	limit, sizeKnown := size.ConstInts()
	switch {
	case indexKnown && at[0] == 0:
		return index
	case indexKnown && sizeKnown && at[0] < 0:
		return ir.Ints(max(at[0]+limit[0], 0))
	case indexKnown && sizeKnown:
		return ir.Ints(min(at[0], limit[0]))
	}
	return wrapIndex(index, size).Max(ir.Ints(0)).Min(size)
}

// wrapIndex counts int64 indices from 0.
func wrapIndex(indices, size *ir.Value) *ir.Value {
	return indices.Less(ir.Int(0)).Where(indices.Add(size), indices)
}

func padAxis(v *ir.Value, axis int, before, after *ir.Value) *ir.Value {
	return ir.Op("Pad", v, ir.Concat(0, before, after), nil, ir.Ints(axis))
}

func pad(c *call) []*ir.Value {
	pads, mode := c.In(1), c.Text("mode", "constant")
	if mode == "constant" {
		dx := ir.Op("Pad", c.DY, pads.Neg(), nil, c.In(3))
		if !c.Wants(2) {
			return list(dx)
		}
		border := ir.Op("Pad", ir.ZerosLike(c.X), pads, one(), c.In(3))
		return list(dx, nil, c.DY.Mul(border).SumAll().ReshapeLike(c.In(2)))
	}
	axes, ok := pinnedAxes(c, 3, c.X)
	if !ok {
		return nil
	}
	if axes == nil {
		axes = ir.Span(0, c.X.Rank())
	}
	dx := c.DY
	for i, axis := range axes {
		widths := ir.Concat(0, element(pads, i), element(pads, i+len(axes)))
		if fixed, known := widths.ConstInts(); known && fixed[0] == 0 && fixed[1] == 0 {
			continue
		}
		// Padding the positions in the same way tells where each element came from.
		sources := ir.Op("Pad", ir.Iota(c.X.Dim(axis)), widths).With("mode", mode)
		dx = scatterAlong(dx, c.X.Rank(), axis, sources, c.X.Dim(axis))
	}
	if c.Wants(2) {
		return list(dx, nil, ir.ZerosLike(c.In(2)))
	}
	return list(dx)
}
