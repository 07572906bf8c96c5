// Package continual measures the untuned variational EKF on real streams, beside tuned SGD and
// Adam: how well it follows drift, and how much it forgets.
package continual

import (
	"context"
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/experiments/internal/online"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

var ekf = online.Untuned("Variational EKF, untuned", vekf.Default().Fixed())

// learner is a trainer of a classifier with one input.
type learner struct {
	*train.Trainer
	input tensor.Spec
}

func newLearner(ctx context.Context, env *lab.Env, model *graph.Model, config train.Config) (learner, error) {
	rt, err := env.Runtime(ctx)
	if err != nil {
		return learner{}, err
	}
	config.ReuseOutputs = true
	trainer, err := train.New(rt, model, config)
	return learner{trainer, model.Inputs()[0]}, err
}

// score is what a model made of some examples before it learned them.
type score struct {
	loss float64
	// right holds 100 for each example that it got right and 0 for the others, so means are percentages.
	right lab.Samples
}

func (l learner) learn(ctx context.Context, examples []example, batchSize int) (score, error) {
	return l.each(ctx, l.Step, examples, batchSize)
}

func (l learner) test(ctx context.Context, examples []example) (score, error) {
	return l.each(ctx, l.Evaluate, examples, 200)
}

type pass func(context.Context, train.Batch) (train.Result, error)

func (l learner) each(ctx context.Context, run pass, examples []example, batchSize int) (s score, err error) {
	for part := range slices.Chunk(examples, batchSize) {
		var x []float32
		var labels []int64
		for _, e := range part {
			x, labels = append(x, e.x...), append(labels, int64(e.label))
		}
		input, err := tensor.New(x, slices.Concat([]int{len(part)}, l.input.Shape[1:])...)
		if err != nil {
			return s, fmt.Errorf("%w: the data does not fit the model: %w", lab.ErrBadInput, err)
		}
		result, err := run(ctx, train.Batch{l.input.Name: input, graph.Target: tensor.Vector(labels...)})
		if err != nil {
			return s, err
		}
		s.loss += result.Loss * float64(len(part)) / float64(len(examples))
		logits := result.Scores.Float32s()
		width := len(logits) / len(part)
		for i, e := range part {
			s.right = append(s.right, percent(predicted(logits[i*width:][:width]) == e.label))
		}
	}
	return s, nil
}

// predicted reads a single logit as the odds of class 1.
func predicted(logits []float32) int {
	if len(logits) == 1 {
		logits = []float32{0, logits[0]}
	}
	return slices.Index(logits, slices.Max(logits))
}

func percent(right bool) float64 {
	if right {
		return 100
	}
	return 0
}

// trial is one run of one optimizer.
type trial struct {
	// cost is what tuning minimises, cells is a row of the table, and curve is plotted.
	cost         float64
	cells, curve lab.Samples
}

// contest tunes optimizers on one problem, and gathers their results in a table and a plot.
type contest struct {
	env                *lab.Env
	seeds, tuningSeeds int
	table              lab.Table
	panel              lab.Panel
	// x holds the positions of a curve's points.
	x lab.Samples
}

// enter returns the mean of the contender's first cell.
func (c *contest) enter(contender online.Contender, run func(optimizer.Method, int) (trial, error)) (float64, error) {
	values, err := online.Tune(contender.Knobs, c.tuningSeeds, func(values []float64, seed int) (float64, error) {
		t, err := run(contender.Method(values), seed)
		return t.cost, err
	})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", contender.Name, err)
	}
	cells, curves := make([]lab.Samples, len(c.table.Columns)), []lab.Samples{}
	for seed := range c.seeds {
		t, err := run(contender.Method(values), seed)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", contender.Name, err)
		}
		for i, cell := range t.cells {
			cells[i] = append(cells[i], cell)
		}
		curves = append(curves, t.curve)
	}
	c.table.Add(contender.Label(values), cells...)
	c.panel.Series = append(c.panel.Series, lab.Series{Name: contender.Name, X: c.x, Y: lab.Across(curves, lab.Samples.Mean)})
	c.env.Logf("%s: %s: %.1f%%", c.table.Title, contender.Label(values), cells[0].Mean())
	return cells[0].Mean(), nil
}

// enterAll returns the mean of each contender's first cell.
func (c *contest) enterAll(run func(optimizer.Method, int) (trial, error), contenders ...online.Contender) ([]float64, error) {
	means := make([]float64, len(contenders))
	for i, contender := range contenders {
		var err error
		if means[i], err = c.enter(contender, run); err != nil {
			return nil, err
		}
	}
	return means, nil
}

func (c *contest) addTo(result *lab.Result) {
	result.Tables, result.Panels = append(result.Tables, c.table), append(result.Panels, c.panel)
}
