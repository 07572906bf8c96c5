package custom

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// Simplify saves passes over memory in a finished graph. It moves transposes on through elementwise
// operators until they cancel, and has products add their biases themselves.
func Simplify(g *ir.Graph) {
	for _, node := range g.Nodes() {
		sinkTranspose(node)
	}
	readers := countReaders(g)
	for _, node := range g.Nodes() {
		absorbBias(node, readers)
	}
}

var (
	channelsFirstOrder = []int{0, 3, 1, 2}
	elementwise        = []string{
		"Add", "Sub", "Mul", "Div", "Neg", "Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Gelu",
		"Abs", "Greater", "Less", "Equal", "And", "Cast", "Where", domain + ".ClampGrad", domain + ".GeluGrad",
	}
)

// sinkTranspose applies a node to images before they get their channels first again.
func sinkTranspose(node *ir.Node) {
	if len(node.Outputs) != 1 || !slices.ContainsFunc(node.Inputs, hadChannelsLast) {
		return
	}
	y := node.Outputs[0]
	if node.Operator() == "Transpose" && node.Has("perm") {
		y.Become(node.In(0).Transpose(node.Ints("perm")...))
	}
	if !slices.Contains(elementwise, node.Operator()) {
		return
	}
	inputs := slices.Clone(node.Inputs)
	for i, input := range inputs {
		switch {
		case input == nil || input.Known() && input.Rank() == 0:
		case hadChannelsLast(input) || input.Rank() == len(channelsFirstOrder) || node.Domain == domain:
			inputs[i] = channelsLast(input)
		default:
			return
		}
	}
	moved := node.Apply(inputs...)
	moved.Name = node.Name
	y.Become(channelsFirst(moved.Out(0)))
}

func hadChannelsLast(v *ir.Value) bool {
	return v != nil && v.From("Transpose") != nil && slices.Equal(v.From("Transpose").Ints("perm"), channelsFirstOrder)
}

func countReaders(g *ir.Graph) map[*ir.Value]int {
	readers := map[*ir.Value]int{}
	for _, root := range g.Roots() {
		readers[root.Source()]++
	}
	for _, node := range g.Nodes() {
		for _, v := range node.Reads() {
			if v != nil && node.Operator() != "Identity" {
				readers[v.Source()]++
			}
		}
	}
	return readers
}

func absorbBias(node *ir.Node, readers map[*ir.Value]int) {
	if node.Operator() != "Add" {
		return
	}
	for i, sum := range node.Inputs {
		product, bias := from(sum, "Product"), node.In(1-i)
		if product != nil && product.In(2) == nil && readers[sum.Source()] == 1 && sum.Known() && bias.Rank() == 1 && bias.SameDim(0, sum, -1) {
			biased := product.Apply(product.In(0), product.In(1), bias)
			biased.Name = product.Name
			node.Out(0).Become(biased.Out(0))
			return
		}
	}
}
