package continual

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/experiments/internal/online"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

// Drift follows electricity prices, and digits that slowly turn.
var Drift = lab.Experiment{
	Name:    "drift",
	Summary: "the untuned EKF against tuned SGD and Adam on Elec2 and on rotating digits",
	Data:    "a folder with elec.csv, mnist_5k.csv.gz and ort_mnist_cntk.onnx anywhere under it",
	Run: func(ctx context.Context, env *lab.Env) (lab.Result, error) {
		result := lab.Result{Settings: map[string]any{"seeds": driftSeeds(env), "tuning_seeds": lab.Pick(env, 0, 2)}}
		prices, err := loadPrices(env)
		if err != nil {
			return result, err
		}
		r, err := newRotation(ctx, env)
		if err == nil {
			err = followPrices(ctx, env, prices, &result)
		}
		if err == nil {
			err = r.follow(ctx, &result)
		}
		return result, err
	},
}

// points is how many stretches of a stream are plotted.
const points = 20

func driftSeeds(env *lab.Env) int { return lab.Pick(env, 1, 3) }

func newDriftContest(env *lab.Env, title, axis string, end float64) *contest {
	c := &contest{
		env: env, seeds: driftSeeds(env), tuningSeeds: lab.Pick(env, 0, 2),
		table: lab.Table{Title: title, Columns: []string{"Accuracy, %", "Loss"}},
		panel: lab.Panel{
			Title: title, X: lab.Axis{Label: axis}, Y: lab.Axis{Label: "accuracy before learning, %"},
			LegendLeft: true, LegendBottom: true,
		},
	}
	for i := range points {
		c.x = append(c.x, (float64(i)+0.5)/points*end)
	}
	return c
}

func (s score) trial() trial {
	t := trial{cost: s.loss, cells: lab.Samples{s.right.Mean(), s.loss}}
	for i := range points {
		t.curve = append(t.curve, s.right[i*len(s.right)/points:(i+1)*len(s.right)/points].Mean())
	}
	return t
}

// loadPrices returns Elec2. A quick run makes up a stream whose boundary turns.
func loadPrices(env *lab.Env) ([]example, error) {
	if !env.Quick {
		return layout{6, 2, points}.load(env, "elec.csv")
	}
	random, examples := lab.Random(0), make([]example, 2000)
	for t := range examples {
		sin, cos := math.Sincos(float64(t) / 300)
		x := lab.Normal(random, 6, 1)
		if examples[t].x = x; sin*float64(x[0])+cos*float64(x[1]) > 0 {
			examples[t].label = 1
		}
	}
	return examples, nil
}

func followPrices(ctx context.Context, env *lab.Env, prices []example, result *lab.Result) error {
	c := newDriftContest(env, lab.Pick(env, "A turning boundary", "Elec2"), "examples", float64(len(prices)))
	accuracies, err := c.enterAll(func(method optimizer.Method, seed int) (trial, error) {
		model, err := online.MLP(lab.Random(seed), len(prices[0].x), 32, 1)
		if err != nil {
			return trial{}, err
		}
		l, err := newLearner(ctx, env, model, train.Config{
			Loss: graph.BCEWithLogits(), Optimizer: method, Standardize: train.Standardize{Inputs: []string{online.Input}},
		})
		if err != nil {
			return trial{}, err
		}
		defer l.Close()
		s, err := l.learn(ctx, prices, 1)
		if err != nil {
			return trial{}, err
		}
		return s.trial(), nil
	}, ekf, online.SGD(0.016), online.Adam(0.004), online.AdamWithoutMomentum(0.008))
	if err != nil {
		return err
	}
	var previous score
	for t, e := range prices[1:] {
		previous.right = append(previous.right, percent(e.label == prices[t].label))
	}
	c.table.Add("Previous label", lab.Samples{previous.right.Mean()}, nil)
	c.panel.Series = append(c.panel.Series, lab.Series{Name: "Previous label", X: c.x, Y: previous.trial().curve, Dashed: true})
	c.addTo(result)
	result.Claimf(accuracies[0] > previous.right.Mean(), "the EKF beats repeating the previous label")
	if !env.Quick {
		result.Claimf(accuracies[0] >= 91, "the EKF reaches 91%% on Elec2")
		result.Claimf(accuracies[0] == slices.Max(accuracies), "the EKF is the best method on Elec2")
	}
	return nil
}

