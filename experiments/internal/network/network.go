// Package network builds the experiments' small ONNX models, whose sizes depend on the data and on
// the run. The library then reads them like any other model.
package network

import (
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const (
	irVersion = 8
	opset     = 18
)

// Builder collects a graph. Values are known by their names, which its methods return. The zero
// value is an empty graph.
type Builder struct {
	graph message
	nodes int
}

// Attributes are a node's integer attributes, such as "axis".
type Attributes map[string]int

// Input declares an input. Its dimensions of tensor.Dynamic are the batch.
func (b *Builder) Input(name string, dtype tensor.DType, shape ...int) string {
	b.graph = b.graph.bytes(graphInput, valueInfo(name, dtype, shape))
	return name
}

// Output makes value a float32 output of the given name.
func (b *Builder) Output(name, value string, shape ...int) {
	b.node("Identity", name, nil, value)
	b.graph = b.graph.bytes(graphOutput, valueInfo(name, tensor.Float32, shape))
}

// Weight adds an initializer that is meant to be trained.
func (b *Builder) Weight(name string, values []float32, shape ...int) string {
	b.graph = b.graph.bytes(graphInitializer, tensorProto(name, tensor.MustNew(values, shape...)))
	return name
}

// Constant adds a Constant node.
func (b *Builder) Constant(value *tensor.Tensor) string {
	name := b.nextName("Constant")
	attribute := message{}.text(attributeName, "value").
		number(attributeType, typeTensor).bytes(attributeTensor, tensorProto("", value))
	b.graph = b.graph.bytes(graphNode, nodeProto("Constant", name).bytes(nodeAttribute, attribute))
	return name
}

// Op adds a node of opset 18 with one output.
func (b *Builder) Op(operator string, inputs ...string) string {
	return b.OpWith(operator, nil, inputs...)
}

// OpWith is like Op, with attributes.
func (b *Builder) OpWith(operator string, attributes Attributes, inputs ...string) string {
	name := b.nextName(operator)
	b.node(operator, name, attributes, inputs...)
	return name
}

// Model parses what has been built.
func (b *Builder) Model() (*graph.Model, error) {
	return graph.Parse(message{}.
		number(modelIRVersion, irVersion).
		bytes(modelGraph, slices.Clone(b.graph).text(graphName, "experiment")).
		bytes(modelOpset, message{}.number(opsetVersion, opset)))
}

func (b *Builder) nextName(operator string) string {
	b.nodes++
	return fmt.Sprintf("%s_%d", operator, b.nodes)
}

func (b *Builder) node(operator, output string, attributes Attributes, inputs ...string) {
	node := nodeProto(operator, output)
	for _, input := range inputs {
		node = node.text(nodeInput, input)
	}
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		attribute := message{}.text(attributeName, name).number(attributeType, typeInt).number(attributeInt, attributes[name])
		node = node.bytes(nodeAttribute, attribute)
	}
	b.graph = b.graph.bytes(graphNode, node)
}
