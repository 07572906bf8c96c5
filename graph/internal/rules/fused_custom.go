package rules

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
)

func fusing(fuse func(c *call) *autodiff.Fusion, o operator) operator {
	o.Fuse = fuse
	return o
}

// fuseMul finds the layers whose last node is a Mul.
func fuseMul(c *call) *autodiff.Fusion {
	if x, scale, epsilon := rmsNormFrom(c.Node); x != nil {
		return custom.RowNorm(c, x, scale, nil, epsilon, false)
	}
	if fusion := fuseSigmoidUnit(c); fusion != nil {
		return fusion
	}
	for _, factors := range bothOrders(c.Node) {
		if unit, found := sigmoidUnitFrom(factors[0].Source().Producer); found && custom.SameShape(factors[0], factors[1]) {
			return unit.Times(c, factors[1])
		}
	}
	return nil
}

func fuseSigmoidUnit(c *call) *autodiff.Fusion {
	if unit, found := sigmoidUnitFrom(c.Node); found {
		return unit.Times(c, nil)
	}
	return nil
}

// sigmoidUnitFrom finds SiLU and the tanh form of Gelu, in their several spellings.
func sigmoidUnitFrom(node *ir.Node) (unit custom.Swish, found bool) {
	if node == nil {
		return unit, false
	}
	switch node.Operator() {
	case "Mul":
		if x := swishFrom(node); x != nil {
			return custom.Swish{X: x, Alpha: 1}, true
		}
		return sigmoidUnitFrom(spelledGelu(node))
	case "Swish":
		return custom.Swish{X: node.In(0), Alpha: node.Float("alpha", 1)}, true
	case "com.microsoft.QuickGelu":
		return custom.Swish{X: node.In(0), Alpha: node.Float("alpha", 1.702)}, true
	case "Gelu":
		found = node.Text("approximate", "none") == "tanh"
	case "com.microsoft.FastGelu":
		found = node.In(1) == nil
	}
	return custom.Swish{X: node.In(0), Alpha: tanhGeluLinear, Beta: tanhGeluCubic}, found
}

// rmsNormFrom finds scale * x / sqrt(mean(x²) + epsilon) along the last axis, with the factors in any order.
func rmsNormFrom(product *ir.Node) (x, scale *ir.Value, epsilon float64) {
	var orders [][3]*ir.Value // of x, the scale and the root
	for _, outer := range bothOrders(product) {
		if quotient := outer[1].From("Div"); quotient != nil {
			orders = append(orders, [3]*ir.Value{quotient.In(0), outer[0], quotient.In(1)})
		}
		for _, inner := range bothOrders(outer[1].From("Mul")) {
			orders = append(orders, [3]*ir.Value{inner[0], outer[0], inverted(inner[1])}, [3]*ir.Value{inner[0], inner[1], inverted(outer[0])})
		}
	}
	for _, order := range orders {
		root := order[2].From("Sqrt")
		if root == nil {
			continue
		}
		for _, terms := range bothOrders(root.In(0).From("Add")) {
			epsilon, known := terms[1].ConstFloat()
			if squares := averagedFrom(terms[0]); known && terms[1].Rank() == 0 && squares != nil && squared(squares).Source() == order[0].Source() {
				return order[0], order[1], epsilon
			}
		}
	}
	return nil, nil, 0
}

// frozenGelu serves the exact Gelu, as a node or spelt out.
func frozenGelu(c *call) []*ir.Value {
	gelu := c.Node
	if c.Op == "Mul" {
		gelu = spelledGelu(c.Node)
	}
	if gelu == nil || !custom.Serves(c) || gelu.Text("approximate", "none") != "none" {
		return nil
	}
	return list(custom.GeluAlone(gelu.In(0)))
}
