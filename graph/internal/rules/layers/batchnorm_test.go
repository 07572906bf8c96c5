package layers_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var overBatch = autodiff.Mode{Training: true, BatchNorm: autodiff.BatchNormTraining}

// freshNorm is a BatchNormalization as it is initialised, of two channels.
func freshNorm(x *ir.Value) *ir.Node {
	return ir.NewNode("BatchNormalization", x, ir.Floats(1, 1), ir.Floats(0, 0), ir.Floats(0, 0), ir.Floats(1, 1))
}

// standardizedColumns returns the columns of a matrix [rows, 2] standardised, and their means and
// unbiased variances.
func standardizedColumns(x *tensor.Tensor) (y, means, variances *tensor.Tensor) {
	rows := x.Shape()[0]
	y, means, variances = x.Clone(), tensor.Vector[float32](0, 0), tensor.Vector[float32](0, 0)
	for channel := range 2 {
		column := make([]float64, rows)
		for i := range column {
			column[i] = x.At(2*i + channel)
		}
		mean, variance := stat.MeanVariance(column, nil)
		means.Float32s()[channel], variances.Float32s()[channel] = float32(mean), float32(variance)
		for i, value := range column {
			y.Float32s()[2*i+channel] = float32((value - mean) / math.Sqrt(stat.PopVariance(column, nil)+1e-5))
		}
	}
	return y, means, variances
}

// ONNX Runtime writes a training node's statistics over its inputs. With equal constant statistics,
// which it shares, that made outputs depend on the momentum and on other nodes.
func TestTrainingBatchNormsKeepApart(t *testing.T) {
	for _, momentum := range []float64{0, 0.9, 1} {
		f := newFixture(t, autodiff.Mode{Training: true})
		norm := func(name string) *ir.Value {
			return freshNorm(f.input(name, f.normal(5, 2))).With("training_mode", 1).With("momentum", momentum).Outs(3)[0]
		}
		derived := f.derive(norm("a"), norm("b"))
		run := f.load(derived)
		for range 2 {
			got := run(feeds{"a": f.normal(6, 2), "b": f.normal(6, 2), "cotangent0": f.normal(6, 2), "cotangent1": f.normal(6, 2)})
			for i, name := range []string{"a", "b"} {
				y, mean, variance := standardizedColumns(f.data[name])
				wantClose(t, "output", got[outputName(i)], y, 1e-5)
				wantClose(t, "mean", got[fmt.Sprint("observed", 2*i)], mean, 1e-5)
				wantClose(t, "unbiased variance", got[fmt.Sprint("observed", 2*i+1)], variance, 1e-5)
			}
		}
		for i, statistic := range derived.Statistics {
			if math.Abs(statistic.Decay-momentum) > 1e-6 || statistic.Value.Example.At(0) != float64(i%2) {
				t.Errorf("statistic %d has the decay %v and the value %v", i, statistic.Decay, statistic.Value.Example.Float32s())
			}
		}
	}
}

func TestBatchNormModes(t *testing.T) {
	for _, c := range []struct {
		mode             autodiff.Mode
		exportedTraining bool
		usesBatch        bool
		statistics       int
	}{
		{autodiff.Mode{Training: true}, false, false, 0},
		{autodiff.Mode{Training: true}, true, true, 2},
		{autodiff.Mode{}, true, false, 2},
		{autodiff.Mode{Training: true, BatchNorm: autodiff.BatchNormFrozen}, true, false, 0},
		{overBatch, false, true, 2},
		{autodiff.Mode{BatchNorm: autodiff.BatchNormTraining}, false, false, 2},
	} {
		f := newFixture(t, c.mode)
		norm := freshNorm(f.input("x", f.normal(4, 2)))
		if c.exportedTraining {
			norm.With("training_mode", 1).Outs(3)
		}
		derived, want := f.derive(norm.Out(0)), f.data["x"]
		if c.usesBatch {
			want, _, _ = standardizedColumns(want)
		}
		wantClose(t, fmt.Sprintf("%+v", c), f.load(derived)(feeds{"cotangent0": want})["out0"], want, 1e-4)
		if len(derived.Statistics) != c.statistics {
			t.Errorf("%+v: %d statistics", c, len(derived.Statistics))
		}
	}
}

