package rules

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// fuseGelu finds x * (1 + erf(x/√2)) * 0.5, which is how opsets before 20 spell Gelu, with the
// factors in any order. One node with its own rule takes fewer passes and keeps fewer values.
func fuseGelu(c *call) []*ir.Value {
	for _, outer := range bothOrders(c.Node) {
		for _, inner := range bothOrders(outer[1].From("Mul")) {
			for _, f := range [][3]*ir.Value{{outer[0], inner[0], inner[1]}, {inner[0], outer[0], inner[1]}, {inner[0], inner[1], outer[0]}} {
				if x, half, gate := f[0], f[1], f[2]; isNumber(half, 0.5) && isErfGate(gate, x) {
					return list(ir.Op("Gelu", x))
				}
			}
		}
	}
	return nil
}

// isErfGate reports whether v is 1 + erf(x/√2).
func isErfGate(v, x *ir.Value) bool {
	for _, terms := range bothOrders(v.From("Add")) {
		erf := terms[0].From("Erf")
		if erf == nil || !isNumber(terms[1], 1) {
			continue
		}
		if quotient := erf.In(0).From("Div"); quotient != nil {
			return quotient.In(0).Source() == x.Source() && isNumber(quotient.In(1), math.Sqrt2)
		}
		for _, factors := range bothOrders(erf.In(0).From("Mul")) {
			if factors[0].Source() == x.Source() && isNumber(factors[1], 1/math.Sqrt2) {
				return true
			}
		}
	}
	return false
}
