package rules

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

const scatterNote = "Every reduction. With none, the last update to an index gets the gradient. With max or min, ties share it."

// indexing holds the operators that read or write at indices, which may repeat.
//
// No rule emits ScatterND with a reduction, and the model's own are rewritten: with more than one
// thread ONNX Runtime's kernel loses updates to repeated indices.
var indexing = autodiff.Table{
	"Gather": noted("An embedding's gradient is returned as rows.", delayed(gather, selectFirst)),
	"GatherElements": gradient(func(c *call) *ir.Value {
		return scatter("add", ir.ZerosLike(c.X), c.In(1), c.DY, c.Int("axis", 0))
	}),
	"GatherND":        gradient(gatherND),
	"ScatterElements": {Gradient: scatterElements, Note: scatterNote},
	"ScatterND":       {Lower: lowerScatterND, Rewrite: rewriteScatterND, Note: "As ScatterElements."},

	"Compress": gradient(func(c *call) *ir.Value {
		return unselect(c, ir.Op("NonZero", c.In(1)).Squeeze(0))
	}),
	"Unique": noted("The first of equal elements gets the gradient.", gradient(func(c *call) *ir.Value {
		return unselect(c, c.Out(1))
	})),
}

func scatter(reduction string, data, indices, updates *ir.Value, axis int) *ir.Value {
	return ir.Op("ScatterElements", data, indices, updates).With("axis", axis).With("reduction", reduction)
}

// scatterAlong is the transpose of gathering a vector of indices along an axis of the given size.
func scatterAlong(values *ir.Value, rank, axis int, indices, size *ir.Value) *ir.Value {
	shape := ir.Concat(0, values.DimRange(0, axis), size, values.DimRange(axis+1, rank))
	spread := indices.Unsqueeze(ir.Span(1, rank-axis)...).Expand(values.Dims())
	return scatter("add", ir.Full(shape, 0), spread, values, axis)
}

func gather(c *call) *ir.Value {
	x, axis := c.X, c.X.Axis(c.Int("axis", 0))
	size, indices := x.Dim(axis), c.In(1)
	if at, known := indices.ConstInts(); known && len(at) == 1 && indices.Rank() <= 1 {
		return selected(c, axis, at[0])
	}
	flat, values := int64s(indices), c.DY
	if indices.Rank() != 1 {
		flat = flat.ReshapeTo(-1)
		values = values.Reshape(ir.Concat(0, x.DimRange(0, axis), flat.Dim(0), x.DimRange(axis+1, x.Rank())))
	}
	if axis == 0 && c.AddRows(wrapIndex(flat, size), values) {
		return nil
	}
	return scatterAlong(values, x.Rank(), axis, flat, size)
}

// selected serves the Gather of one constant index, which needs no scatter.
func selected(c *call, axis, at int) *ir.Value {
	part, size := c.DY, c.X.Shape[axis]
	if c.In(1).Rank() == 0 {
		part = part.Unsqueeze(axis)
	}
	switch {
	case at >= 0:
		c.AddPart(axis, at, at+1, part)
	case size > 0:
		c.AddPart(axis, size+at, size+at+1, part)
	default:
		return padAxis(part, axis, c.X.Dim(axis).Add(ir.Ints(at)), ir.Ints(-at-1))
	}
	return nil
}

// unselect serves the operators that pick along an axis or, if they have none, from all elements.
func unselect(c *call, picked *ir.Value) *ir.Value {
	if !c.Has("axis") {
		return scatterAlong(c.DY, 1, 0, picked, c.X.Count(ir.Span(0, c.X.Rank())...)).ReshapeLike(c.X)
	}
	axis := c.X.Axis(c.Int("axis", 0))
	return scatterAlong(c.DY, c.X.Rank(), axis, picked, c.X.Dim(axis))
}

// rowView sees a tensor as a matrix with a row for each entry that index tuples can address.
type rowView struct {
	// indices is a vector with the row of each tuple.
	indices *ir.Value
	// rows and width are the matrix's sizes.
	rows, width *ir.Value
}