func TestMergedStatisticsAreRefused(t *testing.T) {
	f := newFixture(t, overBatch)
	zeros, ones := ir.Floats(0, 0), ir.Floats(1, 1)
	f.wantRefusal(ir.Op("BatchNormalization", f.input("x", f.normal(4, 2)), ones, zeros, zeros, ones), "merged")

	f = newFixture(t, overBatch)
	layer := func(x *ir.Value) *ir.Value {
		return ir.Op("BatchNormalization", x, ir.Const(f.normal(2)), ir.Const(f.normal(2)), zeros, ones)
	}
	f.wantRefusal(layer(layer(f.input("x", f.normal(4, 2)))), "merged")
}

func TestFoldedBatchNormEqualsThePlainOne(t *testing.T) {
	run := func(fold bool) feeds {
		f := newFixture(t, overBatch)
		x := f.input("x", f.normal(3, 2, 6, 7)).Plus(3)
		z := ir.Op("Conv", x, f.weight("weight", f.normal(8, 2, 1, 1)), ir.Const(f.normal(8)))
		if !fold {
			z = z.Neg().Neg()
		}
		derived := f.derive(ir.Op("BatchNormalization", z, f.weight("scale", f.normal(8)), f.weight("bias", f.normal(8)),
			ir.Const(f.normal(8)), ir.Floats(1, 1, 1, 1, 1, 1, 1, 1)))
		if uses(derived, "BatchNormalization") == fold {
			t.Fatalf("folding is %v, want %v", !fold, fold)
		}
		return f.load(derived)(feeds{"cotangent0": f.normal(3, 8, 6, 7)})
	}
	wantSame(t, run(true), run(false), 2e-5)
}

func TestALayerAppliedTwiceUpdatesItsStatisticsInTurn(t *testing.T) {
	f := newFixture(t, overBatch)
	first := freshNorm(f.input("a", f.normal(5, 2))).With("momentum", 0.8)
	second := first.Apply(append([]*ir.Value{f.input("b", f.normal(5, 2))}, first.Inputs[1:]...)...)
	derived := f.derive(first.Out(0), second.Out(0))
	got := f.load(derived)(feeds{"cotangent0": f.normal(5, 2), "cotangent1": f.normal(5, 2)})
	_, a, _ := standardizedColumns(f.data["a"])
	_, b, _ := standardizedColumns(f.data["b"])
	const before = 3
	decay := derived.Statistics[0].Decay
	after, want := decay*before+(1-decay)*got["observed0"].At(0), 0.8*(0.8*before+0.2*a.At(0))+0.2*b.At(0)
	if math.Abs(after-want) > 1e-6 {
		t.Errorf("the mean becomes %v, want %v", after, want)
	}
}

func TestALoneRowUsesTheRunningStatistics(t *testing.T) {
	for name, c := range map[string]struct {
		shape   []int
		dynamic bool
	}{
		"one row":            {[]int{1, 2}, false},
		"one pixel":          {[]int{1, 2, 1, 1}, false},
		"one row of several": {[]int{1, 2}, true},
		"copies of a row":    {[]int{3, 2}, true},
	} {
		t.Run(name, func(t *testing.T) {
			mode := overBatch
			mode.MayRunOneRow = c.dynamic
			f := newFixture(t, mode)
			rows := func(a, b float32) *tensor.Tensor {
				return tensor.MustNew(slices.Repeat([]float32{a, b}, c.shape[0]), c.shape...)
			}
			x := f.weight("x", rows(9, -2))
			if c.dynamic {
				x.Shape[0] = tensor.Dynamic
			}
			y := ir.Op("BatchNormalization", x, ir.Floats(3, 3), ir.Floats(1, 1), ir.Floats(1, 2), ir.Floats(4, 16))
			run := f.load(f.derive(y))
			wantSame(t, run(feeds{"cotangent0": rows(1, 1)}), feeds{
				"out0": rows(13, -2), "gradient/x": rows(1.5, 0.75),
				"observed0": tensor.Vector[float32](1+8.0/32, 2-4.0/32), "observed1": tensor.Vector[float32](4+60.0/32, 16),
			}, 1e-5)
			if c.dynamic {
				got := run(feeds{"x": f.normal(4, 2), "cotangent0": f.normal(4, 2)})
				_, mean, variance := standardizedColumns(f.data["x"])
				wantSame(t, got, feeds{"observed0": mean, "observed1": variance}, 1e-5)
			}
		})
	}
}
