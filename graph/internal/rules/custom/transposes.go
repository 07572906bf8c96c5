package custom

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

var elementwise = []string{
	"Add", "Sub", "Mul", "Div", "Neg", "Abs", "Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh",
	"Exp", "Reciprocal", "Greater", "Less", "Equal", "And", "Cast", "Where", domain + ".ClampGrad", domain + ".Gelu",
	domain + ".Swish", domain + ".SwishGrad",
}

func mergeTransposes(node *ir.Node) {
	if node.Operator() == "Transpose" && node.Has("perm") && node.In(0).From("Transpose") != nil {
		node.Out(0).Become(node.In(0).Transpose(node.Ints("perm")...))
	}
}

// sinkTranspose applies a node to images before they get their channels first again.
func sinkTranspose(node *ir.Node) {
	if !slices.ContainsFunc(node.Inputs, hadChannelsLast) || !slices.Contains(elementwise, node.Operator()) {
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
	for i, output := range node.Outputs {
		output.Become(channelsFirst(moved.Out(i)))
	}
}

func hadChannelsLast(v *ir.Value) bool {
	return v != nil && v.From("Transpose") != nil && slices.Equal(v.From("Transpose").Ints("perm"), channelsFirstOrder)
}

// skipTransposeForShape keeps a transpose from being computed only to be measured.
func skipTransposeForShape(node *ir.Node) {
	if node.Operator() != "Shape" {
		return
	}
	if inner := node.In(0).From("Transpose"); inner != nil && inner.Has("perm") {
		axes := ir.Between(inner.Ints("perm"), node.Int("start", 0), node.Int("end", math.MaxInt))
		node.Out(0).Become(ir.Op("Shape", inner.In(0)).Gather(0, ir.Ints(axes...)))
	}
}
