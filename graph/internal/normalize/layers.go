package normalize

import (
	"errors"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// upgradeBatchNorm marks training mode, which older opsets imply by having more outputs.
func upgradeBatchNorm(node *ir.Node) error {
	if slices.ContainsFunc(node.Outputs[1:], func(v *ir.Value) bool { return v != nil }) {
		node.With("training_mode", 1)
		node.Outputs = node.Outs(3)
	}
	if node.Int("spatial", 1) == 0 && node.Opset >= 7 {
		// Statistics per activation are statistics per channel of the flattened input.
		x, y := node.Inputs[0], node.Out(0)
		node.Inputs[0] = x.Flatten(1)
		for i := 1; i < 5; i++ {
			node.Inputs[i] = node.Inputs[i].ReshapeTo(-1)
		}
		node.Outputs[0] = nil
		y.Become(node.Out(0).Reshape(x.Dims()))
	}
	return drop("spatial", "is_test")(node)
}

// upgradeGroupNorm repeats each group's scale and bias for its channels.
func upgradeGroupNorm(node *ir.Node) error {
	groups := ir.Ints(node.Int("num_groups", 1))
	shape := ir.Concat(0, groups, ir.Op("Shape", node.In(0)).Slice(0, 1, 2).Div(groups))
	for i := 1; i <= 2; i++ {
		node.Inputs[i] = node.Inputs[i].Unsqueeze(1).Expand(shape).ReshapeTo(-1)
	}
	return nil
}

func upgradeGridSample(node *ir.Node) error {
	if mode, ok := map[string]string{"bilinear": "linear", "bicubic": "cubic"}[node.Text("mode", "")]; ok {
		node.With("mode", mode)
	}
	return nil
}

func upgradeRoiAlign(node *ir.Node) error {
	node.With("coordinate_transformation_mode", "output_half_pixel")
	return nil
}

// upgradeUpsample serves Upsample and the first Resize, whose nearest mode rounds down when it
// enlarges and up when it shrinks.
func upgradeUpsample(node *ir.Node) error {
	scales := node.In(1)
	switch {
	case node.Has("scales"):
		scales = ir.Floats(node.Floats("scales")...)
	case node.Has("height_scale"):
		scales = ir.Floats(1, 1, node.Float("height_scale", 1), node.Float("width_scale", 1))
	case scales == nil:
		return errors.New("it has no scales")
	}
	mode, rounding := node.Text("mode", "nearest"), "floor"
	if mode == "bilinear" {
		mode = "linear"
	}
	if known := scales.Constant(); mode == "nearest" && known != nil && known.Len() > 0 && slices.Min(known.Float32s()) < 1 {
		if slices.Max(known.Float32s()) > 1 {
			return errors.New("it both shrinks and enlarges, which no later opset can express: export at opset 11 or later")
		}
		rounding = "ceil"
	}
	node.Op, node.Inputs, node.Attributes = "Resize", []*ir.Value{node.In(0), nil, scales}, nil
	node.With("mode", mode).With("nearest_mode", rounding).With("coordinate_transformation_mode", "asymmetric")
	return nil
}

// upgradeResize leaves out the empty tensors that stood for missing inputs.
func upgradeResize(node *ir.Node) error {
	for i := 1; i < len(node.Inputs); i++ {
		if data := node.Inputs[i].Constant(); data != nil && data.Len() == 0 {
			node.Inputs[i] = nil
		}
	}
	return nil
}
