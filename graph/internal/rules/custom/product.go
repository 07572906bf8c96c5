package custom

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Linear multiplies the rows of left, which are all its axes but the last, by a matrix. Either may
// be transposed first.
func Linear(left, right *ir.Value, transposeLeft, transposeRight bool) *ir.Value {
	return setFlags(newNode("Linear", left, right), map[string]bool{"transpose_left": transposeLeft, "transpose_right": transposeRight}).Out(0)
}

// MatMul is the standard operator, for factors of two or more dimensions.
func MatMul(left, right *ir.Value) *ir.Value { return newNode("MatMul", left, right).Out(0) }

// extendLinear has a Linear take over the node that alone reads it: a bias, and then a sum, a
// product or Gelu.
func (s *simplifier) extendLinear(node *ir.Node) {
	for i, y := range node.Inputs {
		linear := s.soleProducer(y, "Linear")
		if linear == nil {
			continue
		}
		x, weight, bias, other := linear.In(0), linear.In(1), linear.In(2), node.Inputs[len(node.Inputs)-1-i]
		switch operator := node.Operator(); {
		case operator == domain+".Gelu":
			s.replace(node, linear, "LinearGelu", x, weight, bias).With("drops_slope", node.Int("drops_slope", 0))
		case operator == domain+".CrossEntropy":
			s.replace(node, linear, "LinearCrossEntropy", x, weight, bias, node.In(1), node.In(2))
		case operator == "Add" && bias == nil && y.Known() && other.Rank() == 1 && other.SameDim(0, y, -1):
			s.replace(node, linear, "Linear", x, weight, other)
		case (operator == "Add" || operator == "Mul") && SameShape(y, other):
			s.replace(node, linear, "Linear"+operator, x, weight, bias, other)
		default:
			continue
		}
		return
	}
}

// sumWithinProducts has the product that gives a weight's gradient also add up dy, which is its bias's.
// Only the sums that are outputs move, as no product can depend on those.
func (s *simplifier) sumWithinProducts(g *ir.Graph) {
	sums := map[*ir.Value]*ir.Value{}
	for _, output := range g.Outputs {
		sum := output.Value.From("ReduceSum")
		if sum == nil || s.readers[sum.Out(0)] != 1 || sum.Int("keepdims", 1) != 0 {
			continue
		}
		if axes, _ := sum.In(1).ConstInts(); len(axes) > 0 && slices.Equal(axes, ir.Span(0, sum.In(0).Rank()-1)) {
			sums[sum.In(0).Source()] = sum.Out(0)
		}
	}
	for _, node := range g.Nodes() {
		if node.Operator() != domain+".Linear" || !node.Has("transpose_left") || node.Has("transpose_right") || node.In(2) != nil {
			continue
		}
		for i, dy := range node.Inputs[:2] {
			if flatten := dy.From("Flatten"); flatten != nil && flatten.Int("axis", 1) == flatten.In(0).Rank()-1 {
				dy = flatten.In(0)
			}
			if sum := sums[dy.Source()]; sum != nil {
				sum.Become(s.replace(node, node, "LinearSums", node.Inputs[:2]...).With("sums_left", 1-i).Out(1))
				delete(sums, dy.Source())
				break
			}
		}
	}
}

// SameShape reports whether two values are certain to have the same shape.
func SameShape(a, b *ir.Value) bool {
	return a.Known() && b.Known() && a.Rank() == b.Rank() &&
		!slices.ContainsFunc(ir.Span(0, a.Rank()), func(axis int) bool { return !a.SameDim(axis, b, axis) })
}

// absorbIntoMatMul has a MatMul read its factors from before their transposes and scalings.
func absorbIntoMatMul(node *ir.Node) {
	if node.Operator() != domain+".MatMul" {
		return
	}
	scale := node.In(2)
	for i, attribute := range []string{"left_order", "right_order"} {
		v, order := node.In(i), []int(nil)
		for {
			if scaled, factor := splitScale(v.Source().Producer); scaled != nil {
				v, scale = scaled, times(scale, factor)
			} else if inner := v.From("Transpose"); inner != nil && inner.Has("perm") {
				v, order = inner.In(0), ir.Permuted(inner.Ints("perm"), order)
			} else {
				break
			}
			if order == nil || keepsRowsOrColumns(order) {
				node.Inputs = append(node.Inputs[:2], scale)
				node.Inputs[i] = v
				setOrder(node, attribute, order)
			}
		}
		scale = node.In(2)
	}
}

// extendMatMul has a MatMul take over the transpose or scaling that alone reads it.
func (s *simplifier) extendMatMul(node *ir.Node) {
	if scaled, factor := splitScale(node); scaled != nil {
		if product := s.soleProducer(scaled, "MatMul"); product != nil {
			s.replace(node, product, "MatMul", product.In(0), product.In(1), times(product.In(2), factor))
		}
	}
	if node.Operator() != "Transpose" || !node.Has("perm") {
		return
	}
	if product := s.soleProducer(node.In(0), "MatMul"); product != nil {
		// The attribute leads from the stored result to the product, and the transpose the other way.
		order := ir.Permuted(ir.Inverse(node.Ints("perm")), product.Ints("result_order"))
		if keepsRowsOrColumns(order) {
			s.replace(node, product, "MatMul", product.Inputs...).With("result_order", order)
		}
	}
}

func setOrder(node *ir.Node, attribute string, order []int) {
	if order != nil {
		node.With(attribute, order)
	}
}

// keepsRowsOrColumns reports whether a view's matrices still lie in order along one of their axes.
func keepsRowsOrColumns(order []int) bool { return slices.Index(order, len(order)-1) >= len(order)-2 }

// splitScale returns what a node multiplies by a scalar, and that scalar, or else nils.
func splitScale(node *ir.Node) (scaled, factor *ir.Value) {
	switch {
	case node == nil:
	case node.Operator() == "Mul" && isScalar(node.In(1)):
		return node.In(0), node.In(1)
	case node.Operator() == "Mul" && isScalar(node.In(0)):
		return node.In(1), node.In(0)
	case node.Operator() == "Div" && isScalar(node.In(1)):
		return node.In(0), node.In(1).Reciprocal()
	}
	return nil, nil
}

func isScalar(v *ir.Value) bool {
	return v.DType == tensor.Float32 && v.Known() && (v.Rank() == 0 || v.Rank() == 1 && v.Shape[0] == 1)
}

func times(scale, factor *ir.Value) *ir.Value {
	if scale == nil {
		return factor
	}
	return scale.Mul(factor)
}
