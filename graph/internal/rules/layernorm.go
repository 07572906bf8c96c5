package rules

import "github.com/onnxtrain/onnxtrain/graph/internal/ir"

// fuseLayerNorm finds (x - mean) / sqrt(variance + epsilon) * scale + bias along the last axis, which
// is how opsets before 17 spell LayerNormalization. The runtime's own search for it is switched off.
func fuseLayerNorm(c *call) []*ir.Value {
	for _, terms := range bothOrders(c.Node) {
		for _, factors := range bothOrders(terms[0].From("Mul")) {
			x, epsilon := standardizedFrom(factors[0])
			if scale, bias := factors[1], terms[1]; x != nil && spansLastAxis(scale, x) && spansLastAxis(bias, x) {
				return list(ir.Op("LayerNormalization", x, scale, bias).With("epsilon", epsilon))
			}
		}
	}
	return nil
}

func spansLastAxis(vector, x *ir.Value) bool { return vector.Rank() == 1 && vector.SameDim(0, x, -1) }

// standardizedFrom returns the x of which v is (x - mean) / sqrt(variance + epsilon), or nil.
func standardizedFrom(v *ir.Value) (x *ir.Value, epsilon float64) {
	quotient := v.From("Div")
	if quotient == nil {
		return nil, 0
	}
	x, root := centredFrom(quotient.In(0)), quotient.In(1).From("Sqrt")
	if x == nil || root == nil {
		return nil, 0
	}
	for _, terms := range bothOrders(root.In(0).From("Add")) {
		if epsilon, ok := terms[1].ConstFloat(); ok && terms[1].Rank() == 0 && isVariance(terms[0], x) {
			return x, epsilon
		}
	}
	return nil, 0
}

func isVariance(v, x *ir.Value) bool {
	squares := averagedFrom(v)
	if squares == nil {
		return false
	}
	power := squares.From("Pow")
	return power != nil && isNumber(power.In(1), 2) && centredFrom(power.In(0)) == x
}

// centredFrom returns the x of which v is x - mean, or nil.
func centredFrom(v *ir.Value) *ir.Value {
	difference := v.From("Sub")
	if difference == nil || averagedFrom(difference.In(1)) != difference.In(0).Source() {
		return nil
	}
	return difference.In(0).Source()
}

// averagedFrom returns the value of which v is the mean along the last axis, with that axis kept, or nil.
func averagedFrom(v *ir.Value) *ir.Value {
	mean := v.From("ReduceMean")
	if mean == nil || mean.Int("keepdims", 1) == 0 {
		return nil
	}
	x := mean.In(0).Source()
	if axes, _ := mean.In(1).ConstInts(); len(axes) != 1 || x.Rank() == 0 || x.Axis(axes[0]) != x.Rank()-1 {
		return nil
	}
	return x
}