// viewRows takes tuples of the given depth, which address the axes after the batch axes.
func viewRows(data, tuples *ir.Value, batchAxes, depth int) rowView {
	row := ir.Int(0)
	if batchAxes > 0 {
		shape := ir.Concat(0, tuples.DimRange(0, batchAxes), ir.Ints(slices.Repeat([]int{1}, tuples.Rank()-1-batchAxes)...))
		row = ir.Iota(tuples.Count(ir.Span(0, batchAxes)...)).Reshape(shape)
	}
	for i := range depth {
		size := data.Dim(batchAxes + i).Scalar()
		row = row.Mul(size).Add(wrapIndex(tuples.Gather(-1, ir.Int(i)), size))
	}
	return rowView{
		indices: row.ReshapeTo(-1),
		rows:    data.Count(ir.Span(0, batchAxes+depth)...),
		width:   data.Count(ir.Span(batchAxes+depth, data.Rank())...),
	}
}

// matrix reshapes values that hold one entry for each tuple.
func (r rowView) matrix(values *ir.Value) *ir.Value {
	return values.Reshape(ir.Concat(0, r.indices.Dim(0), r.width))
}

func gatherND(c *call) *ir.Value {
	tuples, batchAxes := c.In(1), c.Int("batch_dims", 0)
	depth := tuples.Rank() - 1 + c.X.Rank() - batchAxes - c.Y.Rank()
	view := viewRows(c.X, tuples, batchAxes, depth)
	return scatterAlong(view.matrix(c.DY), 2, 0, view.indices, view.rows).ReshapeLike(c.X)
}

func rewriteScatterND(c *call) []*ir.Value {
	if c.Text("reduction", "none") == "none" {
		return nil
	}
	return lowerScatterND(c)
}

func lowerScatterND(c *call) []*ir.Value {
	tuples, updates := c.In(1), c.In(2)
	view := viewRows(c.X, tuples, 0, tuples.Rank()-1+c.X.Rank()-updates.Rank())
	data, updates := c.X.Reshape(ir.Concat(0, view.rows, view.width)), view.matrix(updates)
	indices := view.indices.Unsqueeze(1).Expand(updates.Dims())
	return list(scatter(c.Text("reduction", "none"), data, indices, updates, 0).ReshapeLike(c.X))
}

func scatterElements(c *call) []*ir.Value {
	indices, updates, axis := c.In(1), c.In(2), c.Int("axis", 0)
	read := func(v *ir.Value) *ir.Value { return ir.Op("GatherElements", v, indices).With("axis", axis) }
	switch reduction := c.Text("reduction", "none"); reduction {
	case "add":
		return list(c.DY, nil, read(c.DY))
	case "mul":
		old, added := factorsOf(c.X), factorsOf(updates)
		product := scatter("mul", old.nonzero, indices, added.nonzero, axis)
		zeros := scatter("add", old.zeros, indices, added.zeros, axis)
		return list(old.others(product, zeros).Mul(c.DY), nil, added.others(read(product), read(zeros)).Mul(read(c.DY)))
	case "max", "min":
		oldWon, addedWon := c.X.Equal(c.Y).Float(), updates.Equal(read(c.Y)).Float()
		share := c.DY.Div(scatter("add", oldWon, indices, addedWon, axis))
		return list(oldWon.Mul(share), nil, addedWon.Mul(read(share)))
	case "none":
		// Writing each update's position in the same way tells which ones were overwritten.
		order := positions(updates, updates.Axis(axis)).Float().Expand(updates.Dims())
		writer := scatter("none", ir.Full(c.X.Dims(), -1), indices, order, axis)
		return list(writer.Less(zero()).Where(c.DY, zero()), nil, read(writer).Equal(order).Where(read(c.DY), zero()))
	default:
		return c.Refuse("its reduction %q is unknown", reduction)
	}
}
