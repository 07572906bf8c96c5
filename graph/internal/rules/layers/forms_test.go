package layers_test

import (
	"math"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/layers"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func TestWinogradMatchesFiniteDifferences(t *testing.T) {
	layers.SetWinogradWork(t, 0)
	gradcheck.Run(t, func(d *draw) *ir.Value {
		x := d.WeightIn(-1, 1, d.Batch(), 48, d.Int(3, 9), d.Int(3, 9))
		return ir.Op("Conv", x, d.WeightIn(-0.1, 0.1, 50, 48, 3, 3), maybeWeight(d, 50)).With("pads", d.Ints(4, 0, 3))
	})
}

func TestWeightGradientOfHugeMapsMatchesFiniteDifferences(t *testing.T) {
	layers.SetLargestColumns(t, 0)
	gradcheck.Run(t, convCases["Conv"])
}

func TestWinogradEqualsTheDirectForm(t *testing.T) {
	run := func(work int) feeds {
		layers.SetWinogradWork(t, work)
		f := newFixture(t, autodiff.Mode{})
		y := ir.Op("Conv", f.input("x", f.normal(2, 64, 14, 9)), f.weight("weight", f.normal(48, 64, 3, 3)))
		derived := f.derive(y.With("pads", []int{1, 1, 1, 1}))
		if direct := uses(derived, "Conv"); direct != (work > 0) {
			t.Fatalf("at a threshold of %d, the direct form is used: %v", work, direct)
		}
		return f.load(derived)(feeds{"cotangent0": f.normal(2, 48, 14, 9)})
	}
	wantSame(t, run(0), run(math.MaxInt), 1e-5)
}

func TestNarrowDepthwiseFormEqualsTheStandardOne(t *testing.T) {
	if !custom.Available(t.Context(), orttest.Runtime(t)) {
		t.Skip("the runtime has no custom operators")
	}
	for stride := 1; stride <= 2; stride++ {
		run := func(customOps bool) feeds {
			f := newFixture(t, autodiff.Mode{CustomOps: customOps})
			x := f.input("x", f.normal(2, 5, 8, 6))
			if stride == 2 {
				x.Shape[2], x.Shape[3] = tensor.Dynamic, tensor.Dynamic
			}
			y := ir.Op("Conv", x, f.weight("weight", f.normal(5, 1, 3, 3)), f.weight("bias", f.normal(5)))
			derived := f.derive(y.With("group", 5).With("strides", []int{stride, stride}).With("pads", []int{1, 1, 1, 1}))
			if uses(derived, "onnxtrain.Depthwise") != customOps {
				t.Errorf("the custom form is used: %v", !customOps)
			}
			return f.load(derived)(feeds{"x": f.normal(3, 5, 8, 6), "cotangent0": f.normal(3, 5, 8/stride, 6/stride)})
		}
		wantSame(t, run(true), run(false), 1e-5)
	}
}

