// Package spin finds the lowest states of the two-dimensional hydrogen atom with a spectral inference
// network (Pfau and others, 2018). Its gradient needs running averages of the states' covariance and
// of that covariance's Jacobian, and ALiSE learns their decay.
package spin

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
)

// Experiment is the entry on the command line.
var Experiment = lab.Experiment{Name: "spin", Summary: "the first nine states of 2D hydrogen", Run: run}

const maxMisalignment, maxEnergyError = 0.02, 0.05

var (
	fourStates = recipe{States: 4, Radius: 25, Width: 8, Batch: 32, Rate: 1e-3, Steps: 4000, Checkpoints: 1, Seeds: 1}
	nineStates = recipe{States: 9, Radius: 50, Width: 16, Batch: 512, Rate: 1e-3, Steps: 1600, Checkpoints: 1, Seeds: 3}
	// At a small batch the gradient's bias is large, so the averaging matters.
	smallBatch = recipe{States: 9, Radius: 50, Width: 16, Batch: 16, Rate: 3e-4, Steps: 8000, Checkpoints: 20, Seeds: 3}
)

func run(ctx context.Context, env *lab.Env) (lab.Result, error) {
	accurate := lab.Pick(env, fourStates, nineStates)
	result := lab.Result{Settings: map[string]any{"accurate": accurate}, Columns: 2}
	env.Logf("%d states at batch %d", accurate.States, accurate.Batch)
	outcomes, err := accurate.solveEachSeed(ctx, env, alise.DefaultEstimator())
	if err == nil {
		err = reportAccuracy(&result, accurate, outcomes)
	}
	if err != nil || env.Quick {
		return result, err
	}
	result.Settings["comparison"] = smallBatch
	return result, compareAverages(ctx, env, &result)
}

func reportAccuracy(result *lab.Result, r recipe, outcomes []outcome) error {
	energies := lab.Table{Title: "state", Columns: []string{"exact energy", "learned energy"}, Format: "%.4f"}
	for state := range r.States {
		learned := collect(outcomes, func(o outcome) float64 { return o.final.energies[state] })
		energies.Add(fmt.Sprint(state+1), lab.Samples{exactEnergy(state)}, learned)
	}
	result.Tables = append(result.Tables, energies)
	misalignments := collect(outcomes, func(o outcome) float64 { return o.final.misalignment })
	misses := collect(outcomes, func(o outcome) float64 { return 100 * o.final.worstEnergyError() })
	result.Claimf(slices.Max(misalignments) < maxMisalignment, "d_align is under %g on every seed: %.4f", maxMisalignment, misalignments)
	result.Claimf(slices.Max(misses) < 100*maxEnergyError, "every energy is within %g%%; each seed's worst: %.1f", 100*maxEnergyError, misses)
	exact, err := drawStates(exactField(r.States), r.States)
	result.Panels = append(result.Panels,
		lab.Panel{Title: "learned states, one level a row", Picture: outcomes[0].picture},
		lab.Panel{Title: "exact states (any mix within a row is one too)", Picture: exact})
	return err
}

type variant struct {
	name    string
	average alise.Average
	fixed   bool
}

func variants() (all []variant) {
	for _, unconstrained := range []bool{false, true} {
		for _, discount := range []alise.Discount{alise.DiscountZero, alise.DiscountExp} {
			v := variant{name: fmt.Sprint("ALiSE, mu ", discount), average: alise.DefaultEstimator()}
			if v.average.Unconstrained, v.average.Discount = unconstrained, discount; unconstrained {
				v.name += ", unconstrained"
			}
			all = append(all, v)
		}
	}
	for _, beta := range []float64{0, 0.9, 0.99, 0.999} {
		all = append(all, variant{name: fmt.Sprint("fixed ", beta), average: lab.FixedDecay(beta), fixed: true})
	}
	return all
}

// compareAverages ranks the variants by d_align averaged over the run, which measures their speed.
func compareAverages(ctx context.Context, env *lab.Env, result *lab.Result) error {
	table := lab.Table{Title: "average, at batch 16", Columns: []string{"mean d_align over the run", "final d_align"}, Format: "%.3f"}
	progress := lab.Panel{
		Title: "batch 16: misalignment", LegendLeft: true, LegendBottom: true,
		X: lab.Axis{Label: "step"}, Y: lab.Axis{Label: "d_align, median of the seeds", Log: true, Min: 0.003, Max: 1},
	}
	decays := lab.Panel{Title: "batch 16: learned decay", X: progress.X, Y: lab.Axis{Label: "beta, median of the seeds", Min: 0.8, Max: 1}, LegendBottom: true}
	slowestALiSE, fastestFixed := 0.0, math.Inf(1)
	for _, v := range variants() {
		env.Logf("batch %d: %s", smallBatch.Batch, v.name)
		outcomes, err := smallBatch.solveEachSeed(ctx, env, v.average)
		if err != nil {
			return fmt.Errorf("%s: %w", v.name, err)
		}
		means := collect(outcomes, func(o outcome) float64 { return o.misalignments.Mean() })
		table.Add(v.name, means, collect(outcomes, func(o outcome) float64 { return o.final.misalignment }))
		progress.Series = append(progress.Series, v.medianCurve(outcomes, func(o outcome) lab.Samples { return o.misalignments }))
		if v.fixed {
			fastestFixed = min(fastestFixed, means.Mean())
			continue
		}
		slowestALiSE = max(slowestALiSE, means.Mean())
		decays.Series = append(decays.Series, v.medianCurve(outcomes, func(o outcome) lab.Samples { return o.betas }))
	}
	result.Tables, result.Panels = append(result.Tables, table), append(result.Panels, progress, decays)
	result.Claimf(slowestALiSE < fastestFixed, "as the paper has it, every ALiSE variant is faster than every fixed decay (%.3f against %.3f)",
		slowestALiSE, fastestFixed)
	return nil
}

func (v variant) medianCurve(outcomes []outcome, curve func(outcome) lab.Samples) lab.Series {
	var curves []lab.Samples
	for _, o := range outcomes {
		curves = append(curves, curve(o))
	}
	return lab.Series{Name: v.name, X: outcomes[0].steps, Y: lab.Across(curves, lab.Samples.Median), Dashed: v.fixed}
}

func collect(outcomes []outcome, figure func(outcome) float64) (samples lab.Samples) {
	for _, o := range outcomes {
		samples = append(samples, figure(o))
	}
	return samples
}
