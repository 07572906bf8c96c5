package ir

import "slices"

// WorkingOpset is the version of the standard operators in which nodes are built. A newer model
// keeps its own version, since later ones only add operators and element types.
const WorkingOpset = 21

// Graph is a set of inputs and the outputs computed from them.
type Graph struct {
	Inputs  []*Value
	Outputs []Output
	// Checks are computed on every run for the error that they may raise.
	Checks []*Value
	// Opsets holds the version of each domain that the model imports.
	Opsets map[string]int

	named     map[string]*Value
	nodesRead int
}

// Output is a value that a graph returns under a name. The name must not be an input's.
type Output struct {
	Name  string
	Value *Value
	// Shaped declares the value's shape, and not just its type.
	Shaped bool
}

// Value returns the value that the model calls name, or nil. Constants within bodies are found too.
func (g *Graph) Value(name string) *Value { return g.named[name] }

// Output returns the value that the graph returns under a name, or nil.
func (g *Graph) Output(name string) *Value {
	if at := slices.IndexFunc(g.Outputs, func(o Output) bool { return o.Name == name }); at >= 0 {
		return g.Outputs[at].Value
	}
	return nil
}

// Promote turns a constant into an input, with its data as the example.
func (g *Graph) Promote(v *Value) {
	if v.Const != nil {
		v.Example, v.Const = v.Const, nil
		g.Inputs = append(g.Inputs, v)
	}
}

// Roots returns the values that a run computes: the outputs and the checks.
func (g *Graph) Roots() []*Value {
	roots := make([]*Value, 0, len(g.Outputs)+len(g.Checks))
	for _, output := range g.Outputs {
		roots = append(roots, output.Value)
	}
	return append(roots, g.Checks...)
}

// Nodes returns the nodes that the roots need, each after those that it reads.
func (g *Graph) Nodes() []*Node { return Sorted(g.Roots()...) }

// DropUnusedInputs removes the inputs that no root needs.
func (g *Graph) DropUnusedInputs() {
	used := Leaves(g.Roots()...)
	g.Inputs = slices.DeleteFunc(g.Inputs, func(v *Value) bool { return !used[v] })
}

// Sorted returns the nodes that the roots need, each after those that it reads. It does not list
// the nodes within bodies.
func Sorted(roots ...*Value) []*Node { return SortedAfter(nil, roots...) }

// SortedAfter is like [Sorted], but takes the values for which given is true as given.
func SortedAfter(given func(*Value) bool, roots ...*Value) []*Node {
	var order []*Node
	visited := map[*Node]bool{}
	var visit func(v *Value)
	visit = func(v *Value) {
		if v == nil || v.Producer == nil || visited[v.Producer] || given != nil && given(v) {
			return
		}
		visited[v.Producer] = true
		for _, read := range v.Producer.Reads() {
			visit(read)
		}
		order = append(order, v.Producer)
	}
	for _, root := range roots {
		visit(root)
	}
	return order
}

// Leaves returns the inputs and constants that the roots need.
func Leaves(roots ...*Value) map[*Value]bool {
	leaves := map[*Value]bool{}
	note := func(values []*Value) {
		for _, v := range values {
			if v != nil && v.Producer == nil {
				leaves[v] = true
			}
		}
	}
	note(roots)
	for _, node := range Sorted(roots...) {
		note(node.Reads())
	}
	return leaves
}

// Walk calls visit on every node that the roots need, those within bodies included.
func Walk(roots []*Value, visit func(*Node)) { walk(Sorted(roots...), visit) }

func walk(nodes []*Node, visit func(*Node)) {
	for _, node := range nodes {
		for _, body := range node.Bodies() {
			walk(body.Nodes(), visit)
		}
		visit(node)
	}
}