func TestMaxPoolGradientsByHand(t *testing.T) {
	for name, c := range map[string]struct {
		x, want        []float32
		kernel, stride int
	}{
		// MaxUnpool would overwrite the first window's gradient with the second's.
		"overlapping windows add": {[]float32{0, 9, 1, 0}, []float32{0, 11, 0, 0}, 3, 1},
		"first of a tie":          {[]float32{5, 5, 1, 2}, []float32{1, 0, 0, 10}, 2, 2},
		"first of a tie, sliding": {[]float32{1, 5, 5, 5}, []float32{0, 11, 0, 0}, 3, 1},
	} {
		f := newFixture(t, autodiff.Mode{})
		y := ir.Op("MaxPool", f.input("x", tensor.MustNew(c.x, 1, 1, 4))).With("kernel_shape", []int{c.kernel}).With("strides", []int{c.stride})
		if got := f.run(y, tensor.MustNew([]float32{1, 10}, 1, 1, 2))["gradient/x"].Float32s(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestZerosGiveFiniteGradients(t *testing.T) {
	for _, y := range []func(x *ir.Value) *ir.Value{
		func(x *ir.Value) *ir.Value { return ir.Op("LpNormalization", x) },
		func(x *ir.Value) *ir.Value { return ir.Op("LpPool", x).With("kernel_shape", []int{1, 1}).With("p", 3) },
		func(x *ir.Value) *ir.Value { return ir.Op("GlobalLpPool", x).Expand(x.Dims()) },
	} {
		f := newFixture(t, autodiff.Mode{})
		zeros := must(tensor.Zeros(tensor.Float32, 1, 2, 2, 2))(t)
		wantClose(t, "gradient", f.run(y(f.input("x", zeros)), f.normal(1, 2, 2, 2))["gradient/x"], zeros, 0)
	}
}

func TestDilatedConvPadsAutomatically(t *testing.T) {
	run := func(attribute string, value any) feeds {
		f := newFixture(t, autodiff.Mode{})
		y := ir.Op("Conv", f.input("x", f.normal(2, 2, 6, 7)), f.weight("weight", f.normal(3, 2, 2, 3)))
		return f.run(y.With("dilations", []int{3, 2}).With(attribute, value), f.normal(2, 3, 6, 7))
	}
	wantSame(t, run("auto_pad", "SAME_UPPER"), run("pads", []int{1, 2, 2, 2}), 0)
	wantSame(t, run("auto_pad", "SAME_LOWER"), run("pads", []int{2, 2, 1, 2}), 0)
}

func TestRecurrentLayoutOnlyMovesAxes(t *testing.T) {
	run := func(layout int) feeds {
		f := newFixture(t, autodiff.Mode{})
		x, hidden, memory := f.input("x", f.normal(3, 5, 2)), f.weight("h", f.normal(3, 2, 4)), f.weight("c", f.normal(3, 2, 4))
		if layout == 0 {
			x, hidden, memory = x.Transpose(1, 0, 2), hidden.Transpose(1, 0, 2), memory.Transpose(1, 0, 2)
		}
		y := ir.NewNode("LSTM", x, f.weight("w", f.normal(2, 16, 2)), f.weight("r", f.normal(2, 16, 4)), nil, nil, hidden, memory).
			With("hidden_size", 4).With("direction", "bidirectional").With("layout", layout).Outs(3)
		if layout == 0 {
			y = []*ir.Value{y[0].Transpose(2, 0, 1, 3), y[1].Transpose(1, 0, 2), y[2].Transpose(1, 0, 2)}
		}
		return f.load(f.derive(y...))(feeds{"cotangent0": f.normal(3, 5, 2, 4), "cotangent1": f.normal(3, 2, 4), "cotangent2": f.normal(3, 2, 4)})
	}
	wantSame(t, run(1), run(0), 1e-6)
}

func TestRecurrentLayersServeEveryLength(t *testing.T) {
	f := newFixture(t, autodiff.Mode{})
	x := f.input("x", f.normal(4, 2, 3))
	x.Shape[1] = tensor.Dynamic
	derived := f.derive(ir.Op("GRU", x, f.weight("w", f.normal(1, 6, 3)), f.weight("r", f.normal(1, 6, 2))).With("hidden_size", 2))
	if got := derived.Graph.Value("x").Shape; !slices.Equal(got, x.Shape) {
		t.Errorf("the input was pinned to %v", got)
	}
}

func TestGuessesAreRefused(t *testing.T) {
	f := newFixture(t, autodiff.Mode{})
	rnn := ir.Op("RNN", f.input("x", f.normal(4, 2, 3)), f.weight("w", f.normal(1, 2, 3)), f.weight("r", f.normal(1, 2, 2)))
	f.wantRefusal(rnn.With("hidden_size", 2).With("activations", []string{"Affine"}), "defaults differ")

	f = newFixture(t, autodiff.Mode{})
	roi := f.weight("roi", tensor.Vector[float32](0.1, 0.2, 0.8, 0.9))
	crop := ir.Op("Resize", f.input("x", f.normal(4, 4)), roi, nil, ir.Ints(3, 3))
	f.wantRefusal(crop.With("mode", "linear").With("coordinate_transformation_mode", "tf_crop_and_resize"), "roi")

	f = newFixture(t, autodiff.Mode{})
	pooled := ir.Op("AveragePool", f.input("x", f.normal(1, 1, 8))).With("kernel_shape", []int{3})
	f.wantRefusal(pooled.With("dilations", []int{2}).With("auto_pad", "SAME_UPPER"), "explicit pads")

	f = newFixture(t, autodiff.Mode{})
	pooled = ir.Op("AveragePool", f.input("x", f.normal(1, 1, 8))).With("kernel_shape", []int{2})
	f.wantRefusal(pooled.With("strides", []int{4}).With("auto_pad", "SAME_UPPER"), "explicit pads")
}
