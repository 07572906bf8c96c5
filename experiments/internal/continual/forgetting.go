package continual

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/experiments/internal/online"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

// Forgetting learns the digits two classes at a time, in one pass, and is then tested on all ten.
var Forgetting = lab.Experiment{
	Name:    "forgetting",
	Summary: "class-incremental digits, with and without a replay reservoir",
	Data:    "mnist_5k.csv.gz, or a folder with it anywhere under it",
	Run:     runForgetting,
}

const tasks = classes / 2

func runForgetting(ctx context.Context, env *lab.Env) (lab.Result, error) {
	seeds, tuningSeeds := lab.Pick(env, 1, 10), lab.Pick(env, 0, 5)
	result := lab.Result{Settings: map[string]any{"seeds": seeds, "tuning_seeds": tuningSeeds}}
	digits, err := loadDigits(env)
	if err != nil {
		return result, err
	}
	standardize(digits)
	for _, reservoir := range []int{0, 500} {
		title := "No replay"
		if reservoir > 0 {
			title = fmt.Sprintf("Replay from a reservoir of %d", reservoir)
		}
		c := &contest{
			env: env, seeds: seeds, tuningSeeds: tuningSeeds, x: lab.Samples{2, 4, 6, 8, 10},
			table: lab.Table{Title: title, Columns: []string{"Final accuracy, %", "During the stream, %"}, Format: "%.1f"},
			panel: lab.Panel{
				Title: title, LegendLeft: true, LegendBottom: true,
				X: lab.Axis{Label: "classes seen"}, Y: lab.Axis{Label: "test accuracy on the classes seen, %", Max: 100},
			},
		}
		accuracies, err := c.enterAll(func(method optimizer.Method, seed int) (trial, error) {
			config := train.Config{Loss: graph.CrossEntropy(), Optimizer: method, Replay: reservoir, Seed: uint64(seed)}
			return learnClassesInTurn(ctx, env, config, digits, seed)
		}, ekf, online.SGD(0.08), online.Adam(0.001))
		if err != nil {
			return result, err
		}
		c.panel.Series[1].Dashed = true // SGD's curve would hide the EKF's
		c.addTo(&result)
		switch {
		case reservoir == 0:
			result.Claimf(accuracies[0] < 40, "without replay the EKF forgets, and ends under 40%%")
		case env.Quick:
			result.Claimf(accuracies[0] > 70, "with replay it ends over 70%%")
		default:
			result.Claimf(accuracies[0] >= 85, "with replay it ends at 85%% or more")
			result.Claimf(accuracies[0] > slices.Max(accuracies)-1, "with replay no tuned rival is a point ahead of it")
		}
	}
	return result, nil
}

// standardize uses one mean and deviation for all pixels. Those at the edge hardly ever vary, so
// their own deviations would blow up their rare values.
func standardize(digits []example) {
	var pixels []float64
	for _, digit := range digits {
		for _, pixel := range digit.x {
			pixels = append(pixels, float64(pixel))
		}
	}
	mean, deviation := stat.MeanStdDev(pixels, nil)
	for _, digit := range digits {
		for i, pixel := range digit.x {
			digit.x[i] = float32((float64(pixel) - mean) / deviation)
		}
	}
}

func learnClassesInTurn(ctx context.Context, env *lab.Env, config train.Config, digits []example, seed int) (t trial, err error) {
	random := lab.Random(seed)
	stream, test := split(digits, random)
	model, err := online.MLP(random, len(digits[0].x), 100, classes)
	if err != nil {
		return t, err
	}
	l, err := newLearner(ctx, env, model, config)
	if err != nil {
		return t, err
	}
	defer l.Close()
	var during lab.Samples
	for task := range tasks {
		learned, err := l.learn(ctx, withLabels(stream, 2*task, 2*task+2), 10)
		if err != nil {
			return t, err
		}
		kept, err := l.test(ctx, withLabels(test, 0, 2*task+2))
		if err != nil {
			return t, err
		}
		during, t.curve = append(during, learned.right...), append(t.curve, kept.right.Mean())
	}
	final := t.curve[tasks-1]
	t.cost, t.cells = -final, lab.Samples{final, during.Mean()}
	return t, nil
}

func withLabels(examples []example, from, to int) []example {
	return slices.DeleteFunc(slices.Clone(examples), func(e example) bool { return e.label < from || e.label >= to })
}
