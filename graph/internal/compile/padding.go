package compile

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// padding keeps the rows that fill up a short chunk out of the results. The zero value pads nothing.
type padding struct {
	chunk int
	// rows is the number of real rows, or nil if nothing is padded.
	rows *ir.Value
	// axes holds the axis along which each output has its examples. The default is 0.
	axes map[string]int
}

func newPadding(s sizing) padding {
	p := padding{chunk: s.chunk, axes: s.plan.RowAxes}
	if s.chunk > 1 {
		p.rows = &ir.Value{Facts: ir.Facts{DType: tensor.Int64, Shape: []int{1}}}
	}
	return p
}

// fill repeats the rows of v, which comes from the input outer, until they fill a chunk.
func (p padding) fill(v, outer *ir.Value) *ir.Value {
	if p.rows.Producer == nil {
		p.rows.Become(ir.Op("Shape", outer).With("end", 1))
	}
	return v.Gather(0, ir.Op("Mod", ir.Ints(ir.Span(0, p.chunk)...), p.rows))
}

// trim cuts the padding off a chunk's value, whose examples lie along the given axis.
func (p padding) trim(v *ir.Value, axis int) *ir.Value {
	if !p.isPadded(v, axis) {
		return v
	}
	trimmed := ir.Op("Slice", v, ir.Ints(0), p.realEntries(v, axis), ir.Ints(axis))
	trimmed.Facts = ir.Facts{DType: v.DType, Shape: slices.Clone(v.Shape), Seen: v.Seen}
	trimmed.Shape[axis] = tensor.Dynamic
	return trimmed
}

func (p padding) isPadded(v *ir.Value, axis int) bool {
	return p.rows != nil && axis >= 0 && axis < len(v.Seen) && v.Seen[axis]%p.chunk == 0
}

// realEntries allows for several entries per example, as flattened tokens have.
func (p padding) realEntries(v *ir.Value, axis int) *ir.Value {
	return v.Dim(axis).Div(ir.Ints(p.chunk)).Mul(p.rows)
}

// pad gives the gradient of v, which was trimmed along axis 0, zeros for the padding.
func (p padding) pad(gradient, v *ir.Value) *ir.Value {
	if p.rows == nil {
		return gradient
	}
	return ir.Op("Pad", gradient, ir.Concat(0, ir.Ints(0), v.Dim(0).Sub(p.realEntries(v, 0))), nil, ir.Ints(0))
}
