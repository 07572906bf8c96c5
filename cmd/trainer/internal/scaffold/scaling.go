package scaffold

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/onnxtrain/onnxtrain/graph"
)

// The few fields of ONNX's schema that are read here. The generated types are private to package graph.
const (
	modelGraph   = 7
	graphNode    = 1
	nodeInput    = 1
	nodeOutput   = 2
	nodeOperator = 4
)

// passing lists the operators that leave an input as raw as it was.
var passing = []string{"Add", "Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Sub", "Transpose", "Unsqueeze"}

// scalesInput reports whether the model starts by multiplying or dividing an input by a constant.
// Such a model expects raw values, and standardising them as well can keep it from learning.
func scalesInput(model *graph.Model) bool {
	raw, constant := map[string]bool{}, map[string]bool{}
	for _, input := range model.Inputs() {
		raw[input.Name] = input.DType.IsFloat()
	}
	for _, weight := range model.Weights() {
		constant[weight.Name] = !weight.Trainable
	}
	encoded, _ := model.Bytes() // a model too large for this has no nodes to go by
	for _, g := range fields(encoded, modelGraph) {
		for _, node := range fields(g, graphNode) {
			inputs, outputs, operator := fields(node, nodeInput), fields(node, nodeOutput), fields(node, nodeOperator)
			reads := func(set map[string]bool) bool {
				return slices.ContainsFunc(inputs, func(name []byte) bool { return set[string(name)] })
			}
			switch {
			case len(operator) != 1 || len(outputs) == 0 || !reads(raw):
			case slices.Contains(passing, string(operator[0])):
				raw[string(outputs[0])] = true
			case (string(operator[0]) == "Mul" || string(operator[0]) == "Div") && reads(constant):
				return true
			}
		}
	}
	return false
}

// fields returns the strings or messages that a message holds under a field number.
func fields(message []byte, wanted protowire.Number) [][]byte {
	var found [][]byte
	for {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return found
		}
		if number == wanted && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			found = append(found, value)
		}
		message = message[length:]
	}
}
