package train_test

import (
	"math/rand/v2"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func node(op, output string, inputs ...string) *onnxpb.NodeProto {
	return &onnxpb.NodeProto{OpType: &op, Input: inputs, Output: []string{output}}
}

// modelOf returns a model from "x" to "y", which are matrices of these widths.
func modelOf(dtype tensor.DType, inputs, outputs int, weights []*onnxpb.TensorProto, nodes ...*onnxpb.NodeProto) *graph.Model {
	matrix := func(name string, width int) []*onnxpb.ValueInfoProto {
		shape := &onnxpb.TensorShapeProto{Dim: []*onnxpb.TensorShapeProto_Dimension{
			{Value: &onnxpb.TensorShapeProto_Dimension_DimParam{DimParam: "N"}},
			{Value: &onnxpb.TensorShapeProto_Dimension_DimValue{DimValue: int64(width)}},
		}}
		return []*onnxpb.ValueInfoProto{{Name: &name, Type: &onnxpb.TypeProto{Value: &onnxpb.TypeProto_TensorType{
			TensorType: &onnxpb.TypeProto_Tensor{ElemType: new(int32(dtype)), Shape: shape},
		}}}}
	}
	return must(graph.Parse(must(proto.Marshal(&onnxpb.ModelProto{
		IrVersion: new(int64(8)), OpsetImport: []*onnxpb.OperatorSetIdProto{{Version: new(int64(17))}},
		Graph: &onnxpb.GraphProto{Name: new("g"), Input: matrix("x", inputs), Output: matrix("y", outputs), Initializer: weights, Node: nodes},
	}))))
}

// mlp returns an untrained network with one layer of 16 ReLUs, and one output.
func mlp(dtype tensor.DType, inputs int) *graph.Model {
	const hidden, outputs = 16, 1
	random := rand.New(rand.NewPCG(5, 6))
	weight := func(name string, size float64, shape ...int64) *onnxpb.TensorProto {
		values := make([]float64, shape[0]*shape[len(shape)-1])
		for i := range values {
			values[i] = size * random.NormFloat64()
		}
		if len(shape) == 1 {
			values = values[:shape[0]]
		}
		return &onnxpb.TensorProto{Name: &name, Dims: shape, DataType: new(int32(dtype)), RawData: must(tensor.Vector(values...).Convert(dtype)).Bytes()}
	}
	return modelOf(dtype, inputs, outputs, []*onnxpb.TensorProto{
		weight("w1", 0.5, int64(inputs), hidden), weight("b1", 0, hidden), weight("w2", 0.25, hidden, outputs), weight("b2", 0, outputs),
	}, node("Gemm", "a", "x", "w1", "b1"), node("Relu", "r", "a"), node("Gemm", "y", "r", "w2", "b2"))
}
