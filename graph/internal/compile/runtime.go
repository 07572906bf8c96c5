package compile

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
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

// predictsWithCustomOps holds for a model with large float weights, which are inputs that the runtime cannot pack.
// Under Embed only matrices are, so those must be most of the model, and worth holding once. Other models
// give the same bits as their exports.
func predictsWithCustomOps(t *task) bool {
	if t.Loss.Kind == loss.NextToken && !t.Embed {
		return true
	}
	matrices, others := 0, 0
	for _, w := range t.model.Weights {
		shape := onnxfile.Shape(w.Tensor)
		switch size := tensor.Elements(shape); {
		case w.Quantized:
			return false
		case size < custom.FewestFrozenValues:
		case len(shape) == 2 || !t.Embed:
			matrices += size
		default:
			others += size
		}
	}
	const worthHoldingOnce = 1 << 21
	return matrices > others && (!t.Embed || matrices >= worthHoldingOnce)
}
