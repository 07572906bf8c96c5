//go:build cgo

package onnxrt_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func TestEveryTypeAndShapePassesThrough(t *testing.T) {
	values := []*tensor.Tensor{
		tensor.Scalar[int64](1),
		tensor.MustNew([]int64{1, 0, 0, 1, 1, 1}, 2, 3),
		tensor.MustNew([]int64{}, 2, 0),
	}
	for dtype := range tensor.BFloat16 + 1 {
		if dtype.Size() == 0 {
			continue
		}
		session := load(t, model(input("x", dtype), node("Identity", "y", "x"), output("y")))
		for _, value := range values {
			x, err := value.Convert(dtype)
			must(t, err)
			allocated, err := session.Run(t.Context(), tensors{"x": x})
			must(t, err)
			wantTensor(t, allocated["y"], x)

			y, _ := tensor.Zeros(dtype, x.Shape()...)
			binding, err := session.Bind(tensors{"x": x}, tensors{"y": y})
			must(t, err)
			must(t, binding.Run(t.Context()))
			wantTensor(t, y, x)
		}
	}
}

func TestDescribeTellsScalarsFromUnknownRanks(t *testing.T) {
	m := model(shapedInput("x", "batch", 3), input("any", tensor.Float32),
		node("Neg", "same", "x"), node("Size", "scalar", "x"), node("Neg", "unknown", "any"), node("SequenceConstruct", "list", "x"),
		output("same"), output("scalar"), output("unknown"), output("list"))
	specs, err := orttest.Runtime(t).Describe(t.Context(), m)
	must(t, err)
	const want = `["same" float32[batch 3] "scalar" int64[] "unknown" float32 of any shape "list" ONNX type 0 of any shape]`
	if got := fmt.Sprint(specs); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := fmt.Sprint(load(t, m).Inputs()); got != `["x" float32[batch 3] "any" float32 of any shape]` {
		t.Errorf("the inputs are %s", got)
	}
}

func TestRunSkipsOutputsThatAreNotTensors(t *testing.T) {
	m := model(input("x", tensor.Float32), node("SequenceConstruct", "list", "x"), node("Neg", "y", "x"), output("list"), output("y"))
	outputs, err := orttest.Runtime(t).Run(t.Context(), m, tensors{"x": tensor.Vector[float32](2)})
	if err != nil || len(outputs) != 1 {
		t.Fatalf("got %v, %v", outputs, err)
	}
	wantTensor(t, outputs["y"], tensor.Vector[float32](-2))
}

func TestAModelWithNoInputs(t *testing.T) {
	m := model(initializer("c", tensor.Vector[float32](3)), node("Neg", "y", "c"), output("y"))
	outputs, err := orttest.Runtime(t).Run(t.Context(), m, nil)
	must(t, err)
	wantTensor(t, outputs["y"], tensor.Vector[float32](-3))
}

func TestAnAllocatedOutputMayChangeShapeAndIsTheCallers(t *testing.T) {
	x := tensor.Vector[float32](0, 5, 0)
	binding := bind(t, model(input("x", tensor.Float32), node("NonZero", "y", "x"), node("Neg", "unused", "x"), output("y"), output("unused")),
		tensors{"x": x}, tensors{"y": nil})
	must(t, binding.Run(t.Context()))
	first := binding.Output("y")
	x.Float32s()[0] = 1
	must(t, binding.Run(t.Context()))
	wantTensor(t, first, tensor.MustNew([]int64{1}, 1, 1))
	wantTensor(t, binding.Output("y"), tensor.MustNew([]int64{0, 1}, 1, 2))
	if binding.Output("unused") != nil {
		t.Error("an output that was left out was fetched")
	}
}

