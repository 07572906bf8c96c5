package fit_test

import (
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

func weighed(i int, weight any) data.Record {
	return data.Record{"a": float64(i) / 4, "b": math.Cos(float64(i)), "target": float64(i % 3), "w": weight}
}

func weightConfig() fit.Config {
	return fit.Config{Loss: graph.MSE(), Optimizer: optimizer.SGD{LearningRate: 0.1}, Data: data.Options{Weight: "w"}}
}

func answerOf(t testing.TB, model *graph.Model) float64 {
	predictor := must(fit.Load(orttest.Runtime(t), model, fit.Config{}))(t)
	defer predictor.Close()
	return must(predictor.Predict(t.Context(), data.Record{"a": 1, "b": 2}))(t)[0].Value
}

func TestAColumnOfWeightsIsLikeRepeatingRows(t *testing.T) {
	t.Parallel()
	var once, repeated []data.Record
	for i := range 8 {
		once, repeated = append(once, weighed(i, 1000*(i%4))), append(repeated, slices.Repeat([]data.Record{weighed(i, 1)}, i%4)...)
	}
	learn := func(rows []data.Record) float64 {
		return answerOf(t, must(fit.Train(t.Context(), orttest.Runtime(t), twoLags(t), data.Records(rows), weightConfig()))(t).Model)
	}
	if got, want := learn(once), learn(repeated); math.Abs(got-want) > 1e-5 {
		t.Errorf("got %v, want %v", got, want)
	}
	for _, bad := range []any{-1, nil, "heavy"} {
		if _, err := fit.Train(t.Context(), orttest.Runtime(t), twoLags(t), data.Records(append(once, weighed(9, bad))), weightConfig()); !data.IsBadRow(err) {
			t.Errorf("the weight %v: %v", bad, err)
		}
	}
}

func TestAStreamsWeightsAreRelativeAndWaitWithTheirRows(t *testing.T) {
	t.Parallel()
	learn := func(late bool, weights ...float64) float64 {
		learner := openLearner(t, twoLags(t), weightConfig())
		for i, weight := range weights {
			if row := weighed(i+1, weight); late {
				must(learner.Predict(t.Context(), strconv.Itoa(i), row))(t)
				check(t, learner.Label(t.Context(), strconv.Itoa(i), row["target"]))
			} else {
				must(learner.Learn(t.Context(), row))(t)
			}
		}
		return answerOf(t, must(learner.Model())(t))
	}
	// The second row's weight is 1.5 times the mean, so it moves the answer 1.5 times as far.
	first, even := learn(false, 7), learn(false, 7, 7)
	for _, late := range []bool{false, true} {
		if got, want := learn(late, 100, 300, 0), first+1.5*(even-first); math.Abs(got-want) > 1e-5 {
			t.Errorf("late %v: got %v, want %v", late, got, want)
		}
	}
}

func TestLossesLineUpWithTheRows(t *testing.T) {
	t.Parallel()
	config := weightConfig()
	config.Data.Missing = data.MissingSkip
	predictor := must(fit.Load(orttest.Runtime(t), twoLags(t), config))(t)
	defer predictor.Close()
	losses := must(predictor.Losses(t.Context(), fileOf(t, "a,b,w,target\n,1,1,1\n10,0,5,3\n0,10,1,\n0,10,1,5\n")))(t)
	if len(losses) != 4 || !math.IsNaN(losses[0]) || !math.IsNaN(losses[2]) || math.Abs(losses[1]-4)+math.Abs(losses[3]-9) > 1e-5 {
		t.Errorf("got %v, want [NaN 4 NaN 9]", losses)
	}
}
