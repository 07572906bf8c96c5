package compile

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// soundMinorVersion is the first ONNX Runtime 1.x that is known to compute doubtfulOperators as the
// standard says. Version 1.24 does not, so its outputs and our gradients would disagree.
const soundMinorVersion = 31

var doubtfulOperators = []string{"Attention", "LRN", "RNN"}

func warnOfOldRuntime(rt autodiff.Runtime, g *ir.Graph, d *draft) {
	versioned, ok := rt.(interface{ Version() string })
	if !ok {
		return
	}
	var minor int
	if _, err := fmt.Sscanf(versioned.Version(), "1.%d", &minor); err != nil || minor >= soundMinorVersion {
		return
	}
	ir.Walk(g.Roots(), func(node *ir.Node) {
		if slices.Contains(doubtfulOperators, node.Operator()) {
			d.warn(fmt.Sprintf("ONNX Runtime %s may compute %s wrongly; use 1.%d or later for this model",
				versioned.Version(), node.Op, soundMinorVersion))
		}
	})
}

// predictsFasterWithCustomOps holds for a model with large float weights. Where those are embedded, the
// runtime packs them, and only attention gains. Other models give the same bits as their exports.
func predictsFasterWithCustomOps(t *task, g *ir.Graph) bool {
	if t.Loss.Kind == loss.NextToken {
		return !t.Embed
	}
	isLarge := func(w weights.Weight) bool {
		return tensor.Elements(onnxfile.Shape(w.Tensor)) >= custom.FewestFrozenValues
	}
	isQuantized := func(w weights.Weight) bool { return w.Quantized }
	attends := func(node *ir.Node) bool {
		return node.Operator() == "MatMul" && (node.In(0).From("Softmax") != nil || node.In(0).From("Where") != nil)
	}
	return slices.ContainsFunc(t.model.Weights, isLarge) && !slices.ContainsFunc(t.model.Weights, isQuantized) &&
		(!t.Embed || slices.ContainsFunc(g.Nodes(), attends))
}
