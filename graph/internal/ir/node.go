package ir

import "slices"

// Node is one use of an operator.
type Node struct {
	Name string
	// Domain is empty for the standard operators.
	Domain string
	Op     string
	// Inputs and Outputs hold nil where an optional one is left out.
	Inputs  []*Value
	Outputs []*Value
	// Attributes holds values of type int, float64, string, []int, []float64, []string,
	// tensor.DType, *tensor.Tensor and *Body. Any other kind stays an *onnxpb.AttributeProto.
	Attributes map[string]any
	// Opset is the version that the model wrote the node in. It is 0 for nodes built here.
	Opset int
	// Position counts the model's nodes in the order in which they were read.
	Position int
}

// Op applies a standard operator and returns its first output.
func Op(op string, inputs ...*Value) *Value { return NewNode(op, inputs...).Out(0) }

// NewNode returns a standard operator's node. [Node.Out] gives it outputs.
func NewNode(op string, inputs ...*Value) *Node { return &Node{Op: op, Inputs: slices.Clone(inputs)} }

// With sets an attribute of the node that produces v, and returns v.
func (v *Value) With(name string, attribute any) *Value {
	v.Producer.With(name, attribute)
	return v
}

// With sets an attribute and returns n.
func (n *Node) With(name string, attribute any) *Node {
	if n.Attributes == nil {
		n.Attributes = map[string]any{}
	}
	n.Attributes[name] = attribute
	return n
}

// Operator returns the operator's name, after its domain if that is not the standard one.
func (n *Node) Operator() string {
	if n.Domain == "" {
		return n.Op
	}
	return n.Domain + "." + n.Op
}

// Label returns the name by which a user can find the node: its own, or else its output's.
func (n *Node) Label() string {
	if n.Name != "" {
		return n.Name
	}
	for _, output := range n.Outputs {
		if output != nil && output.Name != "" {
			return output.Name
		}
	}
	return n.Op
}

// In returns input i, or nil if it is left out.
func (n *Node) In(i int) *Value {
	if i >= len(n.Inputs) {
		return nil
	}
	return n.Inputs[i]
}

// Out returns output i, and adds it to the node if it was left out.
func (n *Node) Out(i int) *Value {
	for len(n.Outputs) <= i {
		n.Outputs = append(n.Outputs, nil)
	}
	if n.Outputs[i] == nil {
		n.Outputs[i] = &Value{Producer: n}
	}
	return n.Outputs[i]
}

// Outs returns the first count outputs, adding those that were left out.
func (n *Node) Outs(count int) []*Value {
	outputs := make([]*Value, count)
	for i := range outputs {
		outputs[i] = n.Out(i)
	}
	return outputs
}

// Apply returns a node with n's operator and attributes, other inputs, and no outputs yet.
func (n *Node) Apply(inputs ...*Value) *Node {
	applied := NewNode(n.Op, inputs...)
	applied.Domain = n.Domain
	for name, attribute := range n.Attributes {
		applied.With(name, attribute)
	}
	return applied
}

// Has reports whether an attribute is set.
func (n *Node) Has(name string) bool { return n.Attributes[name] != nil }

// Int returns an attribute, or fallback if it is not set.
func (n *Node) Int(name string, fallback int) int { return attribute(n, name, fallback) }

// Float returns an attribute, or fallback if it is not set.
func (n *Node) Float(name string, fallback float64) float64 { return attribute(n, name, fallback) }

// Text returns a string attribute, or fallback if it is not set.
func (n *Node) Text(name, fallback string) string { return attribute(n, name, fallback) }

// Ints returns a copy of an attribute, or nil if it is not set.
func (n *Node) Ints(name string) []int { return slices.Clone(attribute[[]int](n, name, nil)) }

// Floats returns a copy of an attribute, or nil if it is not set.
func (n *Node) Floats(name string) []float64 { return slices.Clone(attribute[[]float64](n, name, nil)) }

// Texts returns a copy of an attribute of strings, or nil if it is not set.
func (n *Node) Texts(name string) []string { return slices.Clone(attribute[[]string](n, name, nil)) }

// Body returns a graph attribute, or nil if it is not set.
func (n *Node) Body(name string) *Body { return attribute[*Body](n, name, nil) }

func attribute[T any](n *Node, name string, fallback T) T {
	if value, ok := n.Attributes[name].(T); ok {
		return value
	}
	return fallback
}

func (n *Node) isIdentity() bool {
	return n.Op == "Identity" && n.Domain == "" && len(n.Inputs) == 1 && n.Inputs[0] != nil
}
