package normalize

import (
	"errors"
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// The operators here were experimental, and left the standard at opset 10.

func replaceAffine(node *ir.Node) error {
	return replace(node, node.In(0).Scale(node.Float("alpha", 1)).Plus(node.Float("beta", 0)))
}

func replaceScale(node *ir.Node) error {
	return replace(node, node.In(0).Scale(node.Float("scale", 1)))
}

func replaceScaled(op string) func(*ir.Node) error {
	return func(node *ir.Node) error {
		return replace(node, ir.Op(op, node.In(0).Scale(node.Float("beta", 1))).Scale(node.Float("alpha", 1)))
	}
}

func replaceImageScaler(node *ir.Node) error {
	scaled := node.In(0).Scale(node.Float("scale", 1))
	if bias := node.Floats("bias"); len(bias) > 0 {
		scaled = scaled.Add(ir.Floats(bias...).Unsqueeze(1, 2))
	}
	return replace(node, scaled)
}

func replaceCrop(node *ir.Node) error {
	border, size := node.Ints("border"), node.Ints("scale")
	if len(border) != 4 || len(size) != 0 && len(size) != 2 {
		return errors.New("it needs a border of 4 numbers, and a scale of 2 or none")
	}
	left, top, right, bottom := border[0], border[1], border[2], border[3]
	ends := []int{fromEnd(bottom), fromEnd(right)}
	if len(size) == 2 {
		ends = []int{top + size[0], left + size[1]}
	}
	return replace(node, ir.Op("Slice", node.In(0), ir.Ints(top, left), ir.Ints(ends...), ir.Ints(2, 3)))
}

func fromEnd(margin int) int {
	if margin == 0 {
		return math.MaxInt
	}
	return -margin
}

// upgradeMeanVarianceNorm serves the experimental form, over the axes that ONNX Runtime takes.
func upgradeMeanVarianceNorm(node *ir.Node) error {
	x, axes := node.In(0), []int{0, 2, 3}
	if node.Int("across_channels", 0) != 0 {
		axes = []int{0, 1, 2, 3}
	}
	centred := x.Sub(x.MeanKeep(axes...))
	if node.Int("normalize_variance", 1) == 0 {
		return replace(node, centred)
	}
	return replace(node, centred.Div(centred.Square().MeanKeep(axes...).Sqrt()))
}
