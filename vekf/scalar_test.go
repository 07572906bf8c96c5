package vekf_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/onnxtrain/onnxtrain/vekf"
)

func TestGeneratorHasTheProcessCovariance(t *testing.T) {
	const paths, lag = 20_000, 6
	process, source := vekf.Pink(2, 4), rand.NewPCG(1, 2)
	var before, after []float64
	for range paths {
		g, err := vekf.NewGenerator(process, source)
		check(t, err)
		before = append(before, g.Value())
		check(t, g.Advance(lag-1.5))
		check(t, g.Advance(1.5))
		after = append(after, g.Value())
	}
	want := (math.Exp(-lag/2.0) + math.Exp(-lag/4.0) + math.Exp(-lag/8.0) + math.Exp(-lag/16.0)) / 2
	got := []float64{stat.Variance(before, nil), stat.Variance(after, nil), stat.Covariance(before, after, nil)}
	near(t, "variances and covariance", got, []float64{2, 2, want}, 0.04)
}

// On the process that it assumes, a Kalman filter's errors are as large as it predicts.
func TestScalarIsCalibrated(t *testing.T) {
	process, source := vekf.Pink(1, 10), rand.NewPCG(3, 4)
	random := rand.New(source)
	g, err := vekf.NewGenerator(process, source)
	check(t, err)
	filter, err := vekf.NewScalar(process, 0.25)
	check(t, err)
	var errors []float64
	for range 10_000 {
		gap := random.ExpFloat64()
		check(t, g.Advance(gap))
		check(t, filter.Advance(gap))
		y := g.Value() + 0.5*random.NormFloat64()
		mean, variance := filter.Predict()
		errors = append(errors, (y-mean)/math.Sqrt(variance))
		check(t, filter.Observe(y))
	}
	near(t, "variance of the standardised error", []float64{stat.Variance(errors, nil)}, []float64{1}, 0.05)
}

func TestScalarRefusals(t *testing.T) {
	filter, err := vekf.NewScalar(vekf.Pink(1, 14), 0)
	check(t, err)
	check(t, filter.Observe(0.3))
	if filter.Observe(0.4) == nil || filter.Advance(-1) == nil {
		t.Error("a second exact measurement or a negative time was accepted")
	}
	if mean, _ := filter.Predict(); math.Abs(mean-0.3) > 1e-12 {
		t.Errorf("the mean moved to %v", mean)
	}
	if check(t, filter.Advance(1)); filter.Observe(math.NaN()) == nil {
		t.Error("NaN was accepted")
	}
	for _, process := range []vekf.Process{{}, vekf.Pink(-1, 3), {Timescales: []float64{0}, Variances: []float64{1}}} {
		if _, err := vekf.NewScalar(process, 1); err == nil {
			t.Errorf("%v was accepted", process)
		}
	}
}
