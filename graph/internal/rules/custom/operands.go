package custom

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// operand is an input of attention: one of the model's values, perhaps reshaped, and then transposed.
// The functions here find it before the copies that exporters make of it.
type operand struct {
	source, shape *ir.Value
	order         []int
}

func operandOf(v *ir.Value) operand { return operand{source: v, order: ir.Span(0, v.Rank())} }

func (o operand) value() *ir.Value {
	if o.shape == nil {
		return o.source.Transpose(o.order...)
	}
	return o.source.Reshape(o.shape).Transpose(o.order...)
}

func (o operand) sourceGradient(gradient *ir.Value) *ir.Value {
	if gradient = gradient.Transpose(ir.Inverse(o.order)...); o.shape == nil {
		return gradient
	}
	return gradient.ReshapeLike(o.source)
}

// transposedFrom returns the keys, given their transpose. PyTorch's exporter transposes them as a
// stack of one dimension, between two reshapes, of which lowering may have moved the second forward.
func transposedFrom(turned *ir.Value) operand {
	rank := turned.Rank()
	swap := append(ir.Span(0, rank-2), rank-1, rank-2)
	transpose := withoutReshapes(turned).From("Transpose")
	if transpose == nil || !transpose.In(0).Known() {
		return operand{source: turned, order: swap}
	}
	inner, order := transpose.In(0), transpose.Ints("perm")
	swaps := len(order) >= 2 && slices.Equal(order, append(ir.Span(0, len(order)-2), len(order)-1, len(order)-2))
	if !swaps || !inner.SameDim(-1, turned, -2) || !inner.SameDim(-2, turned, -1) {
		return operand{source: turned, order: swap}
	}
	keys := operand{source: turned, order: swap}
	for {
		differs := func(axis int) bool { return !inner.SameDim(axis, turned, swap[axis]) }
		if inner.Rank() == rank && !slices.ContainsFunc(swap, differs) {
			keys = operandOf(inner)
		}
		reshape := inner.From("Reshape")
		if reshape == nil {
			return keys
		}
		inner = reshape.In(0)
	}
}

func withoutReshapes(v *ir.Value) *ir.Value {
	if node := v.Source().Producer; node != nil && (node.Operator() == "Reshape" || node.Operator() == "Squeeze") {
		return withoutReshapes(node.In(0))
	}
	return v
}

// repeatedFrom finds Reshape(Expand(Unsqueeze(heads))), which repeats each head for a group of queries. Exporters
// take the sizes from other values than the heads, so the probe shows them to fit, and the operator checks them.
func repeatedFrom(v *ir.Value) (heads *ir.Value, group int) {
	expand := withoutReshapes(v).From("Expand")
	if v.Rank() != 4 || expand == nil || expand.In(0).From("Unsqueeze") == nil {
		return v, 1
	}
	heads = expand.In(0).From("Unsqueeze").In(0)
	if len(heads.Seen) != 4 || heads.Seen[1] < 1 || v.Shape[1] < 1 || !v.SameDim(3, heads, 3) {
		return v, 1
	}
	batch, count, length, size, group := heads.Seen[0], heads.Seen[1], heads.Seen[2], heads.Seen[3], v.Shape[1]/heads.Seen[1]
	if !slices.Equal(expand.In(0).Seen, []int{batch, count, 1, length, size}) ||
		!slices.Equal(expand.Out(0).Seen, []int{batch, count, group, length, size}) ||
		!slices.Equal(v.Seen, []int{batch, count * group, length, size}) {
		return v, 1
	}
	return heads, group
}

// packedFrom finds the projection that holds the heads of the queries, the keys and the values in turn.
func packedFrom(operands []operand) (whole operand, found bool) {
	var first *ir.Value
	for i, o := range operands {
		transpose := o.value().From("Transpose")
		if transpose == nil || len(transpose.Ints("perm")) != 4 {
			return whole, false
		}
		heads, order := transpose.In(0), transpose.Ints("perm")
		if order[1] != 2 || order[3] != 3 || heads.Rank() != 4 || slices.Contains(heads.Shape[2:], tensor.Dynamic) {
			return whole, false
		}
		source := thirdFrom(withoutReshapes(heads), i, heads.Shape[2]*heads.Shape[3])
		if i == 0 {
			first, whole = heads, operand{source, ir.Concat(0, heads.DimRange(0, 2), ir.Ints(3*heads.Shape[2], heads.Shape[3])), order}
		}
		if source == nil || source.Source() != whole.source.Source() || !slices.Equal(order, whole.order) || !SameShape(heads, first) {
			return whole, false
		}
	}
	return whole, true
}

// thirdFrom returns the value whose rows are three runs of the given size, of which v picks one, or nil.
func thirdFrom(v *ir.Value, index, size int) *ir.Value {
	node := v.Source().Producer
	switch {
	case node == nil:
		return nil
	case node.Operator() == "Gather" && isConstant(node.In(1), float64(index)):
	case node.Operator() == "Split" && len(node.Outputs) == 3 && node.Outputs[index] == v.Source():
	default:
		return nil
	}
	whole := node.In(0)
	axis := whole.Axis(node.Int("axis", 0))
	if !whole.Known() || slices.Contains(whole.Shape[axis:], tensor.Dynamic) || tensor.Elements(whole.Shape[axis:]) != 3*size ||
		tensor.Elements(whole.Seen) != 3*tensor.Elements(v.Seen) {
		return nil
	}
	return whole
}
