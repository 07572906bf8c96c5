// Package dense builds the plain networks that some benchmarks run.
package dense

import (
	"math"
	"math/rand/v2"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Model returns linear layers of these widths with ReLU between them, as PyTorch exports them.
func Model(widths ...int) (*graph.Model, error) {
	g, value := &onnxpb.GraphProto{Name: new("dense")}, "input"
	add := func(op string, attributes []*onnxpb.AttributeProto, weights ...string) {
		output := op + strconv.Itoa(len(g.Node))
		g.Node = append(g.Node, &onnxpb.NodeProto{OpType: &op, Input: append([]string{value}, weights...), Output: []string{output}, Attribute: attributes})
		value = output
	}
	weight := func(fanIn int, shape ...int) string {
		values := make([]float32, tensor.Elements(shape))
		for i := range values {
			values[i] = float32(rand.NormFloat64() / math.Sqrt(float64(fanIn)))
		}
		stored := &onnxpb.TensorProto{
			Name: new("weight" + strconv.Itoa(len(g.Initializer))), DataType: new(int32(tensor.Float32)),
			RawData: tensor.Vector(values...).Bytes(),
		}
		for _, dim := range shape {
			stored.Dims = append(stored.Dims, int64(dim))
		}
		g.Initializer = append(g.Initializer, stored)
		return stored.GetName()
	}
	transposed := []*onnxpb.AttributeProto{{Name: new("transB"), Type: onnxpb.AttributeProto_INT.Enum(), I: new(int64(1))}}
	for i, width := range widths[1:] {
		if i > 0 {
			add("Relu", nil)
		}
		add("Gemm", transposed, weight(widths[i], width, widths[i]), weight(widths[i], width))
	}
	g.Input, g.Output = declareRows("input", widths[0]), declareRows(value, widths[len(widths)-1])
	model := &onnxpb.ModelProto{IrVersion: new(int64(8)), OpsetImport: []*onnxpb.OperatorSetIdProto{{Version: new(int64(17))}}, Graph: g}
	file, err := proto.Marshal(model)
	if err != nil {
		return nil, err
	}
	return graph.Parse(file)
}

func declareRows(name string, width int) []*onnxpb.ValueInfoProto {
	shape := &onnxpb.TensorShapeProto{Dim: []*onnxpb.TensorShapeProto_Dimension{
		{Value: &onnxpb.TensorShapeProto_Dimension_DimParam{DimParam: "batch"}},
		{Value: &onnxpb.TensorShapeProto_Dimension_DimValue{DimValue: int64(width)}},
	}}
	kind := &onnxpb.TypeProto_TensorType{TensorType: &onnxpb.TypeProto_Tensor{ElemType: new(int32(tensor.Float32)), Shape: shape}}
	return []*onnxpb.ValueInfoProto{{Name: &name, Type: &onnxpb.TypeProto{Value: kind}}}
}
