package goengine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// trim does what onnx-go cannot, as it hides operator sets and domains: it returns the standard
// operator set's version, and names every operator that the engine lacks.
//
// It also leaves out of the model what onnx-go would stumble on. Those are declared types, for which
// it allocates memory, and tensors of types that it refuses or misreads.
func trim(encoded []byte) (trimmed []byte, opset int, err error) {
	var model onnxpb.ModelProto
	if err := proto.Unmarshal(encoded, &model); err != nil {
		return nil, 0, err
	}
	for _, entry := range model.OpsetImport {
		if isStandard(entry.GetDomain()) {
			opset = int(entry.GetVersion())
		}
	}
	kept := &onnxpb.GraphProto{Initializer: slices.DeleteFunc(model.Graph.Initializer, unreadable)}
	lacking := map[string]bool{}
	for _, node := range model.Graph.Node {
		operator := node.GetOpType()
		if !isStandard(node.GetDomain()) {
			operator = node.GetDomain() + "." + operator
		}
		if _, ok := operators[operator]; !ok {
			lacking[fmt.Sprintf("%q", operator)] = true
		}
		if !slices.ContainsFunc(node.Attribute, func(a *onnxpb.AttributeProto) bool { return a.T != nil && unreadable(a.T) }) {
			kept.Node = append(kept.Node, node)
		}
	}
	if len(lacking) > 0 {
		return nil, 0, fmt.Errorf("%w: it lacks %s", ErrUnsupported, strings.Join(slices.Sorted(maps.Keys(lacking)), ", "))
	}
	for _, output := range model.Graph.Output {
		kept.Output = append(kept.Output, &onnxpb.ValueInfoProto{Name: output.Name})
	}
	trimmed, err = proto.Marshal(&onnxpb.ModelProto{Graph: kept})
	return trimmed, opset, err
}

func isStandard(domain string) bool { return domain == "" || domain == "ai.onnx" }

func unreadable(stored *onnxpb.TensorProto) bool {
	return !slices.Contains([]tensor.DType{tensor.Float32, tensor.Float64, tensor.Int32, tensor.Int64}, tensor.DType(stored.GetDataType()))
}
