// Package tracking follows a random walk through unit noise. The Kalman filter gives the best decay
// in closed form, so what ALiSE learns can be checked against it.
package tracking

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
)

// Experiment is the entry on the command line.
var Experiment = lab.Experiment{Name: "tracking", Summary: "the learned decay against the Kalman optimum", Run: run}

const (
	startingBeta = 0.5
	tolerance    = 0.002
)

// driftVariances are the walk's step variances.
var driftVariances = []float64{1, 1e-2, 1e-4, 1e-6}

type size struct{ elements, steps, seeds int }

func run(_ context.Context, env *lab.Env) (lab.Result, error) {
	wide := size{elements: 100, steps: 20_000, seeds: lab.Pick(env, 1, 5)}
	single := size{elements: 1, steps: 100_000, seeds: 20}
	result := lab.Result{Settings: map[string]any{"starting_beta": startingBeta}}
	for _, s := range lab.Pick(env, []size{wide}, []size{wide, single}) {
		result.Settings[fmt.Sprint("elements_", s.elements)] = map[string]int{"steps": s.steps, "seeds": s.seeds}
		panel, err := s.steadyDrift(&result)
		if err != nil {
			return result, err
		}
		if s == wide {
			result.Panels = append(result.Panels, panel)
		}
	}
	return result, regimeChange(&result, wide)
}

// optimalBeta is 1 minus the Kalman filter's steady gain.
func optimalBeta(drift float64) float64 { return 1 + drift/2 - math.Sqrt(drift+drift*drift/4) }

// steadyDrift adds a table and a claim, and returns a panel of the first seed's decays.
func (s size) steadyDrift(result *lab.Result) (lab.Panel, error) {
	table := lab.Table{
		Title: fmt.Sprintf("drift variance, N = %d", s.elements), Format: "%.5f",
		Columns: []string{"optimal beta", "learned beta", "error over the optimum's"},
	}
	panel := lab.Panel{
		Title: "steady drift r (dashed: the optimum)", LegendLeft: true, LegendBottom: true,
		X: lab.Axis{Label: "step", Log: true}, Y: lab.Axis{Label: "1 - beta", Log: true, Min: 1e-4, Max: 1},
	}
	var optima []lab.Series
	worst := 0.0
	for _, drift := range driftVariances {
		best := optimalBeta(drift)
		var betas, ratios lab.Samples
		for seed := range s.seeds {
			t, err := track(adaptive(), s, seed, func(int) float64 { return drift })
			if err != nil {
				return panel, err
			}
			// The first half is for settling. The decay is averaged as it is learned, in theta.
			betas = append(betas, -math.Expm1(t.thetas[s.steps/2:].Mean()))
			ratios = append(ratios, t.errors[s.steps/2:].Mean()/((1-best)/best))
			if seed == 0 {
				panel.Series = append(panel.Series, t.gains(fmt.Sprintf("r = %g", drift), func(step int) int { return step/20 + 1 }))
			}
		}
		table.Add(fmt.Sprint(drift), lab.Samples{best}, betas, ratios)
		optima = append(optima, lab.Series{X: lab.Samples{1, float64(s.steps)}, Y: lab.Samples{1 - best, 1 - best}, Dashed: true})
		worst = max(worst, math.Abs(betas.Mean()-best))
	}
	panel.Series = append(panel.Series, optima...)
	result.Tables = append(result.Tables, table)
	result.Claimf(worst <= tolerance, "N = %d: the mean learned decay is within %g of the optimum (worst %.4f)", s.elements, tolerance, worst)
	return panel, nil
}

func adaptive() alise.Average {
	settings := alise.DefaultEstimator()
	settings.Beta = startingBeta
	return settings
}

// walk is a random walk that is seen through unit noise.
type walk struct {
	random   *rand.Rand
	level    []float64
	observed []float32
}

func newWalk(elements, seed int) *walk {
	return &walk{random: lab.Random(seed), level: make([]float64, elements), observed: make([]float32, elements)}
}

// step moves on, and returns the mean squared error of a prediction of the new level.
func (w *walk) step(drift float64, prediction []float32) float64 {
	deviation, sum := math.Sqrt(drift), 0.0
	for i := range w.level {
		w.level[i] += deviation * w.random.NormFloat64()
		w.observed[i] = float32(w.level[i] + w.random.NormFloat64())
		miss := w.level[i] - float64(prediction[i])
		sum += miss * miss
	}
	return sum / float64(len(w.level))
}

// trace holds log(1 - beta) and the prediction error at every step.
type trace struct{ thetas, errors lab.Samples }

func track(settings alise.Average, s size, seed int, drift func(step int) float64) (trace, error) {
	estimator, err := settings.New(s.elements)
	if err != nil {
		return trace{}, err
	}
	var t trace
	w := newWalk(s.elements, seed)
	for step := range s.steps {
		t.errors = append(t.errors, w.step(drift(step), estimator.Estimate()))
		if err := estimator.Observe(w.observed); err != nil {
			return t, err
		}
		t.thetas = append(t.thetas, estimator.Theta()[0])
	}
	return t, nil
}

// gains thins the trace into a curve of 1 - beta.
func (t trace) gains(name string, stride func(step int) int) lab.Series {
	series := lab.Series{Name: name}
	for step := 0; step < len(t.thetas); step += stride(step) {
		series.X, series.Y = append(series.X, float64(step+1)), append(series.Y, math.Exp(t.thetas[step]))
	}
	return series
}
