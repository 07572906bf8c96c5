package goengine

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// The numbers of the fields of ONNX's messages that trim reads.
const (
	modelGraph, modelOpset                   = 7, 8
	opsetDomain, opsetVersion                = 1, 2
	graphNode, graphInitializer, graphOutput = 1, 5, 12
	nodeOperator, nodeAttribute, nodeDomain  = 4, 5, 7
	attributeTensor                          = 5
	tensorType                               = 2
	valueName                                = 1
)

// trim does what onnx-go cannot, as it hides operator sets and domains: it returns the standard
// operator set's version, and names every operator that the engine lacks.
//
// It also leaves out of the model what onnx-go would stumble on. Those are declared types, for which
// it allocates memory, and tensors of types that it refuses or misreads.
func trim(model message) (trimmed message, opset int, err error) {
	for entry := range model.all(modelOpset) {
		if isStandard(entry.first(opsetDomain)) {
			opset = entry.integer(opsetVersion)
		}
	}
	var kept message
	graph, lacking := model.first(modelGraph), map[string]bool{}
	for node := range graph.all(graphNode) {
		operator, domain := string(node.first(nodeOperator)), node.first(nodeDomain)
		if !isStandard(domain) {
			operator = string(domain) + "." + operator
		}
		if _, ok := operators[operator]; !ok {
			lacking[fmt.Sprintf("%q", operator)] = true
		}
		if constant := node.first(nodeAttribute).first(attributeTensor); constant == nil || readable(constant) {
			kept = kept.with(graphNode, node)
		}
	}
	if len(lacking) > 0 {
		return nil, 0, fmt.Errorf("%w: it lacks %s", ErrUnsupported, strings.Join(slices.Sorted(maps.Keys(lacking)), ", "))
	}
	for initializer := range graph.all(graphInitializer) {
		if readable(initializer) {
			kept = kept.with(graphInitializer, initializer)
		}
	}
	for output := range graph.all(graphOutput) {
		kept = kept.with(graphOutput, message{}.with(valueName, output.first(valueName)))
	}
	return message{}.with(modelGraph, kept), opset, nil
}

func isStandard(domain message) bool { return len(domain) == 0 || string(domain) == "ai.onnx" }

func readable(stored message) bool {
	return slices.Contains([]tensor.DType{tensor.Float32, tensor.Float64, tensor.Int32, tensor.Int64},
		tensor.DType(stored.integer(tensorType)))
}

// message is a serialised protobuf message that package graph wrote, and so is well formed.
type message []byte

// all yields each value of a field: a varint's own bytes, or the contents of anything longer.
func (m message) all(field protowire.Number) iter.Seq[message] {
	return func(yield func(message) bool) {
		for rest := m; len(rest) > 0; {
			number, kind, length := protowire.ConsumeField(rest)
			if length < 0 {
				return
			}
			contents := rest[protowire.SizeTag(number):length]
			if kind == protowire.BytesType {
				contents, _ = protowire.ConsumeBytes(contents)
			}
			if number == field && !yield(contents) {
				return
			}
			rest = rest[length:]
		}
	}
}

func (m message) first(field protowire.Number) message {
	for contents := range m.all(field) {
		return contents
	}
	return nil
}

func (m message) integer(field protowire.Number) int {
	n, _ := protowire.ConsumeVarint(m.first(field))
	return int(n)
}

func (m message) with(field protowire.Number, contents message) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), contents)
}
