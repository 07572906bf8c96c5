// Package reddi runs Reddi, Kale and Kumar's counter-examples to Adam. A rare large gradient points
// towards the optimum at -1, and Adam forgets it too soon.
package reddi

import (
	"context"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Experiment is the entry on the command line.
var Experiment = lab.Experiment{Name: "reddi", Summary: "the counter-examples on which Adam diverges", Run: run}

const (
	period        = 101
	largeGradient = 1010
	smallGradient = -10
	beta2         = 0.99
	curvePoints   = 120
)

var methodNames = []string{"Adam", "AMSGrad", "ALiSE"}

const adamIndex, aliseIndex = 0, 2

type problem struct {
	name       string
	stochastic bool
	rate       float64
	schedule   optimizer.Schedule
	steps      int
	seeds      int
	// Adam must end above adamAbove, and ALiSE below aliseBelow.
	adamAbove, aliseBelow float64
}

func inverseRoot(step int64) float64 { return 1 / math.Sqrt(float64(step+1)) }

func run(_ context.Context, env *lab.Env) (lab.Result, error) {
	online := problem{name: "online", rate: 0.01, steps: 200_000, seeds: 1, adamAbove: 0.9, aliseBelow: -0.99}
	// The mean gradient is a thousandth of its spread, so this takes millions of steps.
	stochastic := problem{
		name: "stochastic", stochastic: true, rate: 0.5, schedule: inverseRoot,
		steps: 10_000_000, seeds: lab.Pick(env, 1, 5), adamAbove: 0.9, aliseBelow: -0.5,
	}
	result := lab.Result{Settings: map[string]any{"starting_beta2": beta2}, Columns: 2}
	finals := lab.Table{Title: "final x", Columns: methodNames, Format: "%.3f"}
	for _, p := range []problem{online, stochastic} {
		env.Logf("%s: %d steps, %d seeds", p.name, p.steps, p.seeds)
		result.Settings[p.name] = map[string]any{"steps": p.steps, "seeds": p.seeds, "rate": p.rate}
		if err := p.compare(&result, &finals); err != nil {
			return result, err
		}
	}
	result.Tables = append(result.Tables, finals)
	return result, nil
}

func (p problem) methods() []optimizer.Method {
	adam, adaptive := optimizer.DefaultAdamW(), alise.DefaultAdam()
	adam.LearningRate, adam.Beta2, adam.WeightDecay = p.rate, beta2, 0
	adaptive.LearningRate, adaptive.Beta2 = p.rate, beta2
	return []optimizer.Method{adam, amsGrad{LearningRate: p.rate, Beta2: beta2}, adaptive}
}

// compare adds the problem's row, claims and two panels.
func (p problem) compare(result *lab.Result, table *lab.Table) error {
	positions := lab.Panel{
		Title: p.name + ": position (the optimum is -1)", LegendLeft: true, LegendBottom: true,
		X: lab.Axis{Label: "step", Log: true}, Y: lab.Axis{Label: "x, median of the seeds", Min: -1.05, Max: 1.05},
	}
	decays := lab.Panel{
		Title: p.name + ": beta2", LegendLeft: true, LegendBottom: true,
		X: positions.X, Y: lab.Axis{Label: "1 - beta2, median of the seeds", Log: true, Min: 5e-6, Max: 0.02},
	}
	steps, finals := p.checkpoints(), make([]lab.Samples, len(methodNames))
	for i, method := range p.methods() {
		var paths, gains []lab.Samples
		for seed := range p.seeds {
			path, gain, err := p.descend(method, seed)
			if err != nil {
				return err
			}
			paths, gains, finals[i] = append(paths, path), append(gains, gain), append(finals[i], path[len(path)-1])
		}
		series := lab.Series{Name: methodNames[i], X: steps, Y: lab.Across(paths, lab.Samples.Median), Dashed: i == 1}
		positions.Series = append(positions.Series, series)
		series.Y = lab.Across(gains, lab.Samples.Median)
		decays.Series = append(decays.Series, series)
	}
	table.Add(p.name, finals...)
	lowest, highest := slices.Min(finals[adamIndex]), slices.Max(finals[aliseIndex])
	result.Claimf(lowest > p.adamAbove, "%s: Adam ends above %+g on every seed (lowest %+.3f)", p.name, p.adamAbove, lowest)
	result.Claimf(highest < p.aliseBelow, "%s: ALiSE ends below %+g on every seed (highest %+.3f)", p.name, p.aliseBelow, highest)
	result.Panels = append(result.Panels, positions, decays)
	return nil
}

// checkpoints are evenly spaced on a logarithmic axis, and end at the last step.
func (p problem) checkpoints() lab.Samples {
	const first = 100
	steps := make(lab.Samples, curvePoints)
	for i := range steps {
		steps[i] = math.Round(first * math.Pow(float64(p.steps)/first, float64(i)/(curvePoints-1)))
	}
	return steps
}

// descend returns x and 1 - beta2 at each checkpoint.
func (p problem) descend(method optimizer.Method, seed int) (path, gains lab.Samples, err error) {
	x, gradient := []float32{0}, []float32{0}
	o, err := method.New([]optimizer.Parameter{{Name: "x", Value: x, Gradient: gradient}})
	if err != nil {
		return nil, nil, err
	}
	random, step := lab.Random(seed), optimizer.Step{Schedule: p.schedule}
	for _, checkpoint := range p.checkpoints() {
		for ; step.Number < int64(checkpoint); step.Number++ {
			phase := step.Number % period
			if p.stochastic {
				phase = random.Int64N(period)
			}
			if gradient[0] = smallGradient; phase == 0 {
				gradient[0] = largeGradient
			}
			step.GradientNorm = math.Abs(float64(gradient[0]))
			if err := o.Update(step); err != nil {
				return nil, nil, err
			}
			x[0] = min(max(x[0], -1), 1)
		}
		decay := beta2
		if reporter, ok := o.(optimizer.Reporter); ok {
			decay = reporter.Report()["beta2/x"]
		}
		path, gains = append(path, float64(x[0])), append(gains, 1-decay)
	}
	return path, gains, nil
}
