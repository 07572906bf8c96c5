package vekf_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

const lateBy = 40

// gauge learns a level from readings that arrive lateBy rows after it has answered for them.
type gauge struct {
	*regression
	readings, answers []float64
}

// newGauge draws a level that keeps a part of its value from row to row, and reads it with noise.
func newGauge(t *testing.T, method optimizer.Method, kept, step float64) *gauge {
	g, random, level := &gauge{regression: newRegression(t, method, 16)}, rand.New(rand.NewPCG(4, 5)), 0.0
	for range 12000 {
		level = kept*level + step*random.NormFloat64()
		g.readings = append(g.readings, level+random.NormFloat64()/2)
	}
	return g
}

// run returns the mean squared error of the answers up to a row. Unless told, the filter takes them for prompt ones.
func (g *gauge) run(t *testing.T, end int, told bool) (served float64) {
	start := len(g.answers)
	for row := start; row < end; row++ {
		var answer float64
		for _, weight := range g.values {
			answer += float64(weight) / 4
		}
		g.answers = append(g.answers, answer)
		miss := answer - g.readings[row]
		served += miss * miss / float64(end-start)
		if due := row - lateBy; due >= 0 {
			residual := answer - g.readings[due]
			step := optimizer.Step{Loss: residual * residual, Terms: 1, SquaredError: true, Elapsed: 1}
			if told {
				step.LabelAge, step.ServedExcess = lateBy, (g.answers[due]-answer)/residual
			}
			for j := range g.gradient {
				g.gradient[j] = float32(residual / 2)
			}
			check(t, g.Update(step))
		}
	}
	return served
}

func TestLateLabelsTuneTheFilterToTheServedLoss(t *testing.T) {
	for _, name := range []string{"default", "shared"} {
		score := func(kept, step float64, told bool) float64 {
			g := newGauge(t, methods[name], kept, step)
			g.run(t, 4000, told)
			return g.run(t, 12000, told)
		}
		// This level has a variance of 1, and is forgotten by the time that its reading comes. The best answer is 0, with an error of 1.25.
		if got, untold := score(0.9, math.Sqrt(0.19), true), score(0.9, math.Sqrt(0.19), false); got > 1.45 || untold < 1.8 {
			t.Errorf("%s: where errors come in runs the error is %.3f, and without the served answers %.3f", name, got, untold)
		}
		// This one wanders for good. The exact Kalman filter follows it closely, with an error of 0.7.
		if got := score(1, 0.1, true); got > 0.8 {
			t.Errorf("%s: on a random walk the error is %.3f", name, got)
		}
	}
}

func TestTuningToLateLabelsResumes(t *testing.T) {
	a, b := newGauge(t, vekf.Default(), 0.9, 0.4), newGauge(t, vekf.Default(), 0.9, 0.4)
	a.run(t, 333, true)
	check(t, b.Load(a.Save()))
	copy(b.values, a.values)
	b.answers = append(b.answers, a.answers...)
	a.run(t, 700, true)
	b.run(t, 700, true)
	identical(t, a.regression, b.regression)
}

func TestALongSilenceDoesNotSpoilTheTuning(t *testing.T) {
	g := newGauge(t, vekf.Default(), 1, 0.1)
	g.run(t, 2000, true)
	check(t, g.advance(1e12))
	if g.run(t, 4000, true); g.run(t, 12000, true) > 0.8 {
		t.Error("the filter no longer follows a random walk")
	}
}
