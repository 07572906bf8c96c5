package normalize

import "github.com/onnxtrain/onnxtrain/graph/internal/ir"

// putSequenceFirst rewrites a recurrent node whose batch comes first, which ONNX Runtime cannot run.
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
