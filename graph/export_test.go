package graph_test

import (
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// normOperands is a model with an input and what BatchNormalization and Dropout need, and no nodes yet.
func normOperands(opset int) *sketch {
	return newSketch(opset).input("x", dyn, 3).weight("scale", 3).weight("shift", 3).weight("mean", 3).stored("variance", filled(2, 3)).
		number("ratio", 0.5).stored("on", tensor.Scalar(true))
}

func TestExportsLeaveInInferenceMode(t *testing.T) {
	inTraining := func(s *sketch, out string) *sketch {
		return s.nodes("n m v = BatchNormalization x scale shift mean variance", attributes{"training_mode": 1}).nodes(out + " = Dropout n ratio on")
	}
	operands := []string{"x", "scale", "shift", "mean", "variance", "ratio", "on"}
	function := normOperands(18).nodes("y = local.Block x scale shift mean variance ratio on", attributes{"mode": 1})
	body := inTraining(newSketch(18), "out")
	body.Graph.Node[0].Attribute[0] = &onnxpb.AttributeProto{Name: new("training_mode"), Type: onnxpb.AttributeProto_INT.Enum(), RefAttrName: new("mode")}
	function.Functions = []*onnxpb.FunctionProto{{
		Domain: new("local"), Name: new("Block"), Input: operands, Output: []string{"out"}, Attribute: []string{"mode"},
		Node: body.Graph.Node, OpsetImport: body.OpsetImport,
	}}
	branch := func() *sketch { return inTraining(newSketch(18), "out").output("out") }

	inputs := batch{"x": noise(8, 3)}
	want := stock(t, normOperands(18).nodes("y = BatchNormalization x scale shift mean variance").output("y").model(), inputs)["y"].Float32s()
	for name, s := range map[string]*sketch{
		"plain":          inTraining(normOperands(18), "y"),
		"five outputs":   normOperands(13).nodes("n m v sm sv = BatchNormalization x scale shift mean variance; y = Dropout n ratio on"),
		"in a branch":    normOperands(18).nodes("y = If on", attributes{"then_branch": branch(), "else_branch": branch()}),
		"in a function":  function,
		"statistic read": inTraining(normOperands(18), "d").nodes("none = Sub m mean; y = Add d none"),
	} {
		near(t, name, stock(t, must(s.output("y").model().ForInference(nil)), inputs)["y"].Float32s(), want)
	}
}

// halfLayer is a large frozen layer and a small one, with 16-bit floats throughout.
func halfLayer(dtype tensor.DType) *graph.Model {
	s := newSketch(18).typedInput("x", dtype, dyn, 64).stored("large", must(noise(64, 64).Convert(dtype))).stored("small", must(filled(1, 64, 1).Convert(dtype))).
		nodes("h = MatMul x large; y = MatMul h small")
	s.Graph.Output = append(s.Graph.Output, onnxfile.Declare(tensor.Spec{Name: "y", DType: dtype, Shape: []int{dyn, 1}}))
	return s.model()
}

func TestHalfPrecisionExportsKeepWhatWasLearned(t *testing.T) {
	const nudged = 1 + 1e-5 // which 16 bits round to 1
	for _, dtype := range []tensor.DType{tensor.Float16, tensor.BFloat16} {
		m := halfLayer(dtype)
		exported := must(m.ForInference(batch{"small": filled(nudged, 64, 1)}))
		if got := must(exported.Value("small")).Float32s()[0]; got != nudged {
			t.Errorf("%v: the export holds %v", dtype, got)
		}
		if must(exported.Value("large")).DType() != dtype || exported.Inputs()[0].DType != dtype || exported.Outputs()[0].DType != dtype {
			t.Errorf("%v: the frozen weight, %v or %v has changed its type", dtype, exported.Inputs(), exported.Outputs())
		}
		inputs := batch{"x": must(noise(2, 64).Convert(dtype))}
		want := must(tensor.Vector(predict(t, exported, inputs)["y"]...).Convert(dtype))
		near(t, "the export's output", stock(t, exported, inputs)["y"].Float32s(), want.Float32s())
		if again := must(exported.ForInference(nil)); !slices.Equal(operatorsOf(again), operatorsOf(exported)) {
			t.Errorf("%v: a second export turns %v into %v", dtype, operatorsOf(exported), operatorsOf(again))
		}

		for _, base := range []*graph.Model{m, exported} {
			adapted := must(base.WithLoRA(graph.LoRA{Rank: 1, Alpha: 1, Patterns: []string{"large"}}))
			merged := must(adapted.ForInference(batch{"large.lora_A": filled(1, 64, 1), "large.lora_B": filled(1e-5, 1, 64)}))
			if got, want := must(merged.Value("large")).Float32s()[0], must(m.Value("large")).Float32s()[0]+1e-5; got != want {
				t.Errorf("%v: the merged weight is %v, want %v", dtype, got, want)
			}
			untrained := must(must(base.WithLoRA(graph.LoRA{Rank: 64, Alpha: 1, Patterns: []string{"large"}})).ForInference(nil))
			near(t, "large, frozen adapters", stock(t, untrained, inputs)["y"].Float32s(), stock(t, must(base.ForInference(nil)), inputs)["y"].Float32s())
		}
	}
}
