package ir_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func parse(t *testing.T, graph, functions string) *onnxpb.ModelProto {
	t.Helper()
	model := &onnxpb.ModelProto{}
	text := `opset_import { version: 21 } graph { ` + graph + ` output { name: "y" } } ` + functions
	if err := prototext.Unmarshal([]byte(text), model); err != nil {
		t.Fatal(err)
	}
	return model
}

func run(t *testing.T, g *ir.Graph, inlineLimit int) map[string]*tensor.Tensor {
	t.Helper()
	model, inputs, err := ir.Encode(g, inlineLimit)
	if err != nil {
		t.Fatal(err)
	}
	for _, input := range g.Inputs {
		inputs[input.Name] = input.Example
	}
	outputs, err := orttest.Runtime(t).Run(t.Context(), model, inputs)
	if err != nil {
		t.Fatal(err)
	}
	return outputs
}

const x = `initializer { name: "x" data_type: 1 dims: 2 float_data: [-4, 4] }`

func TestRead(t *testing.T) {
	const leaky = `functions { domain: "local" name: "Leaky" input: ["a", "limit"] output: "b"
		attribute_proto { name: "slope" type: FLOAT f: 0.25 } opset_import { version: 21 }
		node { op_type: "LeakyRelu" input: "a" output: "x" attribute { name: "alpha" type: FLOAT ref_attr_name: "slope" } }
		node { op_type: "Clip" input: ["x", "", "limit"] output: "b" } }`
	for name, c := range map[string]struct {
		graph string
		want  []float32
	}{
		"nodes out of order": {x + `node { op_type: "Neg" input: "a" output: "y" } node { op_type: "Abs" input: "x" output: "a" }`, []float32{-4, -4}},
		"a stale shape": {x + `node { op_type: "Abs" input: "x" output: "y" }
			value_info { name: "y" type { tensor_type { elem_type: 1 shape { dim { dim_value: 9 } } } } }`, []float32{4, 4}},
		"a function called twice": {x + `
			node { op_type: "Constant" output: "three" attribute { name: "value_float" type: FLOAT f: 3 } }
			node { domain: "local" op_type: "Leaky" input: "x" output: "a" attribute { name: "slope" type: FLOAT f: 0.5 } }
			node { domain: "local" op_type: "Leaky" input: ["a", "three"] output: "y" }`, []float32{-0.5, 3}},
		"a sparse constant": {`sparse_initializer { dims: [2, 2] values { name: "y" data_type: 1 dims: 1 float_data: 7 }
			indices { data_type: 7 dims: [1, 2] int64_data: [1, 0] } }`, []float32{0, 0, 7, 0}},
	} {
		model := parse(t, c.graph, leaky)
		before := proto.Clone(model)
		g, err := ir.Read(model)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := run(t, g, 0)["y"].Float32s(); !slices.Equal(got, c.want) || !proto.Equal(model, before) {
			t.Errorf("%s: got %v, want %v and an unchanged model", name, got, c.want)
		}
	}
}

func TestReadRefusesBrokenGraphs(t *testing.T) {
	const endless = `functions { domain: "local" name: "F" output: "b" node { domain: "local" op_type: "F" output: "b" } }`
	for want, graph := range map[string]string{
		"depends on itself":  `node { op_type: "Neg" input: "a" output: "y" } node { op_type: "Neg" input: "y" output: "a" }`,
		`"y" is not defined`: x,
		"defined twice":      x + `node { op_type: "Neg" input: "x" output: "y" } node { op_type: "Abs" input: "x" output: "y" }`,
		"calls itself":       `node { domain: "local" op_type: "F" output: "y" }`,
		"needs 3 values":     `initializer { name: "y" data_type: 1 dims: 3 float_data: 1 }`,
		"out of range": `sparse_initializer { dims: 2 values { name: "y" data_type: 1 dims: 1 float_data: 7 }
			indices { data_type: 7 dims: 1 int64_data: 2 } }`,
	} {
		if _, err := ir.Read(parse(t, graph, endless)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestWeightsAreNotCopied(t *testing.T) {
	model := parse(t, x+`node { op_type: "Neg" input: "x" output: "y" }`, "")
	g, err := ir.Read(model)
	if err != nil {
		t.Fatal(err)
	}
	_, external, err := ir.Write(g, 4)
	if err != nil {
		t.Fatal(err)
	}
	if &external["x"].Float32s()[0] != &model.Graph.Initializer[0].FloatData[0] {
		t.Error("the large constant does not share the model's memory")
	}
	if got := run(t, g, 4)["y"].Float32s(); !slices.Equal(got, []float32{4, -4}) {
		t.Errorf("got %v", got)
	}
}

func TestEveryOutputIsWritten(t *testing.T) {
	input := ir.Floats(1, 2)
	input.Name = "x"
	g := &ir.Graph{}
	g.Promote(input)
	doubled := input.Scale(2)
	doubled.Name = "same" // a hint that an output's name overrides
	g.Outputs = []ir.Output{{Name: "same", Value: input}, {Name: "a", Value: doubled}, {Name: "b", Value: doubled}, {Name: "c", Value: ir.Floats(0, 5)}}
	got := run(t, g, 0)
	for name, want := range map[string]float64{"same": 2, "a": 4, "b": 4, "c": 5} {
		if got[name].At(1) != want {
			t.Errorf("%s is %v, want %v", name, got[name].At(1), want)
		}
	}
}

func TestStaticSizesCostNoNodes(t *testing.T) {
	v := ir.Input("v", tensor.Float32, []int{tensor.Dynamic, 3, 4})
	if got, _ := ir.Concat(0, v.Count(1, 2), v.Dim(-1)).ConstInts(); !slices.Equal(got, []int{12, 4}) {
		t.Errorf("got %v", got)
	}
	if v.Transpose(1, 2, 0).Transpose(2, 0, 1) != v {
		t.Error("a transpose and its inverse do not cancel")
	}
}
