package normalize

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// The forms here are standard, but ONNX Runtime refuses to run them.

// padDilatedConv spells out the automatic padding of a dilated convolution of stride 1, which is
// how PyTorch's TorchScript exporter writes padding="same".
func padDilatedConv(node *ir.Node) error {
	mode, dilations, kernel := node.Text("auto_pad", ""), node.Ints("dilations"), node.Ints("kernel_shape")
	if weight := node.In(1).Source(); kernel == nil && weight.Static() && weight.Rank() > 2 {
		kernel = weight.Shape[2:]
	}
	aboveOne := func(n int) bool { return n > 1 }
	if mode != "SAME_UPPER" && mode != "SAME_LOWER" || len(kernel) != len(dilations) ||
		!slices.ContainsFunc(dilations, aboveOne) || slices.ContainsFunc(node.Ints("strides"), aboveOne) {
		return nil
	}
	var before, after []int
	for i, dilation := range dilations {
		total := (kernel[i] - 1) * dilation
		before, after = append(before, total/2), append(after, total-total/2)
	}
	if mode == "SAME_LOWER" {
		before, after = after, before
	}
	node.With("pads", append(before, after...))
	return drop("auto_pad")(node)
}

// putSequenceFirst rewrites a recurrent node whose batch comes first.
func putSequenceFirst(node *ir.Node) error {
	if node.Int("layout", 0) == 0 {
		return nil
	}
	const sequence, initialHidden, initialMemory = 0, 5, 6
	for _, i := range []int{sequence, initialHidden, initialMemory} {
		if node.In(i) != nil {
			node.Inputs[i] = node.Inputs[i].Transpose(1, 0, 2)
		}
	}
	for i, output := range node.Outputs {
		if output == nil {
			continue
		}
		order := []int{1, 0, 2}
		if i == sequence {
			order = []int{2, 0, 1, 3}
		}
		node.Outputs[i] = nil
		output.Become(node.Out(i).Transpose(order...))
	}
	return drop("layout")(node)
}
