package fit_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/vekf"
)

func flipped(fruits []fruit) []fruit {
	fruits = slices.Clone(fruits)
	for i, f := range fruits {
		fruits[i].Ripe = map[string]string{"ripe": "unripe", "unripe": "ripe"}[f.Ripe]
	}
	return fruits
}

func accuracyOf(t testing.TB, model *graph.Model, config fit.Config) float64 {
	t.Helper()
	predictor := must(fit.Load(orttest.Runtime(t), model, config))(t)
	defer predictor.Close()
	return must(predictor.Evaluate(t.Context(), data.Records(harvest(2000, 77))))(t).Scores[metric.Accuracy]
}

func follow(t testing.TB, learner *fit.Learner, fruits []fruit) float64 {
	t.Helper()
	check(t, learner.Follow(t.Context(), data.Records(fruits), nil))
	return accuracyOf(t, must(learner.Model())(t), fit.Config{})
}

func TestTrustedRowsGuardAgainstWrongLabels(t *testing.T) {
	t.Parallel()
	var seen events
	config := fruitConfig(t.TempDir())
	config.Optimizer, config.Observe, config.Stream.Trusted = vekf.Default(), seen.observe, data.Records(harvest(500, 9))
	learner := openFruit(t, config)
	before := follow(t, learner, harvest(1000, 1))
	after := follow(t, learner, flipped(harvest(300, 2)))
	if check(t, learner.Close()); after < before-0.03 || !seen.say("come from the last good state") {
		t.Errorf("the accuracy went from %v to %v, with %v", before, after, seen.all)
	}
	if stored := accuracyOf(t, fruitModel(t), fit.Config{Dir: config.Dir}); stored != after {
		t.Errorf("the folder scores %v, and the learner %v", stored, after)
	}
	learner = openFruit(t, config)
	if resumed := follow(t, learner, harvest(600, 3)); resumed < before-0.02 || learner.Status().Holding || learner.Status().Examples < 1300 {
		t.Errorf("on sane labels it reaches %v, with %+v", resumed, learner.Status())
	}
}

func TestWithoutTrustedRowsAShiftIsToldAndCanBeUndone(t *testing.T) {
	t.Parallel()
	var seen events
	config := fruitConfig(t.TempDir())
	config.Observe, config.Checkpoints.Every = seen.observe, 100
	learner := openFruit(t, config)
	before := follow(t, learner, harvest(1600, 1))
	if learner.Status().Drifts != 0 {
		t.Errorf("steady rows raised an alarm: %v", seen.all)
	}
	if after := follow(t, learner, flipped(harvest(800, 2))); after > 0.5 || !seen.say("the error has risen") {
		t.Fatalf("wrong labels give %v, with %v", after, seen.all)
	}

	states := must(fit.States(config.Dir))(t)
	good := slices.IndexFunc(states, func(state fit.State) bool { return state.Step <= 1600 })
	if len(states) > 8 || good < 0 || states[good].Step < 800 {
		t.Fatalf("of 24 checkpoints, these are left: %v", states)
	}
	check(t, learner.Rollback(t.Context(), states[good]))
	stored := fit.Config{Dir: killed(t, config.Dir)}
	if after := accuracyOf(t, fruitModel(t), stored); after < before-0.05 || learner.Status().Rows != 2400 {
		t.Errorf("the rollback scores %v, want about %v; the learner is at %+v", after, before, learner.Status())
	}
	check(t, errors.Join(learner.Rollback(t.Context(), states[0]), learner.Close()))
	if undone := accuracyOf(t, fruitModel(t), fit.Config{Dir: config.Dir}); undone > 0.5 {
		t.Errorf("undoing the rollback scores %v", undone)
	}
}
