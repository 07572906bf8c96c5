package autodiff

import (
	"context"
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// maxRounds bounds how deeply lowerings may nest, so that a faulty pair of them cannot spin.
const maxRounds = 64

// Seed is where a backward pass starts: a value, and its gradient in the same shape.
type Seed struct {
	Value    *ir.Value
	Gradient *ir.Value
}

// Request says what to differentiate.
type Request struct {
	Seeds []Seed
	// Weights are float32 inputs of the graph.
	Weights []*ir.Value
	// Rows lets the gradient of an embedding lookup be returned as rows.
	Rows bool
}

// Gradient is the sum of a dense part, which may be nil, and of rows.
type Gradient struct {
	Dense *ir.Value
	Rows  []Rows
}

// Rows holds int64 [n] indices into axis 0, never negative, and the [n, ...] values to add at them.
type Rows struct {
	Indices *ir.Value
	Values  *ir.Value
}

// Backward returns the gradient of each weight, as values that the caller may make outputs of the
// graph. An error is the runtime's. Nodes that cannot be differentiated are added to e.Blockers.
func (e *Engine) Backward(ctx context.Context, request Request) ([]Gradient, error) {
	w, err := e.lowerAll(ctx, request)
	if err != nil {
		return nil, err
	}
	for _, seed := range request.Seeds {
		w.add(seed.Value, seed.Gradient)
	}
	known := len(e.Blockers)
	for _, node := range slices.Backward(w.path) {
		e.differentiate(ctx, w, node)
	}
	slices.Reverse(e.Blockers[known:])
	e.speedUpFrozen(ctx, w)
	for _, node := range w.severed() {
		e.block(node, e.table[node.Operator()].Refusal)
	}
	gradients := make([]Gradient, len(request.Weights))
	for i, weight := range request.Weights {
		gradients[i] = Gradient{Dense: w.gradientOf(weight), Rows: w.rows[weight]}
	}
	return gradients, e.settlePins(ctx)
}

// lowerAll lowers until every node between the weights and the seeds has a gradient rule or is
// a blocker, and every value there has facts.
func (e *Engine) lowerAll(ctx context.Context, request Request) (*walk, error) {
	for range maxRounds {
		w := newWalk(e.table, request)
		if !w.known() || slices.ContainsFunc(w.nodes, e.awaitsRewrite) {
			if err := e.Probe(ctx, w.roots()...); err != nil {
				return nil, err
			}
			w = newWalk(e.table, request)
		}
		if e.rewrite(ctx, w.nodes) { // lowering may bring the model's nodes out of bodies
			continue
		}
		if !e.lower(ctx, w) || e.failure != nil {
			return w, e.failure
		}
	}
	return nil, fmt.Errorf("operators are nested more than %d deep", maxRounds)
}

// lower reports whether it replaced a node.
func (e *Engine) lower(ctx context.Context, w *walk) bool {
	changed := false
	for _, node := range w.path {
		rule := e.table[node.Operator()].Lower
		if rule == nil || e.blocked[node] {
			continue
		}
		call := e.newCall(ctx, node, w)
		if outputs := rule(call); outputs != nil && !call.refused {
			call.Replace(outputs...)
			changed = true
		}
	}
	return changed
}

// SpeedUp gives the nodes before some values their faster forms, in a graph that is not differentiated.
func (e *Engine) SpeedUp(ctx context.Context, values ...*ir.Value) {
	if e.mode.CustomOps {
		e.speedUpFrozen(ctx, &walk{table: e.table, nodes: ir.Sorted(values...), terms: map[*ir.Value][]*ir.Value{}})
	}
}

func (e *Engine) speedUpFrozen(ctx context.Context, w *walk) {
	for _, node := range slices.Backward(w.nodes) {
		call, rule := e.newCall(ctx, node, w), e.table[node.Operator()].Frozen
		if len(w.wanted(node)) == 0 && !e.fuse(call) && rule != nil && hasFacts(node) && node.Out(0).DType == tensor.Float32 {
			call.Replace(rule(call)...)
		}
	}
}

// differentiate passes the gradients of a node's outputs to its inputs. A blocker passes zeros,
// so that the walk goes on to find the others.
func (e *Engine) differentiate(ctx context.Context, w *walk, node *ir.Node) {
	if !slices.ContainsFunc(node.Outputs, func(v *ir.Value) bool { return w.gradientOf(v) != nil }) {
		return
	}
	call := e.newCall(ctx, node, w)
	if e.fuse(call) {
		return
	}
	gradients := e.applyRule(call)
	for i, input := range node.Reads() {
		switch {
		case !call.Wants(i) || i == 0 && call.delivered:
		case i >= len(gradients) || gradients[i] == nil:
			call.Refuse("it has no gradient for input %d (%q)", i, input.Name)
			w.add(input, ir.ZerosLike(input))
		case e.table[node.Operator()].Broadcasts:
			w.add(input, Unbroadcast(gradients[i], input, 0, node.Inputs...))
		default:
			w.add(input, gradients[i])
		}
	}
}

func (e *Engine) applyRule(call *Call) []*ir.Value {
	operator := e.table[call.Operator()]
	switch {
	case e.blocked[call.Node]:
		return nil
	case operator.Refusal != "":
		return call.Refuse("%s", operator.Refusal)
	case operator.Gradient == nil:
		return call.Refuse("no gradient is known for this operator")
	}
	if call.Y != nil && !call.Y.Sequence {
		call.DY = call.Grad(0)
	}
	gradients := operator.Gradient(call)
	if call.refused {
		return nil
	}
	nameAfter(call.Node, "/grad", gradients)
	return gradients
}
