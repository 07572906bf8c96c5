// Package network builds the experiments' small ONNX models, whose sizes depend on the data and on
// the run. The library then reads them like any other model.
package network

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const (
	irVersion = 8
	opset     = 18
)

// Builder collects a graph. Values are known by their names, which its methods return. The zero
// value is an empty graph.
type Builder struct {
	graph onnxpb.GraphProto
	nodes int
}

// Attributes are a node's integer attributes, such as "axis".
type Attributes map[string]int

// Input declares an input. Its dimensions of tensor.Dynamic are the batch.
func (b *Builder) Input(name string, dtype tensor.DType, shape ...int) string {
	b.graph.Input = append(b.graph.Input, valueInfo(name, dtype, shape))
	return name
}

// Output makes value a float32 output of the given name.
func (b *Builder) Output(name, value string, shape ...int) {
	b.node("Identity", name, nil, value)
	b.graph.Output = append(b.graph.Output, valueInfo(name, tensor.Float32, shape))
}

// Weight adds an initializer that is meant to be trained.
func (b *Builder) Weight(name string, values []float32, shape ...int) string {
	b.graph.Initializer = append(b.graph.Initializer, tensorProto(name, tensor.MustNew(values, shape...)))
	return name
}

// Constant adds a Constant node.
func (b *Builder) Constant(value *tensor.Tensor) string {
	name := b.nextName("Constant")
	b.node("Constant", name, nil).Attribute = []*onnxpb.AttributeProto{
		{Name: new("value"), Type: onnxpb.AttributeProto_TENSOR.Enum(), T: tensorProto("", value)},
	}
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
	b.graph.Name = new("experiment")
	encoded, err := proto.Marshal(&onnxpb.ModelProto{
		IrVersion: new(int64(irVersion)), Graph: &b.graph, OpsetImport: []*onnxpb.OperatorSetIdProto{{Version: new(int64(opset))}},
	})
	if err != nil {
		return nil, err
	}
	return graph.Parse(encoded)
}

func (b *Builder) nextName(operator string) string {
	b.nodes++
	return fmt.Sprintf("%s_%d", operator, b.nodes)
}

func (b *Builder) node(operator, output string, attributes Attributes, inputs ...string) *onnxpb.NodeProto {
	node := &onnxpb.NodeProto{Name: new("make_" + output), OpType: &operator, Input: slices.Clone(inputs), Output: []string{output}}
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		node.Attribute = append(node.Attribute, &onnxpb.AttributeProto{
			Name: &name, Type: onnxpb.AttributeProto_INT.Enum(), I: new(int64(attributes[name])),
		})
	}
	b.graph.Node = append(b.graph.Node, node)
	return node
}

func tensorProto(name string, t *tensor.Tensor) *onnxpb.TensorProto {
	stored := &onnxpb.TensorProto{Name: &name, DataType: new(int32(t.DType())), RawData: slices.Clone(t.Bytes())}
	for _, dim := range t.Shape() {
		stored.Dims = append(stored.Dims, int64(dim))
	}
	return stored
}

func valueInfo(name string, dtype tensor.DType, shape []int) *onnxpb.ValueInfoProto {
	declared := &onnxpb.TypeProto_Tensor{ElemType: new(int32(dtype)), Shape: &onnxpb.TensorShapeProto{}}
	for _, size := range shape {
		dim := &onnxpb.TensorShapeProto_Dimension{Value: &onnxpb.TensorShapeProto_Dimension_DimValue{DimValue: int64(size)}}
		if size == tensor.Dynamic {
			dim.Value = &onnxpb.TensorShapeProto_Dimension_DimParam{DimParam: "batch"}
		}
		declared.Shape.Dim = append(declared.Shape.Dim, dim)
	}
	return &onnxpb.ValueInfoProto{Name: &name, Type: &onnxpb.TypeProto{Value: &onnxpb.TypeProto_TensorType{TensorType: declared}}}
}
