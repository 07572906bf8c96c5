package rules

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// spelledGelu finds x * (1 + gate) * 0.5, with the factors in any order, and returns it as one node, or nil.
// That is how opsets before 20 spell Gelu. One node takes fewer passes and keeps fewer values.
func spelledGelu(product *ir.Node) *ir.Node {
	for _, outer := range bothOrders(product) {
		for _, inner := range bothOrders(outer[1].From("Mul")) {
			for _, f := range [][3]*ir.Value{{outer[0], inner[0], inner[1]}, {inner[0], outer[0], inner[1]}, {inner[0], inner[1], outer[0]}} {
				switch x, half, gate := f[0], f[1], onePlus(f[2]); {
				case !isNumber(half, 0.5):
				case isErfGate(gate, x):
					return ir.NewNode("Gelu", x)
				case isTanhGate(gate, x):
					return ir.NewNode("Gelu", x).With("approximate", "tanh")
				}
			}
		}
	}
	return nil
}

// isErfGate reports whether v is erf(x/√2).
func isErfGate(v, x *ir.Value) bool {
	erf := v.From("Erf")
	if erf == nil {
		return false
	}
	if quotient := erf.In(0).From("Div"); quotient != nil {
		return quotient.In(0).Source() == x.Source() && isNumber(quotient.In(1), math.Sqrt2)
	}
	return scaledBy(erf.In(0), 1/math.Sqrt2).Source() == x.Source()
}

// isTanhGate reports whether v is tanh(√(2/π) * (x + 0.044715 * x³)), as in GPT-2.
func isTanhGate(v, x *ir.Value) bool {
	tanh := v.From("Tanh")
	if tanh == nil {
		return false
	}
	for _, terms := range bothOrders(scaledBy(tanh.In(0), tanhGeluLinear/2).From("Add")) {
		cube := scaledBy(terms[1], tanhGeluCubic/tanhGeluLinear).From("Pow")
		if cube != nil && isNumber(cube.In(1), 3) && cube.In(0).Source() == x.Source() && terms[0].Source() == x.Source() {
			return true
		}
	}
	return false
}
