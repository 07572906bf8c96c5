package autodiff

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Fusion computes a node's first output from values further back, in place of the nodes between.
// If anything else reads those nodes, they still run, and pass on their own share of the gradient.
type Fusion struct {
	Output *ir.Value
	// Inputs lists all that the output depends on and that may vary. It may hold nil.
	Inputs []*ir.Value
	// Gradients returns one for each input, in its shape.
	Gradients func(dy *ir.Value) []*ir.Value
}

// fuse reports whether a fusion has taken over a node, in both passes. Nodes must come to it last
// first, so that a rule finds those before its own as the model wrote them.
func (e *Engine) fuse(c *Call) bool {
	rule, w := e.table[c.Operator()].Fuse, c.walk
	hasGradient := func(v *ir.Value) bool { return w.gradientOf(v) != nil }
	if rule == nil || !e.mode.CustomOps || c.Y == nil || c.Y.DType != tensor.Float32 || !hasFacts(c.Node) ||
		slices.ContainsFunc(c.Outputs[1:], hasGradient) {
		return false
	}
	fusion := rule(c)
	if fusion == nil {
		return false
	}
	c.Replace(fusion.Output)
	if dy := w.gradientOf(c.Y); dy != nil {
		gradients := fusion.Gradients(dy)
		nameAfter(c.Node, "/grad", gradients)
		for i, input := range fusion.Inputs {
			if w.varies[input] {
				w.add(input, gradients[i])
			}
		}
	}
	return true
}
