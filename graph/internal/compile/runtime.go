package compile

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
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
