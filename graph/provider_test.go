package graph_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/cpu"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/models"
	"github.com/onnxtrain/onnxtrain/tensor"
)

type accelerator struct{ graph.Runtime }

func (accelerator) Provider() string { return "CUDA" }

func TestGraphsForAcceleratorsAvoidTheCPUsOperators(t *testing.T) {
	model, err := graph.OpenFS(models.Files, "digits_cnn.onnx")
	if err != nil {
		t.Fatal(err)
	}
	program, err := graph.Compile(t.Context(), accelerator{orttest.Runtime(t)}, model, graph.Request{
		Pass:       graph.PassGradient,
		Parameters: []string{"conv1.weight", "conv2.weight"},
		Loss:       graph.CrossEntropy(),
		CustomOps:  true,
		Example: map[string]*tensor.Tensor{
			"input":      tensor.MustNew(make([]float32, 128), 2, 1, 8, 8),
			graph.Target: tensor.Vector[int64](0, 1),
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	if bytes.Contains(program.ONNX, []byte("ClampGrad")) {
		t.Error("the graph holds operators that only the CPU runs")
	}
}

type withoutCustomOps struct{ graph.Runtime }

func (s withoutCustomOps) Describe(ctx context.Context, model []byte) ([]tensor.Spec, error) {
	if bytes.Contains(model, []byte("ColumnSum")) {
		return nil, errors.New("no such operator")
	}
	return s.Runtime.Describe(ctx, model)
}

func TestCustomOpsNeedBothTheRequestAndTheRuntime(t *testing.T) {
	c, rt := loadCase("resnet_unfolded-legacy"), orttest.Runtime(t)
	request := c.request()
	plain := must(graph.Compile(t.Context(), rt, c.model, request))
	if bytes.Contains(plain.ONNX, []byte("ClampGrad")) {
		t.Error("a program has custom operators unasked, and so loads in no other runtime")
	}
	request.CustomOps = true
	if !bytes.Equal(must(graph.Compile(t.Context(), withoutCustomOps{rt}, c.model, request)).ONNX, plain.ONNX) {
		t.Error("a runtime without the operators does not get the standard program")
	}
	// The operators' own tests skip where there are none, so this makes sure that they are found.
	expected := (cpu.X86.HasAVX2 && cpu.X86.HasFMA || runtime.GOOS == "linux" && runtime.GOARCH == "arm64") && !pureGo()
	if expected && !bytes.Contains(must(graph.Compile(t.Context(), rt, c.model, request)).ONNX, []byte("ClampGrad")) {
		t.Error("the custom operators are not used")
	}
}

func TestLargeModelsPredictWithCustomOpsWhereTheyAreFaster(t *testing.T) {
	dense := func(width int) *sketch {
		return newSketch(20).input("x", dyn, 4, width).weight("w", width, width).nodes("h = MatMul x w")
	}
	attending := dense(256).nodes("k = Transpose x", attributes{"perm": []int64{0, 2, 1}}).number("small", 0.01).
		nodes("s = MatMul h k; scaled = Mul s small; p = Softmax scaled; y = MatMul p h").output("y").model()
	huge := dense(1449).output("h").model()
	large, small := dense(256).output("h").model(), dense(8).output("h").model()
	hasOperators := bytes.Contains(compile(t, large, graph.Request{
		Pass: graph.PassCotangent, CustomOps: true, Example: must(graph.MakeInputs(t.Context(), orttest.Runtime(t), large, 2, 1)),
	}).ONNX, []byte("Linear"))
	for _, c := range []struct {
		model             *graph.Model
		embed             bool
		linear, attention bool
	}{
		{small, false, false, false}, {large, false, true, false}, {large, true, false, false},
		{attending, false, true, true}, {huge, true, true, false},
	} {
		b := must(graph.MakeInputs(t.Context(), orttest.Runtime(t), c.model, 2, 1))
		program := compile(t, c.model, graph.Request{Example: b, CustomOps: true, Embed: c.embed})
		for operator, want := range map[string]bool{"Linear": c.linear, "Attention": c.attention} {
			if got := bytes.Contains(program.ONNX, []byte(operator)); got != (want && hasOperators) {
				t.Errorf("%+v: the use of %s is %v", c, operator, got)
			}
		}
		if inPlace := len(program.Constants) > 0; c.embed && inPlace != (c.linear && hasOperators) {
			t.Errorf("%+v: its holding the weights once is %v", c, inPlace)
		}
		for name, want := range predict(t, c.model, b) {
			near(t, name, run(t, c.model, program, b).outputs[name], want)
		}
	}
}

func pureGo() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "-tags" && strings.Contains(s.Value, "purego") })
}

type versioned struct {
	graph.Runtime
	version string
}

func (v versioned) Version() string { return v.version }

func TestAnOldRuntimeIsWarnedOfOnlyForItsFaults(t *testing.T) {
	for _, c := range []struct {
		version, operator string
		attributes        attributes
		warnings          int
	}{{"1.24.2", "LRN", attributes{"size": 3}, 1}, {"1.24.2", "Relu", nil, 0}, {"1.31.1", "LRN", attributes{"size": 3}, 0}} {
		model := newSketch(17).input("x", dyn, 4, 2, 2).nodes("y = "+c.operator+" x", c.attributes).output("y").model()
		program := must(graph.Compile(t.Context(), versioned{orttest.Runtime(t), c.version}, model, graph.Request{
			Example: batch{"x": must(tensor.Zeros(tensor.Float32, 2, 4, 2, 2))},
		}))
		if len(program.Warnings) != c.warnings {
			t.Errorf("%s on %s: got %q", c.operator, c.version, program.Warnings)
		}
	}
}
