package autodiff

import (
	"context"
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// Call is what a [Rule] knows of one node. Its inputs, outputs and their gradients all have facts.
type Call struct {
	*ir.Node
	// X is the first input and Y the first output. DY is the gradient of Y, in gradient rules only.
	X, Y, DY *ir.Value
	Mode     Mode

	ctx     context.Context
	engine  *Engine
	walk    *walk
	refused bool
	// delivered is set once the first input has its gradient as rows or as a part.
	delivered bool
}

func (e *Engine) newCall(ctx context.Context, node *ir.Node, w *walk) *Call {
	return &Call{Node: node, X: node.In(0), Y: outputOf(node, 0), Mode: e.mode, ctx: ctx, engine: e, walk: w}
}

// Wants reports whether input i needs a gradient.
func (c *Call) Wants(i int) bool { return c.walk != nil && c.walk.wants(c.Node, i) }

// Varies reports whether v depends, differentiably, on a trained weight.
func (c *Call) Varies(v *ir.Value) bool { return c.walk != nil && c.walk.varies[v] }

// HasGrad reports whether any gradient reaches output i.
func (c *Call) HasGrad(i int) bool { return c.walk.gradientOf(outputOf(c.Node, i)) != nil }

// Grad returns the gradient of output i, which is zeros if none reaches it.
func (c *Call) Grad(i int) *ir.Value {
	if c.HasGrad(i) {
		return c.walk.gradientOf(c.Outputs[i])
	}
	return gradientLike(ir.ZerosLike(c.Out(i)), c.Out(i))
}

// Refuse makes the node a blocker. It returns nil for the rule to return.
func (c *Call) Refuse(format string, arguments ...any) []*ir.Value {
	if !c.refused {
		c.refused = true
		c.engine.block(c.Node, fmt.Sprintf(format, arguments...))
	}
	return nil
}

// AddRows gives the gradient of the first input as rows to add at indices, if that input is a
// weight and rows were asked for. The rule then leaves that gradient nil.
func (c *Call) AddRows(indices, values *ir.Value) bool {
	c.delivered = c.walk.addRows(c.X, Rows{Indices: indices, Values: values})
	return c.delivered
}

// AddPart gives the gradient of the first input from start up to end along an axis. The
// rest is zero, and the rule leaves that gradient nil.
func (c *Call) AddPart(axis, start, end int, gradient *ir.Value) {
	nameAfter(c.Node, "/grad", []*ir.Value{gradient})
	c.walk.parts[c.X] = append(c.walk.parts[c.X], part{axis, start, end, gradient})
	c.delivered = true
}

// ReadBy reports whether one of the model's nodes, of the given operator, reads v on the way to the seeds.
func (c *Call) ReadBy(v *ir.Value, operator string) bool {
	isV := func(input *ir.Value) bool { return input != nil && input.Source() == v.Source() }
	return slices.ContainsFunc(c.walk.nodes, func(node *ir.Node) bool {
		return node.Opset != 0 && node.Operator() == operator && slices.ContainsFunc(node.Inputs, isV)
	})
}

// Seed returns the int64 [1] input that drives dropout, and a number that tells this use of it
// from the graph's others. The numbers are the same in every graph made from one model and mode.
func (c *Call) Seed() (seed *ir.Value, stream int) { return c.engine.nextStream() }

func outputOf(node *ir.Node, i int) *ir.Value {
	if i >= len(node.Outputs) {
		return nil
	}
	return node.Outputs[i]
}