func TestBadModelsAreRejected(t *testing.T) {
	for name, m := range map[string][]byte{
		"empty":            nil,
		"garbage":          []byte("not a model"),
		"cut short":        doubler()[:20],
		"unknown operator": model(input("x", tensor.Float32), node("Nonsense", "y", "x"), output("y")),
		"cycle":            model(node("Neg", "y", "z"), node("Neg", "z", "y"), output("y")),
	} {
		if _, err := orttest.Runtime(t).Load(m); !errors.Is(err, onnxrt.ErrRejected) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBadTensorsAreRejectedByName(t *testing.T) {
	session := load(t, model(shapedInput("x", "batch", 2), node("Neg", "y", "x"), output("y")))
	good := tensor.MustNew([]float32{1, 2}, 1, 2)
	for _, c := range []struct {
		inputs, outputs tensors
		want            string
	}{
		{nil, tensors{"y": nil}, "Missing Input: x"},
		{tensors{"x": nil}, tensors{"y": nil}, `input "x" has no tensor`},
		{tensors{"x": new(tensor.Tensor)}, tensors{"y": nil}, `input "x" has no tensor`},
		{tensors{"x": good, "extra": good}, tensors{"y": nil}, "extra"},
		{tensors{"x": tensor.Vector[float32](1, 2)}, tensors{"y": nil}, `input "x" float32[batch 2] cannot take float32[2]`},
		{tensors{"x": tensor.MustNew([]int32{1, 2}, 1, 2)}, tensors{"y": nil}, "cannot take int32[1 2]"},
		{tensors{"x": good}, tensors{"z": nil}, `no output "z"`},
		{tensors{"x": good}, tensors{"y": tensor.MustNew([]int32{1, 2}, 1, 2)}, "cannot be written to int32"},
		{tensors{"x": good}, tensors{"y": tensor.MustNew(make([]float32, 4), 2, 2)}, "{2,2}"},
	} {
		binding, err := session.Bind(c.inputs, c.outputs)
		if err == nil {
			err = binding.Run(t.Context())
		}
		if !errors.Is(err, onnxrt.ErrRejected) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want an error with %q, got %v", c.want, err)
		}
	}
}

func TestProviders(t *testing.T) {
	shared := orttest.Runtime(t)
	if shared.Provider() != "CPU" || !slices.Contains(shared.Providers(), "CPU") {
		t.Errorf("the provider is %s, of %v", shared.Provider(), shared.Providers())
	}
	for _, name := range []string{"cpu", "CPUExecutionProvider"} {
		rt, err := onnxrt.Open(onnxrt.Config{Provider: name, Library: shared.Library()})
		must(t, err)
		must(t, rt.Close())
	}
	for _, name := range []string{"cuda", "CoreML", "openvino", "nonsense"} {
		if slices.ContainsFunc(shared.Providers(), func(have string) bool { return strings.EqualFold(have, name) }) {
			continue
		}
		_, err := onnxrt.Open(onnxrt.Config{Provider: name})
		if !errors.Is(err, onnxrt.ErrUnavailable) || errors.Is(err, onnxrt.ErrNotInstalled) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, config := range []onnxrt.Config{{Threads: -1}, {Threads: 1e6}, {Precision: "float16"}, {ProviderOptions: map[string]string{"device_id": "0"}}} {
		if _, err := onnxrt.Open(config); err == nil {
			t.Errorf("%+v was accepted", config)
		}
	}
}

func TestProfileTimesEveryNode(t *testing.T) {
	orttest.Runtime(t)
	prefix := filepath.Join(t.TempDir(), "trace")
	runtime, err := onnxrt.Open(onnxrt.Config{Profile: prefix})
	must(t, err)
	m, inputs := model(input("x", tensor.Float32), node("Neg", "y", "x"), output("y")), tensors{"x": tensor.Vector[float32](1)}
	_, err = runtime.Run(t.Context(), m, inputs) // a probe leaves no trace
	must(t, err)
	session, err := runtime.Load(m)
	must(t, err)
	_, err = session.Run(t.Context(), inputs)
	must(t, errors.Join(err, runtime.Close()))

	traces, _ := filepath.Glob(prefix + "*.json")
	if len(traces) != 1 {
		t.Fatalf("got the traces %q, want one", traces)
	}
	trace, err := os.ReadFile(traces[0])
	must(t, err)
	if !strings.Contains(string(trace), `"Neg"`) {
		t.Errorf("the trace lacks the node: %s", trace)
	}
}

func TestProfileNeedsItsFolder(t *testing.T) {
	orttest.Runtime(t)
	_, err := onnxrt.Open(onnxrt.Config{Profile: filepath.Join(t.TempDir(), "missing", "trace")})
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want an error about the folder", err)
	}
}

func TestLargeSessionsOutliveEachOther(t *testing.T) {
	m := model(input("x", tensor.Float32), node("Neg", "between", "x"), node("Abs", "y", "between"), output("y"))
	var open *onnxrt.Session
	for round := range 4 { // The shared arena goes with its last session, and comes back.
		session, err := orttest.Runtime(t).LoadLarge(m)
		if err != nil {
			t.Fatal(err)
		}
		if open != nil {
			if err := open.Close(); err != nil {
				t.Fatal(err)
			}
		}
		outputs, err := session.Run(t.Context(), tensors{"x": tensor.Vector[float32](2)})
		if open = session; err == nil && round%2 == 1 {
			err = session.Close()
		}
		if err != nil {
			t.Fatal(err)
		}
		wantTensor(t, outputs["y"], tensor.Vector[float32](2))
	}
}
