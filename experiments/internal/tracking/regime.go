package tracking

import (
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
)

const (
	regimeSteps = 10_000
	// settledFactor is how close 1 - beta must come to its new optimum.
	settledFactor = 1.5
)

var (
	regimes = []float64{1e-4, 0.1, 1e-4}
	// fixedDecays span both regimes' optima.
	fixedDecays = []float64{0.73, 0.8, 0.85, 0.9, 0.99}
)

func regimeDrift(step int) float64 { return regimes[step/regimeSteps] }

// regimeChange makes the walk a thousand times faster for a while.
func regimeChange(result *lab.Result, s size) error {
	s.steps = regimeSteps * len(regimes)
	var ratios, faster, slower lab.Samples
	fixedRatios := make([]lab.Samples, len(fixedDecays))
	for seed := range s.seeds {
		t, err := track(adaptive(), s, seed, regimeDrift)
		if err != nil {
			return err
		}
		oracle := oracleError(s, seed)
		ratios = append(ratios, t.errors.Mean()/oracle)
		faster, slower = append(faster, t.stepsToSettle(regimeSteps)), append(slower, t.stepsToSettle(2*regimeSteps))
		if seed == 0 {
			result.Panels = append(result.Panels, regimePanel(t))
		}
		for i, beta := range fixedDecays {
			if t, err = track(lab.FixedDecay(beta), s, seed, regimeDrift); err != nil {
				return err
			}
			fixedRatios[i] = append(fixedRatios[i], t.errors.Mean()/oracle)
		}
	}
	table := lab.Table{Title: "regime change", Columns: []string{"error over the oracle's", "steps to speed up", "steps to slow down"}}
	table.Add("ALiSE", ratios, faster, slower)
	bestFixed := math.Inf(1)
	for i, beta := range fixedDecays {
		table.Add(fmt.Sprint("fixed ", beta), fixedRatios[i], nil, nil)
		bestFixed = min(bestFixed, fixedRatios[i].Mean())
	}
	result.Tables = append(result.Tables, table)
	result.Claimf(ratios.Mean() < bestFixed, "across a regime change ALiSE beats every fixed decay (%.3f against %.3f)", ratios.Mean(), bestFixed)
	return nil
}

// oracleError scores an average that is told each regime's optimal decay.
func oracleError(s size, seed int) float64 {
	w, estimate := newWalk(s.elements, seed), make([]float32, s.elements)
	var errors lab.Samples
	for step := range s.steps {
		errors = append(errors, w.step(regimeDrift(step), estimate))
		gain := float32(max(1-optimalBeta(regimeDrift(step)), 1/float64(step+1)))
		for i, y := range w.observed {
			estimate[i] += gain * (y - estimate[i])
		}
	}
	return errors.Mean()
}

// stepsToSettle is NaN if the decay never comes close to the optimum of the regime that begins at change.
func (t trace) stepsToSettle(change int) float64 {
	best := math.Log1p(-optimalBeta(regimeDrift(change)))
	settled := func(theta float64) bool { return math.Abs(theta-best) < math.Log(settledFactor) }
	if steps := slices.IndexFunc(t.thetas[change:change+regimeSteps], settled); steps >= 0 {
		return float64(steps + 1)
	}
	return math.NaN()
}

func regimePanel(t trace) lab.Panel {
	learned := t.gains("ALiSE", func(int) int { return 50 })
	optimum := lab.Series{Name: "optimum", X: learned.X, Dashed: true}
	for _, step := range learned.X {
		optimum.Y = append(optimum.Y, 1-optimalBeta(regimeDrift(int(step)-1)))
	}
	return lab.Panel{
		Title: "regime change: r = 0.0001, 0.1, 0.0001", Series: []lab.Series{learned, optimum},
		X: lab.Axis{Label: "step"}, Y: lab.Axis{Label: "1 - beta", Log: true, Min: 3e-3, Max: 1},
	}
}
