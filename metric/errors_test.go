package metric_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func addError(e *metric.Errors, sizes ...float64) {
	e.Add(tensor.MustNew(sizes, 1, len(sizes)), tensor.MustNew(make([]float64, len(sizes)), 1, len(sizes)))
}

func TestMarginsAreTheConformalQuantileOfEachColumn(t *testing.T) {
	var e, restored metric.Errors
	for i := range 19 {
		if _, err := e.Margins(0.9); errors.Is(err, metric.ErrTooFewErrors) != (i < 9) {
			t.Fatalf("with %d errors: %v", i, err)
		}
		addError(&e, float64(i*7%19+1), -100*float64(i*7%19+1))
	}
	addError(&e, math.NaN(), math.Inf(1))
	text, _ := json.Marshal(&e)
	err := json.Unmarshal(text, &restored)
	if got, _ := restored.Margins(0.9); err != nil || !slices.Equal(got, []float64{18, 1800}) {
		t.Errorf("got %v and %v", got, err)
	}
	for _, level := range []float64{0, 1, 90, math.NaN(), 0.9999} {
		if _, err := e.Margins(level); err == nil {
			t.Errorf("a level of %v was accepted", level)
		}
	}
}

func TestMarginsFollowAChangeOfNoise(t *testing.T) {
	var e metric.Errors
	random := rand.New(rand.NewPCG(1, 2))
	for _, noise := range []float64{1, 5, 0.5} {
		const rows = 1000
		covered := 0.0
		for range rows {
			size := noise * random.NormFloat64()
			if margins, err := e.Margins(0.9); err == nil && math.Abs(size) <= margins[0] {
				covered++
			}
			addError(&e, size)
		}
		if margins, _ := e.Margins(0.9); math.Abs(covered/rows-0.9) > 0.04 || math.Abs(margins[0]/noise-1.645) > 0.15 {
			t.Errorf("with a noise of %v, %v are covered, and the margin is %v", noise, covered/rows, margins)
		}
	}
}

// servedCoverage returns the share of errors within the margins that were known age rows earlier.
func servedCoverage(age int, noise func(row int) (deviation, spread float64)) (covered float64) {
	const rows = 700
	var e metric.Errors
	var sizes, spreads []float64
	random, asked := rand.New(rand.NewPCG(1, 2)), 0.0
	for row := range rows {
		deviation, spread := noise(row)
		sizes, spreads = append(sizes, deviation*random.NormFloat64()), append(spreads, spread)
		if margins, err := e.NextMargins(0.9, spread); err == nil && deviation > 1 {
			if asked++; math.Abs(sizes[row]) <= margins[0] {
				covered++
			}
		}
		if due := row - age; due >= 0 {
			e.AddServed(tensor.Vector(sizes[due]), tensor.Vector(0.0), int64(age), spreads[due])
		}
	}
	return covered / asked
}

func TestNextMarginsCoverErrorsThatKeepGrowing(t *testing.T) {
	for _, age := range []int{0, 40} {
		got := servedCoverage(age, func(row int) (float64, float64) { return math.Exp(float64(row) / 200), 0 })
		if math.Abs(got-0.9) > 0.04 {
			t.Errorf("with labels %d rows late, %.3f are covered", age, got)
		}
	}
}

func TestNextMarginsCoverTheRowsWithALargeSpread(t *testing.T) {
	got := servedCoverage(0, func(row int) (float64, float64) { return float64(1 + 9*(row%4/3)), float64(2 + 18*(row%4/3)) })
	if math.Abs(got-0.9) > 0.05 {
		t.Errorf("%.3f are covered", got)
	}
}
