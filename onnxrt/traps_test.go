//go:build cgo

package onnxrt_test

import (
	"math"
	"runtime"
	"testing"
	"weak"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// Each test here guards a way in which ONNX Runtime or onnxruntime_go gives a wrong result with no error.

func TestABindingKeepsItsTensorsAliveUntilClosed(t *testing.T) {
	x := make([]float32, 1<<16)
	x[0] = 21
	memory := weak.Make(&x[0])
	binding := bind(t, doubler(), tensors{"x": tensor.Vector(x...)}, tensors{"y": nil})
	runtime.GC()
	if memory.Value() == nil {
		t.Fatal("the collector freed a bound input")
	}
	must(t, binding.Run(t.Context()))
	if got := binding.Output("y").At(0); got != 42 {
		t.Errorf("got %v", got)
	}
	must(t, binding.Close())
	runtime.GC()
	if memory.Value() != nil {
		t.Error("a closed binding still holds its input")
	}
	runtime.KeepAlive(binding)
}

func TestAScalarChangedInPlaceIsSeen(t *testing.T) {
	x, y := tensor.Scalar[float32](1), tensor.Scalar[float32](0)
	binding := bind(t, doubler(), tensors{"x": x}, tensors{"y": y})
	for _, value := range []float32{1, 5} {
		x.Float32s()[0] = value
		must(t, binding.Run(t.Context()))
		wantTensor(t, y, tensor.Scalar(2*value))
	}
}

func TestOutputsThatNoNodeComputesAreWritten(t *testing.T) {
	constant := tensor.Vector[float32](8, 9)
	m := model(input("x", tensor.Float32), initializer("c", constant),
		node("Identity", "copy", "x"), node("Neg", "folded", "c"),
		output("x"), output("c"), output("copy"), output("folded"))
	x := tensor.Vector[float32](1, 2)
	want := tensors{"x": x, "c": constant, "copy": x, "folded": tensor.Vector[float32](-8, -9)}
	given, allocated := tensors{}, tensors{}
	for name := range want {
		given[name], allocated[name] = tensor.Vector[float32](0, 0), nil
	}
	for _, outputs := range []tensors{given, allocated} {
		binding := bind(t, m, tensors{"x": x}, outputs)
		for range 2 {
			x.Float32s()[0]++
			must(t, binding.Run(t.Context()))
			for name := range want {
				wantTensor(t, binding.Output(name), want[name])
			}
		}
	}
}

// The option that flushes denormals acts on the thread that loads the process's first model, so
// this runs in a process of its own.
func TestLoadingAModelLeavesDenormalsAlone(t *testing.T) {
	if !inFreshProcess(t) {
		return
	}
	runtime.LockOSThread()
	tiny := tensor.Vector(math.Float32frombits(3))
	outputs, err := load(t, doubler()).Run(t.Context(), tensors{"x": tiny})
	must(t, err)
	want := tensor.Vector(math.Float32frombits(6))
	wantTensor(t, outputs["y"], want)
	wantTensor(t, tensor.Vector(2*tiny.Float32s()[0]), want)
}

// Left alone, the runtime takes these for a LayerNorm or an RMSNorm with its usual settings.
func TestALookalikeOfANormKeepsItsMeaning(t *testing.T) {
	for name, c := range map[string]struct {
		source string
		power  float32
		terms  []string
		want   float64
	}{
		"fourth power":              {"centred", 4, []string{"variance", "nine"}, 4 / math.Sqrt(25)},
		"epsilon first":             {"centred", 2, []string{"nine", "variance"}, 4 / math.Sqrt(13)},
		"epsilon is fed":            {"centred", 2, []string{"variance", "epsilon"}, 4 / math.Sqrt(13)},
		"epsilon is fed to RMSNorm": {"x", 2, []string{"variance", "epsilon"}, 4 / math.Sqrt(13)},
	} {
		t.Run(name, func(t *testing.T) {
			nine := tensor.Scalar[float32](9)
			m := model(shapedInput("x", 1, 2), input("epsilon", tensor.Float32), initializer("nine", nine),
				initializer("last", tensor.Vector[int64](-1)), initializer("power", tensor.Scalar(c.power)),
				initializer("scale", tensor.Vector[float32](2, 2)), initializer("bias", tensor.Vector[float32](0, 0)),
				node("ReduceMean", "mean", "x", "last"), node("Sub", "centred", "x", "mean"),
				node("Pow", "powers", c.source, "power"), node("ReduceMean", "variance", "powers", "last"),
				node("Add", "sum", c.terms...), node("Sqrt", "root", "sum"), node("Div", "unit", c.source, "root"),
				node("Mul", "scaled", "unit", "scale"), node("Add", "y", "scaled", "bias"), output("y"))
			got, err := load(t, m).Run(t.Context(), tensors{"x": tensor.MustNew([]float32{2, -2}, 1, 2), "epsilon": nine})
			must(t, err)
			if !(math.Abs(got["y"].At(0)-c.want) < 1e-6) {
				t.Errorf("got %v, want %v", got["y"].At(0), c.want)
			}
		})
	}
}
