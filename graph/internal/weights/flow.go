package weights

import (
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// use is one input of one node.
type use struct {
	node  *ir.Node
	index int
}

func (u use) op() string { return u.node.Op }

func (u use) operand() *ir.Value { return u.node.In(u.index) }

// other returns the other input of an operator that has two.
func (u use) other() *ir.Value { return u.node.In(1 - min(u.index, 1)) }

// Flow knows how values move through a graph, its bodies included.
type Flow struct {
	table   autodiff.Table
	outputs []*ir.Value
	nodes   []*ir.Node
	readers map[*ir.Value][]use
	// data holds the values that follow the elements of the model's inputs, and not just their shapes.
	data map[*ir.Value]bool
	// processed holds those of them that come after a layer, a norm or a reduction.
	processed map[*ir.Value]bool
}

// Trace reads a graph whose weights are still constants. The result stays true of the graph as it
// was, whatever is rewritten later.
func Trace(g *ir.Graph, table autodiff.Table) *Flow {
	f := &Flow{table: table, outputs: g.Roots(), readers: map[*ir.Value][]use{}, data: map[*ir.Value]bool{}, processed: map[*ir.Value]bool{}}
	mark(f.data, g.Inputs)
	f.add(g.Nodes())
	return f
}

func (f *Flow) add(nodes []*ir.Node) {
	for _, node := range nodes {
		bodies := node.Bodies()
		for _, body := range bodies {
			mark(f.data, body.Inputs)
			mark(f.processed, body.Inputs)
			f.add(body.Nodes())
		}
		f.nodes = append(f.nodes, node)
		for i, input := range node.Inputs {
			if input == nil {
				continue
			}
			f.readers[input] = append(f.readers[input], use{node, i})
			if f.data[input] && !readsOnlyShape(use{node, i}) {
				mark(f.data, node.Outputs)
			}
			if f.processes(use{node, i}) {
				mark(f.processed, node.Outputs)
			}
		}
		if len(bodies) > 0 {
			mark(f.data, node.Outputs)
			mark(f.processed, node.Outputs)
		}
	}
}

// processes reports whether a node's result is more than a prepared input, because of this operand.
func (f *Flow) processes(u use) bool {
	if !f.data[u.operand()] {
		return u.role() != noRole && (u.op() != "Gather" || f.data[u.other()])
	}
	reduces := strings.HasPrefix(u.op(), "Reduce") && u.op() != "ReduceProd" || strings.Contains(u.op(), "Normaliz") || strings.Contains(u.op(), "Pool")
	return !readsOnlyShape(u) && (f.processed[u.operand()] || reduces && u.op() != "StringNormalizer")
}

func mark(set map[*ir.Value]bool, values []*ir.Value) {
	for _, v := range values {
		if v != nil {
			set[v] = true
		}
	}
}

func readsOnlyShape(u use) bool {
	return u.op() == "Shape" || u.op() == "Size" || u.op() == "CastLike" && u.index == 1
}

// discrete lists the operators whose results are integers or booleans, whatever they read.
var discrete = setOf("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "IsNaN", "IsInf", "ArgMax", "ArgMin", "NonZero")

// passesGradient reports whether a gradient can reach this input.
func (f *Flow) passesGradient(u use) bool {
	operator := f.table[u.node.Operator()]
	toInteger := u.op() == "Cast" && !tensor.DType(u.node.Int("to", 1)).IsFloat()
	return !readsOnlyShape(u) && !discrete[u.op()] && !toInteger && !operator.Flat && !slices.Contains(operator.Settings, u.index)
}

// upstream returns the values from which a gradient's path leads to one of roots.
func (f *Flow) upstream(roots []*ir.Value) map[*ir.Value]bool {
	reached := map[*ir.Value]bool{}
	mark(reached, roots)
	for _, node := range slices.Backward(f.nodes) {
		if !slices.ContainsFunc(node.Outputs, func(v *ir.Value) bool { return reached[v] }) {
			continue
		}
		for i, input := range node.Inputs {
			if input != nil && f.passesGradient(use{node, i}) {
				reached[input] = true
			}
		}
		for _, body := range node.Bodies() {
			mark(reached, body.Outputs)
		}
	}
	return reached
}

// path is what happens to a stored tensor until it meets data.
type path struct {
	// steps are the operators that prepare it from constants and shapes alone.
	steps []use
	// ends are where it, or something made from it, meets data.
	ends []use
}

// maxSteps keeps the cost of a graph that is all constants from growing with its square.
const maxSteps = 1000

func (f *Flow) follow(weight *ir.Value) path {
	var p path
	seen := map[*ir.Node]bool{}
	for queue := []*ir.Value{weight}; len(queue) > 0 && len(p.steps) < maxSteps; queue = queue[1:] {
		for _, u := range f.readers[queue[0]] {
			switch {
			case readsOnlyShape(u):
			case slices.ContainsFunc(u.node.Outputs, func(v *ir.Value) bool { return f.data[v] }):
				p.ends = append(p.ends, u)
			case !seen[u.node]:
				seen[u.node] = true
				p.steps = append(p.steps, u)
				if f.passesGradient(u) {
					queue = append(queue, u.node.Outputs...)
				}
			}
		}
	}
	return p
}

// find returns the first of the steps, and then of the ends, for which match is true.
func (p path) find(match func(use) bool) (use, bool) {
	for _, u := range slices.Concat(p.steps, p.ends) {
		if match(u) {
			return u, true
		}
	}
	return use{}, false
}

func (p path) passes(ops ...string) bool {
	return slices.ContainsFunc(p.steps, func(u use) bool { return slices.Contains(ops, u.op()) })
}

// layout lists the operators that only move or relabel elements.
var layout = setOf("Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Slice", "Pad")

var arithmetic = setOf("Add", "Sub", "Mul", "Div")

// dataInput returns the one input of a node that carries data, if there is only one.
func (f *Flow) dataInput(node *ir.Node) *ir.Value {
	var only *ir.Value
	for i, input := range node.Inputs {
		if f.data[input] && !readsOnlyShape(use{node, i}) {
			if only != nil {
				return nil
			}
			only = input
		}
	}
	return only
}

// origin steps back from data over layout and over arithmetic with constants. It returns the node
// where that stops, or nil at an input of the model.
func (f *Flow) origin(v *ir.Value) *ir.Node {
	for v != nil && v.Producer != nil {
		node := v.Producer
		if v = f.dataInput(node); v == nil || !layout[node.Op] && !arithmetic[node.Op] {
			return node
		}
	}
	return nil
}

func setOf(names ...string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
