package network

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// The field numbers of ONNX's schema. Its generated types are private to package graph.
const (
	modelIRVersion, modelGraph, modelOpset, opsetVersion            = 1, 7, 8, 2
	graphNode, graphName, graphInitializer, graphInput, graphOutput = 1, 2, 5, 11, 12
	nodeInput, nodeOutput, nodeName, nodeOperator, nodeAttribute    = 1, 2, 3, 4, 5
	attributeName, attributeInt, attributeTensor, attributeType     = 1, 3, 5, 20
	tensorDim, tensorType, tensorName, tensorRawData                = 1, 2, 8, 9
	valueName, valueType, typeOfTensor, typeElement, typeShape      = 1, 2, 1, 1, 2
	shapeDim, dimValue, dimName                                     = 1, 1, 2
)

// The values of AttributeProto.type.
const typeInt, typeTensor = 2, 4

// message is an encoded protobuf message. Each method appends a field.
type message []byte

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) text(field protowire.Number, value string) message {
	return m.bytes(field, []byte(value))
}

func (m message) number(field protowire.Number, value int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(value))
}

func nodeProto(operator, output string) message {
	return message{}.text(nodeOperator, operator).text(nodeName, "make_"+output).text(nodeOutput, output)
}

func tensorProto(name string, t *tensor.Tensor) message {
	m := message{}.text(tensorName, name).number(tensorType, int(t.DType()))
	for _, dim := range t.Shape() {
		m = m.number(tensorDim, dim)
	}
	return m.bytes(tensorRawData, t.Bytes())
}

func valueInfo(name string, dtype tensor.DType, shape []int) message {
	var dims message
	for _, size := range shape {
		dim := message{}.number(dimValue, size)
		if size == tensor.Dynamic {
			dim = message{}.text(dimName, "batch")
		}
		dims = dims.bytes(shapeDim, dim)
	}
	ofTensor := message{}.number(typeElement, int(dtype)).bytes(typeShape, dims)
	return message{}.text(valueName, name).bytes(valueType, message{}.bytes(typeOfTensor, ofTensor))
}
