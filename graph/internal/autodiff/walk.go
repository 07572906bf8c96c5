package autodiff

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// walk is the state of one backward pass.
type walk struct {
	table   Table
	request Request
	// nodes lists all that the seeds need, and path those of them that a gradient passes through.
	nodes, path []*ir.Node
	// varies holds the values that depend differentiably on a weight.
	varies map[*ir.Value]bool

	terms map[*ir.Value][]*ir.Value
	parts map[*ir.Value][]part
	rows  map[*ir.Value][]Rows
}

func newWalk(table Table, request Request) *walk {
	w := &walk{
		table: table, request: request, varies: map[*ir.Value]bool{},
		parts: map[*ir.Value][]part{}, terms: map[*ir.Value][]*ir.Value{}, rows: map[*ir.Value][]Rows{},
	}
	w.nodes = ir.Sorted(w.roots()...)
	w.markVarying()
	w.findPath()
	return w
}

func (w *walk) roots() []*ir.Value {
	roots := make([]*ir.Value, len(w.request.Seeds))
	for i, seed := range w.request.Seeds {
		roots[i] = seed.Value
	}
	return roots
}

func (w *walk) markVarying() {
	for _, weight := range w.request.Weights {
		w.varies[weight] = true
	}
	for _, node := range w.nodes {
		wanted := w.wanted(node)
		if len(wanted) == 0 {
			continue
		}
		rounds := w.table[node.Operator()].Rounds
		quantized := rounds || slices.ContainsFunc(wanted, isInteger)
		for i, output := range node.Outputs {
			if output != nil && output.Producer == node && (i == 0 && quantized || !rounds && !isInteger(output)) {
				w.varies[output] = true
			}
		}
	}
}

// isInteger is false of a value without a type, which is a sequence or has not been probed yet.
func isInteger(v *ir.Value) bool { return v.DType != 0 && !v.DType.IsFloat() }

// gradientLike records that a gradient has the shape of v. It is a float even if v is quantised.
func gradientLike(gradient, v *ir.Value) *ir.Value {
	if gradient.Like(v); isInteger(v) {
		gradient.DType = tensor.Float32
	}
	return gradient
}

func (w *walk) findPath() {
	needed := map[*ir.Value]bool{}
	for _, root := range w.roots() {
		needed[root] = w.varies[root]
	}
	for _, node := range slices.Backward(w.nodes) {
		if slices.ContainsFunc(node.Outputs, func(v *ir.Value) bool { return needed[v] && v.Producer == node }) {
			w.path = append(w.path, node)
			for _, input := range w.wanted(node) {
				needed[input] = true
			}
		}
	}
	slices.Reverse(w.path)
}

// wanted returns the values that a node reads and passes a gradient to.
func (w *walk) wanted(node *ir.Node) []*ir.Value {
	var wanted []*ir.Value
	for i, input := range node.Reads() {
		if w.passes(node, i, input) {
			wanted = append(wanted, input)
		}
	}
	return wanted
}

func (w *walk) wants(node *ir.Node, i int) bool {
	reads := node.Reads()
	return i < len(reads) && w.passes(node, i, reads[i])
}

func (w *walk) passes(node *ir.Node, i int, input *ir.Value) bool {
	if !w.varies[input] {
		return false
	}
	operator := w.table[node.Operator()]
	return !operator.Flat && !slices.Contains(operator.Settings, i)
}

// severed returns the refused nodes that turn a varying value into integers, as a classifier
// does. The walk never meets them, and would report a gradient of zero.
func (w *walk) severed() []*ir.Node {
	return slices.DeleteFunc(slices.Clone(w.nodes), func(node *ir.Node) bool {
		first := outputOf(node, 0)
		return w.table[node.Operator()].Refusal == "" || len(w.wanted(node)) == 0 || first == nil || w.varies[first]
	})
}

// known reports whether the rules will find facts on every value that they are given.
func (w *walk) known() bool {
	return !slices.ContainsFunc(w.path, func(node *ir.Node) bool { return !hasFacts(node) })
}

func hasFacts(node *ir.Node) bool {
	unknown := func(v *ir.Value) bool { return v != nil && !v.Known() }
	return !slices.ContainsFunc(node.Reads(), unknown) && !slices.ContainsFunc(node.Outputs, unknown)
}

func (w *walk) add(v, gradient *ir.Value) { w.terms[v] = append(w.terms[v], gradientLike(gradient, v)) }

// gradientOf returns the sum of the terms that have reached v, or nil if none has.
func (w *walk) gradientOf(v *ir.Value) *ir.Value {
	terms := append(w.terms[v], joinParts(v, w.parts[v])...)
	delete(w.parts, v)
	if len(terms) == 0 {
		return nil
	}
	sum := gradientLike(terms[0], v)
	for _, term := range terms[1:] {
		sum = gradientLike(sum.Add(term), v)
	}
	w.terms[v] = []*ir.Value{sum}
	return sum
}

func (w *walk) addRows(table *ir.Value, rows Rows) bool {
	weight := table.Source()
	if !w.request.Rows || !slices.Contains(w.request.Weights, weight) {
		return false
	}
	w.rows[weight] = append(w.rows[weight], rows)
	return true
}
