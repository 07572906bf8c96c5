// Package pink reproduces the multiscale EKF poster's two tasks: a regression and a classification
// whose true parameters drift as 1/f noise.
package pink

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/experiments/internal/baseline"
	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/experiments/internal/online"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Regression is the linear regression task.
var Regression = lab.Experiment{
	Name:    "regression",
	Summary: "the multiscale learners and their baselines on a regression that drifts as 1/f noise",
	Run: func(ctx context.Context, env *lab.Env) (lab.Result, error) {
		return task{
			measure: "squared error", loss: graph.MSE(), outputs: 1, draw: drawRegression, methods: regressionMethods(),
			refit:  func(m baseline.Memory) learner { return baseline.NewRegression(m, inputs).Learn },
			length: lab.Pick(env, 1000, 10_000), seeds: lab.Pick(env, 2, 8), tuningSeeds: lab.Pick(env, 0, 3),
		}.run(ctx, env)
	},
}

// Classification is the softmax regression task.
var Classification = lab.Experiment{
	Name:    "classification",
	Summary: "the same methods on ten classes whose frequencies and centres drift as 1/f noise",
	Run: func(ctx context.Context, env *lab.Env) (lab.Result, error) {
		return task{
			measure: "cross-entropy", loss: graph.CrossEntropy(), outputs: classes, draw: drawClassification,
			methods: classificationMethods(),
			refit:   func(m baseline.Memory) learner { return baseline.NewSoftmax(m, inputs, classes).Learn },
			length:  lab.Pick(env, 200, 3000), seeds: lab.Pick(env, 1, 5), tuningSeeds: lab.Pick(env, 0, 2),
		}.run(ctx, env)
	},
}

// learner returns its loss on an example, and then learns from it.
type learner func(x []float64, target float64) float64

type task struct {
	measure string
	loss    graph.Loss
	outputs int
	draw    func(seed, length int) ([]example, error)
	methods []method
	refit   func(baseline.Memory) learner

	length, seeds, tuningSeeds int
}

func (t task) run(ctx context.Context, env *lab.Env) (result lab.Result, err error) {
	r := &runner{task: t, streams: map[int][]example{}}
	if r.runtime, err = env.Runtime(ctx); err != nil {
		return result, err
	}
	if r.model, err = online.Linear(inputs, t.outputs, t.outputs > 1); err != nil {
		return result, err
	}
	outcomes := map[string]outcome{}
	table := lab.Table{Title: "Method", Columns: []string{"Mean " + t.measure, "Above the full EKF"}, Format: "%.3f"}
	for _, m := range t.methods {
		o, err := r.tuneAndTest(ctx, m)
		if err != nil {
			return result, fmt.Errorf("%s: %w", m.Name, err)
		}
		outcomes[m.Name] = o
		excess := slices.Clone(o.means)
		for seed, full := range outcomes[nameFull].means {
			excess[seed] -= full
		}
		table.Add(m.Label(o.values), o.means, excess)
		env.Logf("%s: %.3f", m.Label(o.values), o.means.Mean())
	}
	sensitivity, err := r.sensitivity(ctx, outcomes, lab.Pick(env, 1, 4))
	result.Settings = map[string]any{"examples": t.length, "seeds": t.seeds, "tuning_seeds": t.tuningSeeds}
	result.Tables, result.Panels = []lab.Table{table}, []lab.Panel{t.regret(outcomes), sensitivity}
	claim(&result, outcomes, env.Quick)
	return result, err
}

func claim(result *lab.Result, outcomes map[string]outcome, quick bool) {
	loss := func(name string) float64 { return outcomes[name].means.Mean() }
	full, tuned := loss(nameFull), loss(nameTuned)
	result.Claimf(max(full, tuned) < min(loss(nameSGD), loss(nameWindow)), "both EKFs are ahead of SGD and Window")
	if quick {
		return
	}
	best := full
	for name := range outcomes {
		best = min(best, loss(name))
	}
	result.Claimf(full == best, "the full EKF is the best method")
	result.Claimf(tuned <= 1.03*full, "the tuned variational EKF is within 3%% of it (%+.1f%%)", 100*(tuned/full-1))
}

// regret plots how far each method has fallen behind the full EKF.
func (t task) regret(outcomes map[string]outcome) lab.Panel {
	panel := lab.Panel{
		Title: "Loss above the full EKF's", LegendLeft: true,
		X: lab.Axis{Label: "examples"}, Y: lab.Axis{Label: "summed " + t.measure},
	}
	for _, name := range []string{nameTuned, nameUndamped, nameFixedRate, nameSGD, nameDiscounting, nameWindow} {
		series, total := lab.Series{Name: name}, 0.0
		for i, loss := range outcomes[name].curve {
			if total += loss - outcomes[nameFull].curve[i]; (i+1)%(t.length/100) == 0 {
				series.X, series.Y = append(series.X, float64(i+1)), append(series.Y, total)
			}
		}
		panel.Series = append(panel.Series, series)
	}
	return panel
}

// sensitivity plots the first seed's loss as the first tuned setting is halved and doubled. A run
// that diverges has no point.
func (r *runner) sensitivity(ctx context.Context, outcomes map[string]outcome, doublings int) (lab.Panel, error) {
	best := outcomes[nameFull].means[0]
	panel := lab.Panel{
		Title: "The cost of a wrong setting", LegendLeft: true,
		X: lab.Axis{Label: "variance or rate, relative to the tuned one", Log: true},
		Y: lab.Axis{Label: "mean " + r.measure, Min: 0.98 * best, Max: 1.8 * best},
	}
	for _, name := range []string{nameTuned, nameUndamped, nameFixedRate, nameSGD} {
		series, o := lab.Series{Name: name, Marked: true}, outcomes[name]
		for power := -doublings; power <= doublings; power++ {
			values := slices.Clone(o.values)
			values[0] = math.Ldexp(values[0], power)
			losses, err := r.losses(ctx, o.method, values, 0)
			if errors.Is(err, optimizer.ErrNotFinite) {
				break
			}
			if err != nil {
				return panel, err
			}
			series.X, series.Y = append(series.X, math.Ldexp(1, power)), append(series.Y, losses.Mean())
		}
		panel.Series = append(panel.Series, series)
	}
	return panel, nil
}
