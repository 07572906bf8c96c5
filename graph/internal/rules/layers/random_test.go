package layers_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var randomCases = gradcheck.Cases{
	"Dropout": func(d *draw) *ir.Value {
		d.Mode = pick(d, autodiff.Mode{Training: true}, autodiff.Mode{Training: true, NoDropout: true})
		ratio := maybe(d, func() *ir.Value { return ir.Float(d.Float(0, 0.8)) })
		training := pick(d, ir.Const(tensor.Scalar(true)), d.Mask(1).Scalar())
		dropout := ir.NewNode("Dropout", d.Weight(d.Shape(d.Int(1, 3))...), ratio, training)
		return dropout.Out(0).Add(dropout.Out(1).Float())
	},
	"Bernoulli":         timesNoise(func(x *ir.Value) *ir.Value { return ir.Op("Bernoulli", ir.Full(x.Dims(), 0.6)) }),
	"RandomNormal":      timesNoise(func(*ir.Value) *ir.Value { return ir.Op("RandomNormal").With("shape", []int{3}) }),
	"RandomNormalLike":  timesNoise(func(x *ir.Value) *ir.Value { return ir.Op("RandomNormalLike", x) }),
	"RandomUniform":     timesNoise(func(*ir.Value) *ir.Value { return ir.Op("RandomUniform").With("shape", []int{1, 3}) }),
	"RandomUniformLike": timesNoise(func(x *ir.Value) *ir.Value { return ir.Op("RandomUniformLike", x) }),
}

func timesNoise(noise func(x *ir.Value) *ir.Value) gradcheck.Case {
	return func(d *draw) *ir.Value {
		d.Mode.Training = true
		x := d.Weight(d.Batch(), 3)
		return x.Mul(noise(x))
	}
}

// samples is enough for a mean or a correlation to have a standard error of 0.004 deviations.
const (
	samples = 1 << 16
	slack   = 0.016
)

// drawing derives outputs from an input of ones, and returns a function from a seed to their values.
func drawing(t *testing.T, mode autodiff.Mode, build func(ones *ir.Value) []*ir.Value) func(seed int64) [][]float64 {
	f := newFixture(t, mode)
	outputs := build(f.input("x", tensor.MustNew(slices.Repeat([]float32{1}, samples), samples/512, 512)))
	f.weights = nil
	run := f.load(f.derive(outputs...))
	return func(seed int64) [][]float64 {
		results := run(feeds{autodiff.SeedInput: tensor.Vector(seed)})
		values := make([][]float64, len(outputs))
		for i := range values {
			values[i] = float64s(results[outputName(i)])
		}
		return values
	}
}

func twoDropouts(x *ir.Value) []*ir.Value {
	dropout := func() *ir.Value { return ir.Op("Dropout", x, ir.Float(0.25), ir.Const(tensor.Scalar(true))) }
	return []*ir.Value{dropout(), dropout()}
}

func TestDropoutFollowsTheSeed(t *testing.T) {
	draw := drawing(t, autodiff.Mode{Training: true}, twoDropouts)
	first, other := draw(1), draw(2)
	if !slices.Equal(first[0], draw(1)[0]) {
		t.Error("one seed gave two masks")
	}
	kept := slices.DeleteFunc(slices.Clone(first[0]), func(v float64) bool { return v == 0 })
	share := float64(len(kept)) / samples
	if math.Abs(share-0.75) > slack/2 || slices.Min(kept) != slices.Max(kept) || math.Abs(kept[0]-4.0/3) > 1e-6 {
		t.Errorf("kept %.3f of the values, as %v to %v; want 0.75, as 4/3", share, slices.Min(kept), slices.Max(kept))
	}
	pairs := map[string][2][]float64{
		"two nodes":       {first[0], first[1]},
		"two seeds":       {first[0], other[0]},
		"node and seed":   {first[1], other[0]},
		"neighbours":      {first[0][1:], first[0][:samples-1]},
		"rows of a table": {first[0][256:], first[0][:samples-256]},
		"examples":        {first[0][512:], first[0][:samples-512]},
	}
	for name, pair := range pairs {
		if r := stat.Correlation(pair[0], pair[1], nil); !(math.Abs(r) < slack) {
			t.Errorf("the masks of %s have a correlation of %.3f", name, r)
		}
	}
}

func TestDropoutIsTheIdentityUnlessTraining(t *testing.T) {
	for _, mode := range []autodiff.Mode{{}, {Training: true, NoDropout: true}} {
		if values := drawing(t, mode, twoDropouts)(1)[0]; slices.Min(values) != 1 || slices.Max(values) != 1 {
			t.Errorf("mode %+v changed the values", mode)
		}
	}
}

func TestRandomOperatorsHaveTheirDistributions(t *testing.T) {
	draw := drawing(t, autodiff.Mode{Training: true}, func(x *ir.Value) []*ir.Value {
		return []*ir.Value{
			ir.Op("RandomNormalLike", x).With("mean", 2.0).With("scale", 3.0),
			ir.Op("RandomUniform").With("shape", []int{samples}).With("low", -1.0).With("high", 5.0),
			ir.Op("Bernoulli", x.Scale(0.2)),
		}
	})
	values := draw(7)
	for i, want := range []struct{ mean, deviation, kurtosis float64 }{{2, 3, 0}, {2, math.Sqrt(3), -1.2}, {0.2, 0.4, 0.25}} {
		mean, deviation := stat.MeanStdDev(values[i], nil)
		kurtosis := stat.ExKurtosis(values[i], nil)
		near := math.Abs(mean-want.mean) < slack*want.deviation && math.Abs(deviation/want.deviation-1) < slack
		if !near || math.Abs(kurtosis-want.kurtosis) > 0.1 {
			t.Errorf("output %d has mean %.3f, deviation %.3f and excess kurtosis %.2f; want %v", i, mean, deviation, kurtosis, want)
		}
		if !slices.Equal(values[i], draw(7)[i]) || slices.Equal(values[i], draw(8)[i]) {
			t.Errorf("output %d does not follow the seed", i)
		}
	}
}
