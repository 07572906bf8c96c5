package graph_test

import (
	"math/rand/v2"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// dyn is a dynamic dimension.
const dyn = tensor.Dynamic

// sketch writes small models for tests. Its random weights are the same on every run.
type sketch struct {
	*onnxpb.ModelProto
	random *rand.Rand
}

type attributes = map[string]any

func newSketch(opset int) *sketch {
	return &sketch{random: rand.New(rand.NewPCG(1, 2)), ModelProto: &onnxpb.ModelProto{
		IrVersion: new(int64(8)), Graph: &onnxpb.GraphProto{Name: new("test")},
		OpsetImport: []*onnxpb.OperatorSetIdProto{{Domain: new(""), Version: new(int64(opset))}},
	}}
}

func (s *sketch) input(name string, shape ...int) *sketch {
	return s.typedInput(name, tensor.Float32, shape...)
}

func (s *sketch) typedInput(name string, dtype tensor.DType, shape ...int) *sketch {
	s.Graph.Input = append(s.Graph.Input, onnxfile.Declare(tensor.Spec{Name: name, DType: dtype, Shape: append([]int{}, shape...)}))
	return s
}

func (s *sketch) output(names ...string) *sketch {
	for _, name := range names {
		s.Graph.Output = append(s.Graph.Output, onnxfile.Declare(tensor.Spec{Name: name, DType: tensor.Float32}))
	}
	return s
}

func (s *sketch) weight(name string, shape ...int) *sketch {
	return s.stored(name, normal(s.random, shape...))
}

func (s *sketch) stored(name string, value *tensor.Tensor) *sketch {
	s.Graph.Initializer = append(s.Graph.Initializer, onnxfile.Encode(name, value))
	return s
}

func (s *sketch) ints(name string, values ...int64) *sketch {
	return s.stored(name, tensor.Vector(values...))
}

func (s *sketch) number(name string, value float32) *sketch {
	return s.stored(name, tensor.Scalar(value))
}

// nodes adds one node for each "outputs = Op inputs" between semicolons. The last gets the attributes.
func (s *sketch) nodes(text string, with ...attributes) *sketch {
	for line := range strings.SplitSeq(text, ";") {
		outputs, call, _ := strings.Cut(line, "=")
		words := strings.Fields(call)
		node := &onnxpb.NodeProto{Output: strings.Fields(outputs), OpType: &words[0], Input: words[1:]}
		if at := strings.LastIndex(words[0], "."); at >= 0 {
			node.Domain, node.OpType = new(words[0][:at]), new(words[0][at+1:])
			s.OpsetImport = append(s.OpsetImport, &onnxpb.OperatorSetIdProto{Domain: node.Domain, Version: new(int64(1))})
		}
		for i, input := range node.Input {
			node.Input[i] = strings.TrimPrefix(input, "-") // "-" leaves an input out
		}
		node.Name = new(node.Output[0] + "_node")
		s.Graph.Node = append(s.Graph.Node, node)
	}
	last := s.Graph.Node[len(s.Graph.Node)-1]
	for _, set := range with {
		for name, value := range set {
			last.Attribute = append(last.Attribute, attribute(name, value))
		}
	}
	return s
}

func attribute(name string, value any) *onnxpb.AttributeProto {
	a := &onnxpb.AttributeProto{Name: &name}
	switch value := value.(type) {
	case int:
		a.Type, a.I = onnxpb.AttributeProto_INT.Enum(), new(int64(value))
	case float64:
		a.Type, a.F = onnxpb.AttributeProto_FLOAT.Enum(), new(float32(value))
	case string:
		a.Type, a.S = onnxpb.AttributeProto_STRING.Enum(), []byte(value)
	case []int64:
		a.Type, a.Ints = onnxpb.AttributeProto_INTS.Enum(), value
	case []float32:
		a.Type, a.Floats = onnxpb.AttributeProto_FLOATS.Enum(), value
	case []string:
		a.Type = onnxpb.AttributeProto_STRINGS.Enum()
		for _, text := range value {
			a.Strings = append(a.Strings, []byte(text))
		}
	case *tensor.Tensor:
		a.Type, a.T = onnxpb.AttributeProto_TENSOR.Enum(), onnxfile.Encode("", value)
	case *sketch:
		a.Type, a.G = onnxpb.AttributeProto_GRAPH.Enum(), value.Graph
	}
	return a
}

func (s *sketch) bytes() []byte { return must(proto.Marshal(s.ModelProto)) }

func (s *sketch) model() *graph.Model { return must(graph.Parse(s.bytes())) }

// linear is a model from "x" [rows, 3] to "z" [rows, 4], without outputs yet.
func linear(rows int) *sketch {
	return newSketch(18).input("x", rows, 3).weight("w", 3, 4).weight("b", 4).nodes("z = Gemm x w b")
}

func protoOf(m *graph.Model) *onnxpb.ModelProto { return must(onnxfile.Parse(must(m.Bytes()))) }

func operatorsOf(m *graph.Model) []string {
	var ops []string
	for _, node := range protoOf(m).Graph.Node {
		ops = append(ops, node.GetOpType())
	}
	return ops
}

func normal(random *rand.Rand, shape ...int) *tensor.Tensor {
	t := must(tensor.Zeros(tensor.Float32, shape...))
	for i := range t.Len() {
		t.Float32s()[i] = float32(random.NormFloat64() / 2)
	}
	return t
}

// noise returns the same random values for the same shape.
func noise(shape ...int) *tensor.Tensor {
	return normal(rand.New(rand.NewPCG(uint64(len(shape)), uint64(shape[0]))), shape...)
}

func filled(value float32, shape ...int) *tensor.Tensor {
	return tensor.MustNew(slices.Repeat([]float32{value}, must(tensor.Zeros(tensor.Float32, shape...)).Len()), shape...)
}

// labelled is a batch for [linear].
func labelled(rows int) batch {
	labels := make([]int64, rows)
	for i := range labels {
		labels[i] = int64(i * 3 % 4)
	}
	return batch{"x": noise(rows, 3), graph.Target: tensor.Vector(labels...)}
}
