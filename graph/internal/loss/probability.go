package loss

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// FindEnding recognises the activation that an output comes from. It needs no probe.
func FindEnding(output *ir.Value) Ending {
	if ending := exactEnding(output); ending.Activation != "" {
		return ending
	}
	m := mixture{bounds: map[*ir.Value]float64{}}
	if math.Abs(m.bound(output)-1) > 1e-4 {
		return Ending{}
	}
	if m.independent {
		return Ending{Activation: Sigmoid}
	}
	return Ending{Activation: Softmax}
}

// fromProbabilities returns logits that give p. Unlike the model's own, they lose the gradient of a
// probability that has rounded to 0 or 1.
func fromProbabilities(p *ir.Value, kind string) *ir.Value {
	const floor = 1e-30 // the gradient holds 1/floor, which must leave room below float32's limit
	logOf := func(v *ir.Value) *ir.Value { return v.Plus(floor).Log() }
	if Find(kind).Target == Binary {
		return logOf(p).Sub(logOf(ir.Float(1).Sub(p).Max(ir.Float(0)))).Like(p)
	}
	return logOf(p).Like(p)
}

// mixture finds out whether a value is picked, pooled or averaged from probabilities.
type mixture struct {
	bounds map[*ir.Value]float64
	// independent is true if the probabilities need not sum to 1.
	independent bool
}

var (
	pools = []string{
		"Cast", "Expand", "Tile", "Resize", "ReduceMean", "ReduceMax", "ReduceMin",
		"MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool",
	}
	picks = []string{"Gather", "GatherElements", "GatherND", "Slice", "Split"}
)

// bound returns the most that v can be if it is made of probabilities, and otherwise 0.
func (m *mixture) bound(v *ir.Value) float64 {
	if v == nil || v.Source().Producer == nil {
		return 0
	}
	v = v.Source()
	if _, known := m.bounds[v]; !known {
		m.bounds[v] = m.boundOf(v, v.Producer)
	}
	return m.bounds[v]
}

func (m *mixture) boundOf(v *ir.Value, node *ir.Node) float64 {
	if activation := exactEnding(v).Activation; activation == Softmax || activation == Sigmoid {
		m.independent = m.independent || activation == Sigmoid
		return 1
	}
	op := node.Operator()
	factor, scaled := node.In(1).ConstFloat()
	switch {
	case beforeLayout(node) != nil:
		return m.bound(beforeLayout(node))
	case op == "Resize" && node.Text("mode", "") == "cubic": // a cubic overshoots 0 and 1
	case slices.Contains(pools, op):
		return m.bound(node.In(0))
	case slices.Contains(picks, op):
		m.independent = true
		return m.bound(node.In(0))
	case op == "Sub" && isNumber(node.In(0), 1) && m.bound(node.In(1)) == 1:
		m.independent = true
		return 1
	case op == "Div" && scaled && factor > 0:
		return m.bound(node.In(0)) / factor
	case op == "Mul":
		return m.product(node)
	case op == "Add" || op == "Sum":
		return m.combine(node, func(a, b float64) float64 { return a + b })
	case op == "Concat" || op == "Mean" || op == "Max" || op == "Min":
		return m.combine(node, math.Max)
	}
	return 0
}

func (m *mixture) product(node *ir.Node) float64 {
	for i := range 2 {
		if factor, scaled := node.In(i).ConstFloat(); scaled {
			return max(factor, 0) * m.bound(node.In(1-i))
		}
	}
	m.independent = true
	return m.combine(node, func(a, b float64) float64 { return a * b })
}

// combine gives 0 unless every input is made of probabilities.
func (m *mixture) combine(node *ir.Node, join func(a, b float64) float64) float64 {
	total := 0.0
	for i, input := range node.Inputs {
		switch bound := m.bound(input); {
		case bound == 0:
			return 0
		case i == 0:
			total = bound
		default:
			total = join(total, bound)
		}
	}
	return total
}
