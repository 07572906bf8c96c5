package data_test

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func declare(s tensor.Spec) *onnxpb.ValueInfoProto {
	shape := &onnxpb.TensorShapeProto{}
	for _, size := range s.Shape {
		dim := &onnxpb.TensorShapeProto_Dimension{}
		if shape.Dim = append(shape.Dim, dim); size != tensor.Dynamic {
			dim.Value = &onnxpb.TensorShapeProto_Dimension_DimValue{DimValue: int64(size)}
		}
	}
	kind := &onnxpb.TypeProto_TensorType{TensorType: &onnxpb.TypeProto_Tensor{ElemType: new(int32(s.DType)), Shape: shape}}
	return &onnxpb.ValueInfoProto{Name: &s.Name, Type: &onnxpb.TypeProto{Value: kind}}
}

func node(op, domain, output string, inputs []string, attributes ...*onnxpb.AttributeProto) *onnxpb.NodeProto {
	return &onnxpb.NodeProto{OpType: &op, Domain: &domain, Input: inputs, Output: []string{output}, Attribute: attributes}
}

// attribute holds a float32, an int64, or a slice of float32 or string.
func attribute(name string, value any) *onnxpb.AttributeProto {
	a := &onnxpb.AttributeProto{Name: &name}
	switch value := value.(type) {
	case float32:
		a.Type, a.F = onnxpb.AttributeProto_FLOAT.Enum(), &value
	case int64:
		a.Type, a.I = onnxpb.AttributeProto_INT.Enum(), &value
	case []float32:
		a.Type, a.Floats = onnxpb.AttributeProto_FLOATS.Enum(), value
	case []string:
		for _, text := range value {
			a.Type, a.Strings = onnxpb.AttributeProto_STRINGS.Enum(), append(a.Strings, []byte(text))
		}
	}
	return a
}

// classifier passes its input "x" through one node to "h", flattens that to width values, and scores
// the classes. The node may use "table", of 50 rows of 2, and "level", which is 255.
func classifier(x tensor.Spec, first *onnxpb.NodeProto, width, classes int) *graph.Model {
	weight := func(name string, rows, columns int) *onnxpb.TensorProto {
		values := make([]float32, rows*columns)
		for i := range values {
			values[i] = float32(i%7-3) / 10
		}
		return &onnxpb.TensorProto{Name: &name, DataType: new(int32(tensor.Float32)), Dims: []int64{int64(rows), int64(columns)}, FloatData: values}
	}
	level := &onnxpb.TensorProto{Name: new("level"), DataType: new(int32(tensor.Float32)), FloatData: []float32{255}}
	return must(graph.Parse(must(proto.Marshal(&onnxpb.ModelProto{
		IrVersion:   new(int64(8)),
		OpsetImport: []*onnxpb.OperatorSetIdProto{{Version: new(int64(17))}, {Domain: new("ai.onnx.ml"), Version: new(int64(1))}},
		Graph: &onnxpb.GraphProto{
			Name:        new("classifier"),
			Node:        []*onnxpb.NodeProto{first, node("Flatten", "", "flat", []string{"h"}), node("MatMul", "", "out", []string{"flat", "weight"})},
			Initializer: []*onnxpb.TensorProto{weight("weight", width, classes), weight("table", 50, 2), level},
			Input:       []*onnxpb.ValueInfoProto{declare(x)},
			Output:      []*onnxpb.ValueInfoProto{declare(spec("out", tensor.Float32, classes))},
		},
	}))))
}

func linear(inputs, classes int) *graph.Model {
	return classifier(spec("x", tensor.Float32, inputs), node("Relu", "", "h", []string{"x"}), inputs, classes)
}

// endingIn has two outputs a row, which come out of one more operator.
func endingIn(op string) *graph.Model {
	var model onnxpb.ModelProto
	if err := proto.Unmarshal(must(linear(1, 2).Bytes()), &model); err != nil {
		panic(err)
	}
	nodes := model.Graph.Node
	nodes[len(nodes)-1].Output[0], model.Graph.Node = "scores", append(nodes, node(op, "", "out", []string{"scores"}))
	return must(graph.Parse(must(proto.Marshal(&model))))
}

func taskOf(model *graph.Model) data.Task { return must(data.NewTask(model, graph.Loss{}, nil)) }

// export returns a model as it is after training on a table, saving and opening.
func export(t *testing.T, model *graph.Model, text string, o data.Options) *graph.Model {
	t.Helper()
	task := taskOf(model)
	return must(graph.Parse(must(task.Describe(model, mustRead(t, text, task, o).Schema()).Bytes())))
}

func readErr(t *testing.T, text string, task data.Task, o data.Options, schema *data.Schema) error {
	t.Helper()
	set, err := open(t, writeFile(t, "data.csv", text), task, o, schema)
	if err != nil {
		return err
	}
	return set.Close()
}
