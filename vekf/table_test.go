package vekf_test

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

const tableRows, tableWidth = 60, 11

// lookups fits a few rows of a table, and a bias, to targets of their own at each step.
type lookups struct {
	optimizer.Optimizer
	table, bias optimizer.Parameter
	rows        []int64
}

func newLookups(t *testing.T, method optimizer.Method, marked bool) *lookups {
	parameter := func(name string, shape ...int) optimizer.Parameter {
		size := shape[0] * shape[1]
		return optimizer.Parameter{Name: name, Shape: shape, FanIn: 1, Value: slices.Repeat([]float32{0.1}, size), Gradient: make([]float32, size)}
	}
	l := &lookups{table: parameter("table", tableRows, tableWidth), bias: parameter("bias", 1, tableWidth)}
	if marked {
		l.table.Rows = func() []int64 { return l.rows }
	}
	var err error
	l.Optimizer, err = method.New([]optimizer.Parameter{l.table, l.bias})
	check(t, err)
	return l
}

func (l *lookups) weights() []float32 {
	weights := slices.Clone(l.table.Value)
	if table := l.Optimizer.(optimizer.Skipper).Table("table"); table != nil {
		for row := range int64(tableRows) {
			table.ReadRows([]int64{row}, weights[row*tableWidth:])
		}
	}
	return weights
}

func (l *lookups) run(t *testing.T, from, to int) {
	for number := from; number < to; number++ {
		random, weights := rand.New(rand.NewPCG(1, uint64(number))), l.weights()
		l.rows = []int64{random.Int64N(3), 3 + random.Int64N(tableRows-4)}
		step := optimizer.Step{Terms: 2 * tableWidth, SquaredError: true, Elapsed: float64(number % 5)}
		clear(l.table.Gradient)
		clear(l.bias.Gradient)
		for _, row := range l.rows {
			for j := range tableWidth {
				at := int(row)*tableWidth + j
				miss := float64(weights[at]+l.bias.Value[j]) - math.Sin(float64(at)+float64(number)/50) - random.NormFloat64()/4
				step.Loss += miss * miss / step.Terms
				l.table.Gradient[at] = float32(2 * miss / step.Terms)
				l.bias.Gradient[j] += l.table.Gradient[at]
			}
		}
		check(t, l.Update(step))
		if number%40 == 7 {
			check(t, l.Optimizer.(optimizer.Clock).Advance(map[bool]float64{false: 30, true: 1e30}[number == 87]))
		}
	}
}

func TestSkippedRowsFollowTheDenseFilter(t *testing.T) {
	for name, method := range map[string]vekf.Variational{"default": vekf.Default(), "anchor": vekf.FrozenAnchor(), "stationary": vekf.Stationary()} {
		t.Run(name, func(t *testing.T) {
			dense, skipping := newLookups(t, method, false), newLookups(t, method, true)
			if skipping.Optimizer.(optimizer.Skipper).Table("table") == nil {
				t.Fatal("the filter visits every row")
			}
			for _, l := range []*lookups{dense, skipping} {
				l.run(t, 0, 200)
			}
			near(t, "the table", skipping.weights(), dense.weights(), 1e-4)
			got := skipping.Optimizer.(optimizer.Reporter).Report()
			for key, want := range dense.Optimizer.(optimizer.Reporter).Report() {
				near(t, key, []float64{got[key]}, []float64{want}, 1e-4)
			}
			for _, l := range []*lookups{dense, skipping} {
				copy(l.table.Value, slices.Repeat([]float32{0.5}, len(l.table.Value)))
				l.Optimizer.(optimizer.Rebaser).Rebase()
				l.run(t, 200, 210)
			}
			near(t, "the rebased table", skipping.weights(), dense.weights(), 1e-4)
		})
	}
}

func TestSkippedRowsResume(t *testing.T) {
	resume := func(from *lookups, method optimizer.Method, marked bool) *lookups {
		l := newLookups(t, method, marked)
		check(t, l.Load(from.Save()))
		copy(l.table.Value, from.weights())
		copy(l.bias.Value, from.bias.Value)
		l.run(t, 50, 70)
		return l
	}
	dense, skipping, fixed := newLookups(t, vekf.Default(), false), newLookups(t, vekf.Default(), true), newLookups(t, vekf.Default().Fixed(), true)
	for _, l := range []*lookups{dense, skipping, fixed} {
		l.run(t, 0, 50)
	}
	near(t, "the table after adapting has stopped", resume(skipping, vekf.Default().Fixed(), true).weights(), resume(dense, vekf.Default().Fixed(), false).weights(), 1e-4)
	near(t, "the table of a run with fixed variances", resume(fixed, vekf.Default(), true).table.Value, resume(fixed, vekf.Default().Fixed(), false).table.Value, 0)

	resumed := resume(skipping, vekf.Default(), true)
	if err := skipping.Update(optimizer.Step{Loss: math.NaN(), Terms: 1}); err == nil {
		t.Fatal("a loss of NaN was taken")
	}
	if skipping.run(t, 50, 70); !reflect.DeepEqual(resumed.Save(), skipping.Save()) {
		t.Error("the resumed filter differs from the one that refused a step and went on")
	}
}
