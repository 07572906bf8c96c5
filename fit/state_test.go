package fit_test

import (
	"errors"
	"math"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// cell is next = tanh(u·x + w·h) and y = v·next, with the weights of cellWeights.
func cell(t testing.TB) *graph.Model {
	model := modelFromText(t, "input "+matrix("h", 1)+" input "+matrix("x", 1)+" output "+matrix("next", 1)+" output "+matrix("y", 1)+`
		node {op_type: "MatMul" input: ["x", "u"] output: "a"} node {op_type: "MatMul" input: ["h", "w"] output: "b"}
		node {op_type: "Add" input: ["a", "b"] output: "c"} node {op_type: "Tanh" input: "c" output: "next"}
		node {op_type: "MatMul" input: ["next", "v"] output: "y"}
		initializer {name: "u" data_type: 1 dims: [1, 1] float_data: 0.5} initializer {name: "w" data_type: 1 dims: [1, 1] float_data: 0.75}
		initializer {name: "v" data_type: 1 dims: [1, 1] float_data: 1.5}`)
	return must(model.WithState(map[string]string{"h": "next"}))(t)
}

var cellWeights = [3]float64{0.5, 0.75, 1.5}

type step struct {
	X float64  `data:"x"`
	Y *float64 `data:"target"`
}

func echoes(n int) []step {
	steps := make([]step, n)
	for i := range steps {
		steps[i] = step{math.Sin(float64(i * i)), new(math.Sin(float64((i - 1) * (i - 1))))}
	}
	return steps
}

// runCell returns the mean loss over some steps, the state after them, and the last answer.
func runCell(weights [3]float64, h float64, steps []step) (loss, state, y float64) {
	for _, s := range steps {
		h = math.Tanh(weights[0]*s.X + weights[1]*h)
		if y = weights[2] * h; s.Y != nil {
			loss += (y - *s.Y) * (y - *s.Y) / float64(len(steps))
		}
	}
	return loss, h, y
}

// descend is SGD by finite differences, with the state cut off from the gradient every four rows.
func descend(weights [3]float64, steps []step) (_ [3]float64, h float64) {
	for i := 0; i < len(steps); i += 4 {
		rows, before := steps[i:min(i+4, len(steps))], weights
		loss, state, _ := runCell(before, h, rows)
		for k := range weights {
			moved := before
			moved[k] += 1e-7
			higher, _, _ := runCell(moved, h, rows)
			weights[k] -= 0.2 * (higher - loss) / 1e-7
		}
		h = state
	}
	return weights, h
}

func cellConfig(dir string) fit.Config {
	return fit.Config{Dir: dir, Loss: graph.MSE(), Optimizer: optimizer.SGD{LearningRate: 0.2}, BatchSize: 4}
}

func wantCell(t testing.TB, export *graph.Model, weights [3]float64) {
	t.Helper()
	x, h := tensor.MustNew([]float32{0.3}, 1, 1), tensor.MustNew([]float32{-0.6}, 1, 1)
	got := orttest.RunStock(t, must(export.Bytes())(t), train.Batch{"x": x, "h": h})
	if _, state, y := runCell(weights, -0.6, []step{{X: 0.3}}); math.Abs(got["y"].At(0)-y)+math.Abs(got["next"].At(0)-state) > 1e-5 {
		t.Errorf("the export gives %v and the state %v, want %v and %v", got["y"].At(0), got["next"].At(0), y, state)
	}
}

func TestAStateIsCarriedAcrossUnlabelledRowsAndKills(t *testing.T) {
	t.Parallel()
	steps, config := echoes(16), cellConfig(t.TempDir())
	for _, i := range []int{0, 2, 4, 5, 6, 7, 11} {
		steps[i].Y = nil
	}
	config.Checkpoints = fit.Checkpoints{Every: 2, Interval: -1}
	learner := openLearner(t, cell(t), config)
	for i, s := range steps {
		if must(learner.Learn(t.Context(), s))(t); i%5 == 1 {
			config.Dir = killed(t, config.Dir)
			learner = openLearner(t, cell(t), config)
		}
	}
	weights, h := descend(cellWeights, steps)
	wantCell(t, must(learner.Model())(t), weights)
	_, _, want := runCell(weights, h, []step{{X: 1}})
	if got := must(learner.Predict(t.Context(), "", step{X: 1}))(t).Value; math.Abs(got-want) > 1e-5 {
		t.Errorf("the next answer is %v, want %v", got, want)
	}
	if status := learner.Status(); status.Examples != 9 || status.Total.Scored != 9 || status.Unlabelled != 7 {
		t.Errorf("got %+v", status)
	}
}

func TestEpochsCarryAStateInOrderAndAcrossARestart(t *testing.T) {
	t.Parallel()
	steps, config := echoes(20), cellConfig(t.TempDir())
	config.Epochs, config.MaxSteps = fit.Epochs{Count: 2, ValidationSplit: 0.3}, 2
	must(fit.Train(t.Context(), orttest.Runtime(t), cell(t), data.Records(steps), config))(t)
	config.MaxSteps = 0
	result := must(fit.Train(t.Context(), orttest.Runtime(t), cell(t), data.Records(steps), config))(t)
	weights, _ := descend(cellWeights, steps[:14])
	weights, _ = descend(weights, steps[:14])
	wantCell(t, result.Model, weights)
	if want, _, _ := runCell(weights, 0, steps[14:]); math.Abs(result.Validation[metric.Loss]-want) > 1e-5 {
		t.Errorf("the validation loss is %v, want %v", result.Validation[metric.Loss], want)
	}

	predictor := must(fit.Load(orttest.Runtime(t), result.Model, fit.Config{BatchSize: 3}))(t)
	defer predictor.Close()
	_, _, want := runCell(weights, 0, steps)
	if got := must(predictor.Predict(t.Context(), steps))(t)[19].Value; math.Abs(got-want) > 1e-5 {
		t.Errorf("the last answer is %v, want %v", got, want)
	}
}

func TestAStateForecastsFromOneRowAtATime(t *testing.T) {
	t.Parallel()
	steps, config := echoes(4), cellConfig("")
	config.Data.Window = 1
	learner := openLearner(t, cell(t), config)
	for i := range steps {
		steps[i].Y = new(math.Sin(float64((i + 1) * (i + 1))))
		must(learner.Learn(t.Context(), data.Record{"x": steps[i].X}))(t)
	}
	must(learner.Learn(t.Context(), data.Record{"x": *steps[3].Y}))(t)
	weights, _ := descend(cellWeights, steps)
	wantCell(t, must(learner.Model())(t), weights)
}

func TestAStateRefusesWhatWouldBreakItsOrder(t *testing.T) {
	t.Parallel()
	for _, pairs := range []map[string]string{{"h": "z"}, {"z": "next"}, {"h": "next", "x": "y"}} {
		if _, err := cell(t).WithState(pairs); !errors.Is(err, graph.ErrInvalidInput) {
			t.Errorf("%v: %v", pairs, err)
		}
	}
	for _, stream := range []fit.Stream{{Replay: 5}, {LabelDelay: 2}} {
		config := cellConfig("")
		config.Stream = stream
		if _, err := fit.Open(orttest.Runtime(t), cell(t), config); !errors.Is(err, train.ErrInvalidConfig) {
			t.Errorf("%+v: %v", stream, err)
		}
	}
}
