package rules

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// bothOrders returns the operands of a commutative node both ways round, or nothing for no node.
func bothOrders(node *ir.Node) [][2]*ir.Value {
	if node == nil {
		return nil
	}
	return [][2]*ir.Value{{node.In(0), node.In(1)}, {node.In(1), node.In(0)}}
}

// isNumber reports whether v is a scalar constant that is want to float32's precision.
func isNumber(v *ir.Value, want float64) bool {
	got, ok := v.ConstFloat()
	return ok && v.Rank() == 0 && math.Abs(got-want) <= 2e-7*want
}
