package autodiff

import (
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// foldConstants replaces the integers that follow from constants and static dimensions by what the
// probe saw. Exporters compute even fixed axes and pads with nodes. It reports whether any changed.
func (e *Engine) foldConstants(roots []*ir.Value) bool {
	fixed := map[*ir.Value]bool{}
	varying := func(v *ir.Value) bool { return v != nil && v.Const == nil && !fixed[v] }
	folded := false
	for _, node := range ir.Sorted(roots...) {
		if isRandom(node) || len(node.Bodies()) > 0 || slices.ContainsFunc(node.Inputs, varying) && !readsStaticDims(node) {
			continue
		}
		for _, output := range node.Outputs {
			if output == nil || output.Producer != node {
				continue
			}
			fixed[output] = true
			if data := e.observedTensor(output); data != nil {
				output.Become(ir.Const(data))
				folded = true
			}
		}
	}
	return folded
}

func (e *Engine) observedTensor(v *ir.Value) *tensor.Tensor {
	values, ok := e.observed[v]
	if !ok || v.Source() != v {
		return nil
	}
	data, err := ir.Ints(values...).Const.Convert(v.DType)
	if err == nil {
		data, err = data.Reshape(v.Seen...)
	}
	if err != nil {
		return nil
	}
	return data
}

// readsStaticDims reports whether a node only picks out dimensions that are static.
func readsStaticDims(node *ir.Node) bool {
	switch node.Operator() {
	case "Shape":
		return !slices.Contains(reportedDims(node), tensor.Dynamic)
	case "Size":
		return node.In(0).Static()
	case "Gather":
		shape := node.In(0).From("Shape")
		indices, known := node.In(1).ConstInts()
		if shape == nil || !known {
			return false
		}
		dims := reportedDims(shape)
		return !slices.ContainsFunc(indices, func(i int) bool { return dims[(i+len(dims))%len(dims)] == tensor.Dynamic })
	}
	return false
}

// reportedDims returns what is certain of a Shape node's result.
func reportedDims(shape *ir.Node) []int {
	x := shape.In(0).Source()
	bound := func(name string, fallback int) int { return max(0, min(x.Axis(shape.Int(name, fallback)), x.Rank())) }
	start := bound("start", 0)
	return x.Shape[start:max(start, bound("end", x.Rank()))]
}

func isRandom(node *ir.Node) bool {
	return strings.HasPrefix(node.Op, "Random") || slices.Contains([]string{"Bernoulli", "Multinomial", "Dropout"}, node.Op)
}
