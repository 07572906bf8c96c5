package ir

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func (s *scope) readAttributes(stored *onnxpb.NodeProto, node *Node) error {
	bound := s.call.bind(stored.Attribute)
	for _, listed := range stored.Attribute {
		name := listed.GetName()
		if bound[name] == nil {
			continue
		}
		attribute, err := s.readAttribute(bound[name])
		if err != nil {
			return fmt.Errorf("attribute %q: %w", name, err)
		}
		node.With(name, attribute)
	}
	return nil
}

func (s *scope) readAttribute(stored *onnxpb.AttributeProto) (any, error) {
	switch stored.GetType() {
	case onnxpb.AttributeProto_INT:
		return int(stored.GetI()), nil
	case onnxpb.AttributeProto_FLOAT:
		return float64(stored.GetF()), nil
	case onnxpb.AttributeProto_STRING:
		return string(stored.S), nil
	case onnxpb.AttributeProto_INTS:
		return convert[int](stored.Ints), nil
	case onnxpb.AttributeProto_FLOATS:
		return convert[float64](stored.Floats), nil
	case onnxpb.AttributeProto_STRINGS:
		texts := make([]string, len(stored.Strings))
		for i, text := range stored.Strings {
			texts[i] = string(text)
		}
		return texts, nil
	case onnxpb.AttributeProto_GRAPH:
		if stored.G == nil {
			return nil, errors.New("it holds no graph")
		}
		return s.readBody(stored.G)
	case onnxpb.AttributeProto_TENSOR:
		if tensor.DType(stored.T.GetDataType()).Size() > 0 {
			return decode(stored.T)
		}
	}
	return stored, nil
}

func (s *scope) readConstant(stored *onnxpb.NodeProto) error {
	attributes := s.call.bind(stored.Attribute)
	if len(attributes) != 1 || len(stored.Output) != 1 {
		return errors.New("it must have one attribute and one output")
	}
	for _, attribute := range attributes {
		v, err := constantFromAttribute(attribute)
		if err != nil {
			return err
		}
		s.defineConstant(stored.Output[0], v)
	}
	return nil
}

func constantFromAttribute(stored *onnxpb.AttributeProto) (*Value, error) {
	text := new(int32(onnxpb.TensorProto_STRING))
	switch {
	case stored.T != nil:
		return constantFromProto(stored.T)
	case stored.SparseTensor != nil:
		return constantFromSparse(stored.SparseTensor)
	}
	switch stored.GetType() {
	case onnxpb.AttributeProto_INT:
		return Const(tensor.Scalar(stored.GetI())), nil
	case onnxpb.AttributeProto_FLOAT:
		return Const(tensor.Scalar(stored.GetF())), nil
	case onnxpb.AttributeProto_INTS:
		return Const(tensor.Vector(stored.Ints...)), nil
	case onnxpb.AttributeProto_FLOATS:
		return Const(tensor.Vector(stored.Floats...)), nil
	case onnxpb.AttributeProto_STRING:
		return constantFromProto(&onnxpb.TensorProto{DataType: text, StringData: [][]byte{stored.S}})
	case onnxpb.AttributeProto_STRINGS:
		dims := []int64{int64(len(stored.Strings))}
		return constantFromProto(&onnxpb.TensorProto{DataType: text, Dims: dims, StringData: stored.Strings})
	}
	return nil, fmt.Errorf("attribute %q holds no value", stored.GetName())
}

func (w *writer) attribute(node *Node, name string) *onnxpb.AttributeProto {
	stored := &onnxpb.AttributeProto{}
	var kind onnxpb.AttributeProto_AttributeType
	switch value := node.Attributes[name].(type) {
	case int:
		kind, stored.I = onnxpb.AttributeProto_INT, new(int64(value))
	case tensor.DType:
		kind, stored.I = onnxpb.AttributeProto_INT, new(int64(value))
	case float64:
		kind, stored.F = onnxpb.AttributeProto_FLOAT, new(float32(value))
	case string:
		kind, stored.S = onnxpb.AttributeProto_STRING, []byte(value)
	case []int:
		kind, stored.Ints = onnxpb.AttributeProto_INTS, convert[int64](value)
	case []float64:
		kind, stored.Floats = onnxpb.AttributeProto_FLOATS, convert[float32](value)
	case []string:
		kind = onnxpb.AttributeProto_STRINGS
		for _, text := range value {
			stored.Strings = append(stored.Strings, []byte(text))
		}
	case *tensor.Tensor:
		kind, stored.T = onnxpb.AttributeProto_TENSOR, onnxfile.Encode(name, value)
	case *Body:
		kind, stored.G = onnxpb.AttributeProto_GRAPH, w.body(value, node.Op == "Scan")
	case *onnxpb.AttributeProto:
		kind, stored = value.GetType(), proto.CloneOf(value)
	default:
		w.fail("attribute %q of %s has the Go type %T", name, node.Op, value)
	}
	stored.Name, stored.Type = &name, &kind
	return stored
}
