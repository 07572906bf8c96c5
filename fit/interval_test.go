package fit_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/vekf"
)

type weighing struct{ A, B, C, D, E, Target float64 }

func weighings(n int, seed uint64, noise float64) []weighing {
	random, rows := rand.New(rand.NewPCG(seed, 1)), make([]weighing, n)
	for i, s := range specimens(n, seed, "", "", "") {
		rows[i] = weighing{s.A, s.B, s.C, s.D, s.E, 1000 + 30*s.A + noise*random.NormFloat64()}
	}
	return rows
}

func weighingConfig(dir string) fit.Config {
	config := fruitConfig(dir)
	config.Loss, config.Data.Target = graph.MSE(), []string{"Target"}
	return config
}

func holds(answer data.Answer, row weighing) float64 {
	if answer.Interval.Lower <= row.Target && row.Target <= answer.Interval.Upper {
		return 1
	}
	return 0
}

func intervalsOf(t *testing.T, model *graph.Model, dir string, rows []weighing) []data.Answer {
	t.Helper()
	predictor := must(fit.Load(orttest.Runtime(t), model, fit.Config{Dir: dir}))(t)
	defer predictor.Close()
	return must(predictor.PredictInterval(t.Context(), 0.9, rows))(t)
}

func TestALearnersIntervalsCoverAfterDrift(t *testing.T) {
	t.Parallel()
	const rows, delay = 600, 10
	learner := must(fit.Open(orttest.Runtime(t), fruitModel(t), weighingConfig("")))(t)
	defer learner.Close()
	if _, err := learner.PredictInterval(t.Context(), "", 0.9, weighing{}); !errors.Is(err, metric.ErrTooFewErrors) {
		t.Errorf("without errors: %v", err)
	}
	check(t, learner.Follow(t.Context(), data.Records(weighings(300, 1, 5)), nil))
	covered, noisy := 0.0, weighings(rows, 2, 25)
	for i, row := range noisy {
		covered += holds(must(learner.PredictInterval(t.Context(), strconv.Itoa(i), 0.9, row))(t), row)
		if i >= delay {
			check(t, learner.Label(t.Context(), strconv.Itoa(i-delay), noisy[i-delay].Target))
		}
	}
	if math.Abs(covered/rows-0.9) > 0.04 {
		t.Errorf("the intervals cover %v", covered/rows)
	}
}

func TestARunAndItsExportGiveIntervals(t *testing.T) {
	t.Parallel()
	config, test := weighingConfig(t.TempDir()), weighings(2000, 3, 10)
	config.Epochs = fit.Epochs{Count: 3, ValidationSplit: 0.5}
	must(fit.Train(t.Context(), orttest.Runtime(t), fruitModel(t), data.Records(weighings(1500, 1, 10)), config))(t)
	for _, model := range []*graph.Model{fruitModel(t), nil} {
		covered := 0.0
		for i, answer := range intervalsOf(t, model, config.Dir, test) {
			covered += holds(answer, test[i]) / float64(len(test))
		}
		if math.Abs(covered-0.9) > 0.04 {
			t.Errorf("the intervals cover %v", covered)
		}
	}
}

func TestIntervalsWithoutValidationAllowForOverfitting(t *testing.T) {
	t.Parallel()
	const runs = 12
	config, test, covered := weighingConfig(""), weighings(300, 0, 10), 0.0
	config.Epochs.Count = 200
	trainOn := func(rows int, seed uint64) *graph.Model {
		return must(fit.Train(t.Context(), orttest.Runtime(t), fruitModel(t), data.Records(weighings(rows, seed, 10)), config))(t).Model
	}
	for seed := range uint64(runs) {
		for i, answer := range intervalsOf(t, trainOn(19, seed+1), "", test) {
			covered += holds(answer, test[i]) / float64(runs*len(test))
		}
	}
	if math.Abs(covered-0.9) > 0.04 {
		t.Errorf("after 19 rows for 6 weights, the intervals cover %v", covered)
	}
	predictor := must(fit.Load(orttest.Runtime(t), trainOn(10, 1), fit.Config{}))(t)
	defer predictor.Close()
	if _, err := predictor.PredictInterval(t.Context(), 0.9, test[0]); !errors.Is(err, metric.ErrTooFewErrors) {
		t.Errorf("after 10 rows: %v", err)
	}
}

func TestIntervalsSurviveAKill(t *testing.T) {
	t.Parallel()
	config, rows := weighingConfig(t.TempDir()), weighings(50, 1, 5)
	learner := must(fit.Open(orttest.Runtime(t), fruitModel(t), config))(t)
	defer learner.Close()
	for _, row := range rows {
		must(learner.Learn(t.Context(), row))(t)
	}
	want := must(learner.PredictInterval(t.Context(), "", 0.9, rows[0]))(t).Interval
	config.Dir = killed(t, config.Dir)
	exported := intervalsOf(t, must(learner.Model())(t), "", rows[:1])[0].Interval
	if got := intervalsOf(t, fruitModel(t), config.Dir, rows[:1])[0].Interval; math.Abs(got.Lower-exported.Lower)+math.Abs(got.Upper-exported.Upper) > 1e-3 {
		t.Errorf("the folder gives %v, and the export %v", got, exported)
	}
	restarted := must(fit.Open(orttest.Runtime(t), fruitModel(t), config))(t)
	defer restarted.Close()
	if got := must(restarted.PredictInterval(t.Context(), "", 0.9, rows[0]))(t).Interval; *got != *want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheEKFWidensTheIntervalOfAnUnusualRow(t *testing.T) {
	t.Parallel()
	config, rows := weighingConfig(""), weighings(120, 1, 5)
	config.Optimizer = vekf.Default()
	asked, unasked := openLearner(t, fruitModel(t), config), openLearner(t, fruitModel(t), config)
	width := func(row weighing) float64 {
		bounds := must(asked.PredictInterval(t.Context(), "", 0.9, row))(t).Interval
		return bounds.Upper - bounds.Lower
	}
	for i, row := range rows {
		if i > 100 {
			width(row)
		}
		must(asked.Learn(t.Context(), row))(t)
		must(unasked.Learn(t.Context(), row))(t)
	}
	if usual, unusual := width(rows[0]), width(weighing{A: 100, B: -100, C: 100, D: -100, E: 100}); !(unusual > 1.5*usual) {
		t.Errorf("a usual row's interval is %.3g wide, and an unusual one's %.3g", usual, unusual)
	}
	if got, want := must(asked.Predict(t.Context(), "", rows[0]))(t).Value, must(unasked.Predict(t.Context(), "", rows[0]))(t).Value; got != want {
		t.Errorf("asking for intervals has changed what was learned: the answer is %v, want %v", got, want)
	}
}

func TestAClassifierHasNoIntervals(t *testing.T) {
	t.Parallel()
	if _, err := openFruit(t, fruitConfig("")).PredictInterval(t.Context(), "", 0.9, fruit{}); !errors.Is(err, fit.ErrNoInterval) {
		t.Errorf("got %v", err)
	}
}
