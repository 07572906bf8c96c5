// Package lfr learns fair representations (Zemel and others, 2013) from one person at a time. The
// loss compares two groups' mean representations, which the trainer tracks and feeds back to the graph.
package lfr

import (
	"context"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
)

// Experiment is the entry on the command line.
var Experiment = lab.Experiment{
	Name: "lfr", Summary: "fair representations at batch 1, through tracked statistics",
	Data: "the training file of UCI Adult (adult.data)", Run: run,
}

const tolerance = 0.01

type variant struct {
	name    string
	average alise.Average
	fixed   bool
}

func variants(env *lab.Env) (all []variant) {
	for _, beta := range lab.Pick(env, []float64{0.5, 0.9999}, []float64{0.5, 0.9, 0.9999}) {
		v := variant{name: fmt.Sprint("ALiSE from ", beta), average: alise.DefaultEstimator()}
		v.average.Beta = beta
		all = append(all, v)
	}
	for _, beta := range lab.Pick(env, []float64{0, 0.99}, []float64{0, 0.9, 0.99, 0.999, 0.9999}) {
		all = append(all, variant{name: fmt.Sprint("fixed ", beta), average: lab.FixedDecay(beta), fixed: true})
	}
	return all
}

func newStudy(env *lab.Env) (s study, err error) {
	s = lab.Pick(env, study{rate: 0.003, steps: 4000, checkpoints: 20, seeds: 1}, study{rate: 0.001, steps: 100_000, checkpoints: 25, seeds: 3})
	if env.Data == "" {
		s.data = synthetic()
	} else if s.data, err = readAdult(env.Data); err != nil {
		return s, fmt.Errorf("%w: %s is not UCI Adult: %w", lab.ErrBadInput, env.Data, err)
	}
	return s, nil
}

func run(ctx context.Context, env *lab.Env) (lab.Result, error) {
	s, err := newStudy(env)
	if err != nil {
		return lab.Result{}, err
	}
	r := newReport(s)
	for _, v := range variants(env) {
		env.Logf("%s: %d steps, %d seeds", v.name, s.steps, s.seeds)
		runs := make([]curves, s.seeds)
		for seed := range runs {
			if runs[seed], err = s.learn(ctx, env, v.average, seed); err != nil {
				return lab.Result{}, fmt.Errorf("%s: %w", v.name, err)
			}
		}
		r.add(v, runs)
	}
	result := lab.Result{
		Settings: map[string]any{"rows": len(s.data.labels), "features": s.data.width, "rate": s.rate, "steps": s.steps, "seeds": s.seeds},
		Tables:   []lab.Table{r.table}, Panels: []lab.Panel{r.losses, r.gains},
	}
	result.Claimf(r.widestGap < r.unaveragedGap, "from every start ALiSE leaves a smaller parity gap than no averaging (%.3f against %.3f)",
		r.widestGap, r.unaveragedGap)
	// One short run is too noisy to show a difference of 1%.
	if !env.Quick {
		result.Claimf(r.worstALiSE <= (1+tolerance)*r.bestFixed, "from every start ALiSE is within %g%% of the best fixed decay (%.4f against %.4f)",
			100*tolerance, r.worstALiSE, r.bestFixed)
	}
	return result, nil
}

type report struct {
	steps         lab.Samples
	table         lab.Table
	losses, gains lab.Panel
	// These compare ALiSE's worst start with the fixed decays, by loss and by parity.
	worstALiSE, bestFixed    float64
	widestGap, unaveragedGap float64
}

func newReport(s study) *report {
	r := &report{
		table:  lab.Table{Title: "average", Columns: []string{"loss", "parity gap", "beta"}, Format: "%.4f"},
		losses: lab.Panel{Title: "loss on the whole training set", X: lab.Axis{Label: "step"}, Y: lab.Axis{Label: "mean of the seeds"}},
		gains: lab.Panel{
			Title: "learned decay of the smaller group", X: lab.Axis{Label: "step"},
			Y: lab.Axis{Label: "1 - beta, median of the seeds", Log: true},
		},
		bestFixed: math.Inf(1),
	}
	for i := range s.checkpoints {
		r.steps = append(r.steps, float64((i+1)*(s.steps/s.checkpoints)))
	}
	return r
}

func (r *report) add(v variant, runs []curves) {
	// At a constant rate and batch 1 the loss jitters, so each figure is a mean over the last fifth of the run.
	late := func(curve lab.Samples) float64 { return curve[len(curve)*4/5:].Mean() }
	var losses, parities, betas lab.Samples
	var lossCurves, gainCurves []lab.Samples
	for _, c := range runs {
		losses, parities, betas = append(losses, late(c.losses)), append(parities, late(c.parities)), append(betas, 1-late(c.gains))
		lossCurves, gainCurves = append(lossCurves, c.losses), append(gainCurves, c.gains)
	}
	r.losses.Series = append(r.losses.Series, lab.Series{Name: v.name, X: r.steps, Y: lab.Across(lossCurves, lab.Samples.Mean), Dashed: v.fixed})
	if v.fixed {
		r.table.Add(v.name, losses, parities, nil)
		r.bestFixed = min(r.bestFixed, losses.Mean())
		if v.average.BetaMax == 0 {
			r.unaveragedGap = parities.Mean()
		}
		return
	}
	r.table.Add(v.name, losses, parities, betas)
	r.worstALiSE, r.widestGap = max(r.worstALiSE, losses.Mean()), max(r.widestGap, parities.Mean())
	r.gains.Series = append(r.gains.Series, lab.Series{Name: v.name, X: r.steps, Y: lab.Across(gainCurves, lab.Samples.Median)})
}
