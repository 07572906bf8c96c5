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

// unmatched is what the functions below return for another value, so that they can be chained.
var unmatched = &ir.Value{}

// onePlus returns the x of which v is 1 + x.
func onePlus(v *ir.Value) *ir.Value {
	for _, terms := range bothOrders(v.From("Add")) {
		if isNumber(terms[0], 1) {
			return terms[1]
		}
	}
	return unmatched
}

// oneMinus returns the x of which v is 1 - x or 1 + -x.
func oneMinus(v *ir.Value) *ir.Value {
	if difference := v.From("Sub"); difference != nil && isNumber(difference.In(0), 1) {
		return difference.In(1)
	}
	if negation := onePlus(v).From("Neg"); negation != nil {
		return negation.In(0)
	}
	return unmatched
}

// scaledBy returns the x of which v is x times a number.
func scaledBy(v *ir.Value, number float64) *ir.Value {
	for _, factors := range bothOrders(v.From("Mul")) {
		if isNumber(factors[1], number) {
			return factors[0]
		}
	}
	return unmatched
}

// squared returns the x of which v is the square.
func squared(v *ir.Value) *ir.Value {
	if power := v.From("Pow"); power != nil && isNumber(power.In(1), 2) {
		return power.In(0)
	}
	if product := v.From("Mul"); product != nil && product.In(0).Source() == product.In(1).Source() {
		return product.In(0)
	}
	return unmatched
}

// inverted returns the x of which v is 1 / x.
func inverted(v *ir.Value) *ir.Value {
	if reciprocal := v.From("Reciprocal"); reciprocal != nil {
		return reciprocal.In(0)
	}
	if quotient := v.From("Div"); quotient != nil && isNumber(quotient.In(0), 1) {
		return quotient.In(1)
	}
	return unmatched
}
