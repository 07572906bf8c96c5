package ir

import (
	"maps"
	"slices"
)

// Body is the graph that an If, a Loop or a Scan holds.
type Body struct {
	Inputs  []*Value
	Outputs []*Value
	// Captures are computed outside the body and read within it. Constants and the inputs of
	// enclosing graphs need not be listed.
	Captures []*Value
}

// NewBody returns the body of a Loop or a Scan. Whatever does not depend on its inputs is
// computed once, outside it. A Scan needs the rank of each output: see [Value.Like].
func NewBody(inputs, outputs []*Value) *Body {
	body := &Body{Inputs: inputs, Outputs: outputs}
	inside := setOf(inputs)
	capture := func(values []*Value) {
		for _, v := range values {
			if v != nil && !inside[v] {
				body.Captures = append(body.Captures, v)
			}
		}
	}
	for _, node := range Sorted(outputs...) {
		reads := node.Reads()
		if slices.ContainsFunc(reads, func(v *Value) bool { return inside[v] }) {
			capture(reads)
			maps.Copy(inside, setOf(node.Outputs))
		}
	}
	capture(outputs)
	return body
}

// Nodes returns the body's own nodes, each after those that it reads.
func (b *Body) Nodes() []*Node {
	captured := setOf(b.Captures)
	return SortedAfter(func(v *Value) bool { return captured[v] }, b.Outputs...)
}

// Free returns every value that the body reads from outside itself.
func (b *Body) Free() []*Value {
	var free []*Value
	listed := setOf(b.Inputs)
	note := func(values []*Value) {
		for _, v := range values {
			if v != nil && !listed[v] {
				listed[v] = true
				free = append(free, v)
			}
		}
	}
	for _, node := range b.Nodes() {
		note(node.Reads())
		maps.Copy(listed, setOf(node.Outputs))
	}
	note(b.Outputs)
	return free
}

// Inline returns the outputs of a fresh copy of the body, applied to arguments. The copy reads
// replacements in place of the free values that they are listed under.
func (b *Body) Inline(arguments []*Value, replacements map[*Value]*Value) []*Value {
	copies := copier{}
	maps.Copy(copies, replacements)
	for i, input := range b.Inputs {
		copies[input] = arguments[i]
	}
	copies.copyNodes(b)
	return copies.all(b.Outputs)
}

// Bodies returns the node's graph attributes, in the order of their names.
func (n *Node) Bodies() []*Body {
	var names []string
	for name, attribute := range n.Attributes {
		if _, ok := attribute.(*Body); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	var bodies []*Body
	for _, name := range names {
		bodies = append(bodies, n.Body(name))
	}
	return bodies
}

// Reads returns the node's inputs, followed by what its bodies read from outside.
func (n *Node) Reads() []*Value {
	reads := slices.Clip(n.Inputs)
	for _, body := range n.Bodies() {
		reads = append(reads, body.Free()...)
	}
	return reads
}

// copier maps values to their copies. A value that it does not list stands for itself.
type copier map[*Value]*Value

func (c copier) all(values []*Value) []*Value {
	copies := slices.Clone(values)
	for i, v := range values {
		if copied, ok := c[v]; ok {
			copies[i] = copied
		}
	}
	return copies
}

func (c copier) copyNodes(b *Body) {
	for _, node := range b.Nodes() {
		copied := node.Apply(c.all(node.Inputs)...)
		copied.Name, copied.Opset, copied.Position = node.Name, node.Opset, node.Position
		for name, attribute := range node.Attributes {
			if inner, ok := attribute.(*Body); ok {
				copied.With(name, c.copyBody(inner))
			}
		}
		for i, output := range node.Outputs {
			if output == nil {
				continue
			}
			if fresh := copied.Out(i); output.Producer == node {
				fresh.Name = output.Name
				c[output] = fresh
			}
		}
	}
}

func (c copier) copyBody(b *Body) *Body {
	for _, input := range b.Inputs {
		copied := *input
		c[input] = &copied
	}
	c.copyNodes(b)
	copied := &Body{Inputs: c.all(b.Inputs), Outputs: c.all(b.Outputs), Captures: c.all(b.Free())}
	for i, output := range copied.Outputs {
		if !slices.Contains(copied.Captures, output) {
			output.Like(b.Outputs[i])
		}
	}
	return copied
}

func setOf(values []*Value) map[*Value]bool {
	set := make(map[*Value]bool, len(values))
	for _, v := range values {
		if v != nil {
			set[v] = true
		}
	}
	return set
}
