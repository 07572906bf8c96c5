package train_test

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

func scored(loss float64, scores ...float32) train.Result {
	return train.Result{Loss: loss, Terms: 1, Examples: 1, Scores: tensor.MustNew(scores, 1, len(scores)), ClassAxis: 1}
}

func ExampleScoreboard() {
	board := train.NewScoreboard(graph.CrossEntropy(), 1000)
	for _, label := range []int64{0, 0, 1, 1, 1} {
		result := scored(0.5, 0, 1) // from Trainer.Step; this model always says 1
		board.Add(result, tensor.Vector(label))
	}
	total := board.Total()
	fmt.Println(total.ByName)
	fmt.Println("model", total.Model, "previous label", total.Previous, "majority", total.Typical)
	// Output:
	// loss 0.5000  accuracy 0.6000  macro_f1 0.3750  auc 0.5000
	// model 0.6 previous label 0.75 majority 0.25
}

func TestScoreboardOfARegressionAfterAWarmUp(t *testing.T) {
	board := train.NewScoreboard(graph.MSE(), 1000)
	board.Add(train.Result{Loss: 99, Terms: 1, Examples: 1, Warmup: true}, tensor.Vector[float32](10))
	if total := board.Total(); total.Examples != 0 || !math.IsNaN(total.Model) {
		t.Errorf("the warm-up was scored: %+v", total)
	}
	board.Add(scored(1, 13), tensor.Vector[float32](14))
	board.Add(scored(3, 11), tensor.Vector[float32](13))
	board.Add(scored(math.NaN(), 0), tensor.Vector(math.NaN()))
	if got, want := board.Total(), (train.Scores{
		Examples: 2, Loss: 2, Measure: "mae", Model: 1.5, Previous: 2.5, Typical: 2.5,
		ByName: metric.Scores{"loss": 2, "mae": 1.5, "rmse": math.Sqrt(2.5)},
	}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestScoreboardReadsEveryFormOfLabel(t *testing.T) {
	ignoring := graph.CrossEntropy()
	ignoring.IgnoreLabel = new(int64(-100))
	// Two classes on axis 1, at three positions: the model says 1, 0, 1.
	sequence := train.Result{Terms: 3, Examples: 1, ClassAxis: 1, Scores: tensor.MustNew([]float32{0, 9, 0, 9, 0, 9}, 1, 2, 3)}
	for name, test := range map[string]struct {
		loss   graph.Loss
		result train.Result
		target *tensor.Tensor
		want   float64
	}{
		"soft":      {graph.CrossEntropy(), scored(1, 0, 5, 1), tensor.MustNew([]float32{0.1, 0.8, 0.1}, 1, 3), 1},
		"ignored":   {ignoring, sequence, tensor.MustNew([]int64{1, 1, -100}, 1, 3), 0.5},
		"yes or no": {graph.BCEWithLogits(), scored(1, 0.2, -1, 3, 4), tensor.MustNew([]float32{1, 0, 0, 1}, 1, 4), 0.75},
	} {
		board := train.NewScoreboard(test.loss, 100)
		board.Add(test.result, test.target)
		if got := board.Total().Model; got != test.want {
			t.Errorf("%s: the accuracy is %v, want %v", name, got, test.want)
		}
	}
}

func TestScoreboardForgetsOldExamplesAndSurvivesSaving(t *testing.T) {
	steady, restarted := train.NewScoreboard(graph.CrossEntropy(), 100), train.NewScoreboard(graph.CrossEntropy(), 100)
	for i := range 400 {
		for _, board := range []*train.Scoreboard{steady, restarted} {
			board.Add(scored(0.1, 0, 1), tensor.Vector(int64(i/300)))
		}
		text, err := json.Marshal(restarted)
		restarted = train.NewScoreboard(graph.CrossEntropy(), 100)
		if err != nil || json.Unmarshal(text, restarted) != nil {
			t.Fatalf("saving as %s: %v", text, err)
		}
	}
	if total, recent := steady.Total(), steady.Recent(); total.Model != 0.25 || recent.Model != 1 || recent.Examples != 100 {
		t.Errorf("total %+v, recent %+v", total, recent)
	}
	if !reflect.DeepEqual(steady.Total(), restarted.Total()) || !reflect.DeepEqual(steady.Recent(), restarted.Recent()) {
		t.Errorf("%+v became %+v", steady.Total(), restarted.Total())
	}
}

func TestScoreboardContinuesFromTheFirstReleasesJSON(t *testing.T) {
	const block = `{"examples":4,"loss":[2,4],"model":[3,4],"previous":[2,3],"typical":[1,3]}`
	const stored = `{"total":` + block + `,"recent":[` + block + `],"targets":[{"previous":1,"mean":[1,4]}],"classes":[3,1],"majority":0}`
	board := train.NewScoreboard(graph.CrossEntropy(), 1000)
	if err := json.Unmarshal([]byte(stored), board); err != nil {
		t.Fatal(err)
	}
	if err := board.AddConfusion([][]int64{{3, 0}, {1, 0}}); err != nil {
		t.Fatal(err)
	}
	board.Add(scored(3, 0, 1), tensor.Vector[int64](1))
	for _, got := range []train.Scores{board.Total(), board.Recent()} {
		if got.Examples != 5 || got.Loss != 1 || got.Model != 0.8 || got.Previous != 0.75 || got.Typical != 0.25 {
			t.Errorf("got %+v", got)
		}
	}
	if got, want := board.Total().Confusion, [][]int64{{3, 0}, {1, 1}}; !reflect.DeepEqual(got, want) {
		t.Errorf("the confusion is %v, want %v", got, want)
	}
}

func TestScoreboardSoonStopsAllocating(t *testing.T) {
	board, result, target := train.NewScoreboard(graph.CrossEntropy(), 100), scored(1, 0, 1), tensor.Vector[int64](1)
	many := func() {
		for range 3000 {
			board.Add(result, target)
		}
	}
	if count := testing.AllocsPerRun(1, many); count != 0 {
		t.Errorf("got %v allocations", count)
	}
}