// rotation is a model that has learned upright digits, and then sees them turn by 90 degrees.
type rotation struct {
	env    *lab.Env
	model  *graph.Model
	digits []example
}

func newRotation(ctx context.Context, env *lab.Env) (r rotation, err error) {
	r.env = env
	if r.digits, err = loadDigits(env); err != nil {
		return r, err
	}
	if env.Quick {
		r.model, err = pretrain(ctx, env, r.digits)
		return r, err
	}
	path, err := find(env, "ort_mnist_cntk.onnx")
	if err != nil {
		return r, err
	}
	if r.model, err = graph.Open(path); err != nil {
		return r, fmt.Errorf("%w: %w", lab.ErrBadInput, err)
	}
	if inputs := r.model.Inputs(); len(inputs) != 1 || len(inputs[0].Shape) < 2 {
		return r, fmt.Errorf("%w: %s takes %v, want one batch of images", lab.ErrBadInput, path, inputs)
	}
	return r, nil
}

func pretrain(ctx context.Context, env *lab.Env, digits []example) (*graph.Model, error) {
	model, err := online.MLP(lab.Random(0), len(digits[0].x), 32, classes)
	if err != nil {
		return nil, err
	}
	l, err := newLearner(ctx, env, model, train.Config{Loss: graph.CrossEntropy(), Optimizer: ekf.Method(nil)})
	if err != nil {
		return nil, err
	}
	defer l.Close()
	if _, err := l.learn(ctx, digits, 4); err != nil {
		return nil, err
	}
	return l.Model()
}

func (r rotation) follow(ctx context.Context, result *lab.Result) error {
	c := newDriftContest(r.env, "Rotating digits", "degrees", 90)
	c.table.Columns = append(c.table.Columns, "Upright digits afterwards, %")
	accuracies, err := c.enterAll(
		func(method optimizer.Method, seed int) (trial, error) { return r.run(ctx, method, seed) },
		ekf, online.SGD(0.16), online.Adam(0.008), online.AdamWithoutMomentum(0.004), online.Untuned("Frozen", optimizer.SGD{}),
	)
	if err != nil {
		return err
	}
	c.panel.Series[len(accuracies)-1].Dashed = true
	c.addTo(result)
	result.Claimf(accuracies[0] > accuracies[len(accuracies)-1]+15, "the EKF is over 15 points ahead of the frozen model")
	if !r.env.Quick {
		result.Claimf(accuracies[0] >= 88, "the EKF reaches 88%% on rotating digits")
		result.Claimf(accuracies[0] == slices.Max(accuracies), "the EKF is the best method on rotating digits")
	}
	return nil
}

func (r rotation) run(ctx context.Context, method optimizer.Method, seed int) (trial, error) {
	stream, upright := split(r.digits, lab.Random(seed))
	for t := range stream {
		stream[t].x = rotated(stream[t].x, math.Pi/2*float64(t)/float64(len(stream)-1))
	}
	l, err := newLearner(ctx, r.env, r.model, train.Config{Loss: graph.CrossEntropy(), Optimizer: method})
	if err != nil {
		return trial{}, err
	}
	defer l.Close()
	during, err := l.learn(ctx, stream, 16)
	if err != nil {
		return trial{}, err
	}
	after, err := l.test(ctx, upright)
	t := during.trial()
	t.cells = append(t.cells, after.right.Mean())
	return t, err
}
