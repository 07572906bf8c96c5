package fit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// twoKinds takes five numbers, and scores two classes.
func twoKinds(t testing.TB) *graph.Model {
	return must(fruitModel(t).WithHead(t.Context(), orttest.Runtime(t), graph.Head{Outputs: 2}))(t)
}

type specimen struct {
	A, B, C, D, E float64
	Target        string
}

// specimens makes rows that lie near the axis of their label, which take turns.
func specimens(n int, seed uint64, labels ...string) []specimen {
	random, rows := rand.New(rand.NewPCG(seed, 0)), make([]specimen, n)
	for i := range rows {
		var x [5]float64
		for j := range x {
			x[j] = random.NormFloat64() / 4
		}
		x[i%len(labels)] += 2
		rows[i] = specimen{x[0], x[1], x[2], x[3], x[4], labels[i%len(labels)]}
	}
	return rows
}

func specimenCSV(rows []specimen) string {
	text := "A,B,C,D,E,Target\n"
	for _, s := range rows {
		text += fmt.Sprintf("%.3f,%.3f,%.3f,%.3f,%.3f,%s\n", s.A, s.B, s.C, s.D, s.E, s.Target)
	}
	return text
}

func growing(dir string) fit.Config {
	return fit.Config{Dir: dir, Optimizer: vekf.Default(), Data: data.Options{Target: []string{"Target"}}, Stream: fit.Stream{NewClasses: 2}}
}

func openKinds(t testing.TB, config fit.Config) *fit.Learner {
	t.Helper()
	learner := must(fit.Open(orttest.Runtime(t), twoKinds(t), config))(t)
	t.Cleanup(func() { check(t, learner.Close()) })
	return learner
}

func teach(t testing.TB, learner *fit.Learner, rows []specimen) {
	t.Helper()
	check(t, learner.Follow(t.Context(), data.Records(rows), nil))
}

// wantKnown checks that a model, or the run in a folder, tells these labels apart by their names.
func wantKnown(t testing.TB, model *graph.Model, config fit.Config, labels ...string) {
	t.Helper()
	predictor := must(fit.Load(orttest.Runtime(t), model, config))(t)
	defer predictor.Close()
	rows := specimens(100, 77, labels...)
	if accuracy := must(predictor.Evaluate(t.Context(), data.Records(rows)))(t).Scores[metric.Accuracy]; accuracy < 0.9 {
		t.Errorf("the accuracy on %v is %v", labels, accuracy)
	}
	if got := must(predictor.Predict(t.Context(), rows[len(labels)-1]))(t)[0]; got.Label != labels[len(labels)-1] {
		t.Errorf("got %+v, want the last of %v", got, labels)
	}
}

func TestLateLabelsBecomeClasses(t *testing.T) {
	t.Parallel()
	for _, labels := range [][]string{{"pear", "fig", "apple", "date", "kiwi"}, {"0", "1", "2", "3", "4"}, {"0", "1", "70", "9", "5"}} {
		text := specimenCSV(slices.Concat(specimens(60, 1, labels[:2]...), specimens(300, 2, labels[:4]...), specimens(5, 3, labels...)))
		for _, source := range []data.Source{fileOf(t, text), table.Pipe("pipe", strings.NewReader(text), table.Options{})} {
			var seen events
			config := growing(t.TempDir())
			config.Observe, config.Stream.Replay, config.Stream.LabelDelay = seen.observe, 20, 3
			learner := openKinds(t, config)
			check(t, learner.Follow(t.Context(), source, nil))
			if status := learner.Status(); !slices.Equal(status.AddedClasses, labels[2:4]) || status.Bad != 1 || !seen.say("raise fit.Config.Stream.NewClasses") {
				t.Fatalf("%v from %s: got %+v, with %v", labels, source.Name(), status, seen.all)
			}
			check(t, learner.Close())
			wantKnown(t, twoKinds(t), fit.Config{Dir: config.Dir}, labels[:4]...)
			wantKnown(t, nil, fit.Config{Dir: config.Dir}, labels[:4]...)
		}
	}
}

func TestAWideningSurvivesAKillAndARollback(t *testing.T) {
	t.Parallel()
	config, labels := growing(t.TempDir()), []string{"a", "b", "c"}
	config.Data.Classes, config.Stream.Trusted = labels[:2], data.Records(specimens(90, 9, labels...))
	learner := openKinds(t, config)
	teach(t, learner, specimens(60, 1, "a", "b"))
	check(t, learner.Save())
	narrow, rows := must(fit.States(config.Dir))(t)[0], specimens(150, 2, labels...)
	for i, row := range rows[:6] {
		must(learner.Predict(t.Context(), fmt.Sprint(i), row))(t)
	}
	must(learner.Teach(t.Context(), fit.Request{ID: "2", Record: data.Record{"Target": "c"}}))(t)
	check(t, learner.Label(t.Context(), "0", "a"))

	config.Dir = killed(t, config.Dir)
	if recovered := openKinds(t, config); bytesOf(t, must(recovered.Model())(t)) != bytesOf(t, must(learner.Model())(t)) || recovered.Status().Waiting != 4 {
		t.Errorf("after a kill: %+v", recovered.Status())
	}
	check(t, learner.Rollback(t.Context(), narrow))
	check(t, learner.Label(t.Context(), "5", "c"))
	if status := learner.Status(); status.Steps != narrow.Step+1 || learner.Task().Classes() != 3 {
		t.Errorf("after a rollback: %+v", status)
	}
	teach(t, learner, rows)
	wantKnown(t, must(learner.Model())(t), fit.Config{}, labels...)
}

func TestAHoldingGuardGainsTheClassToo(t *testing.T) {
	t.Parallel()
	config := growing(t.TempDir())
	config.Stream.Trusted = data.Records(specimens(90, 9, "a", "b"))
	learner := openKinds(t, config)
	teach(t, learner, slices.Concat(specimens(130, 1, "a", "b"), specimens(70, 2, "b", "a")))
	check(t, learner.AddClasses(t.Context(), "a", "c"))
	answer := must(learner.Predict(t.Context(), "", specimens(1, 3, "a")[0]))(t)
	if !learner.Status().Holding || answer.Label != "a" || !slices.Equal(answer.Classes, []string{"a", "b", "c"}) {
		t.Errorf("got %+v, with %+v", answer, learner.Status())
	}
	predictor := must(fit.Load(orttest.Runtime(t), twoKinds(t), fit.Config{Dir: config.Dir}))(t)
	defer predictor.Close()
	if stored := must(predictor.Predict(t.Context(), specimens(1, 3, "a")[0]))(t)[0]; stored.Label != "a" || len(stored.Classes) != 3 {
		t.Errorf("the folder answers %+v", stored)
	}
}

func TestPredictionsRunBesideAWidening(t *testing.T) {
	t.Parallel()
	learner, labels := openKinds(t, growing("")), []string{"a", "b", "c", "d", "e", "f"}
	teach(t, learner, specimens(40, 1, "a", "b"))
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for classes := 0; classes < len(labels); {
				answer, err := learner.Predict(t.Context(), "", specimens(1, 3, "a")[0])
				if classes = len(answer.Classes); err != nil || answer.Label != "a" || !slices.Equal(answer.Classes, labels[:classes]) {
					t.Errorf("got %+v and %v", answer, err)
					return
				}
			}
		})
	}
	for _, label := range labels {
		check(t, learner.AddClasses(t.Context(), label))
	}
	readers.Wait()
}

func TestATensorOfClassNumbersWidensTheModel(t *testing.T) {
	t.Parallel()
	learner := openKinds(t, growing(""))
	must(learner.PredictTensors(t.Context(), "1", data.Batch{learner.Task().Inputs[0].Name: tensor.MustNew(make([]float32, 5), 1, 5)}))(t)
	for _, wrong := range [][]int64{{4}, {3, 3}} {
		if err := learner.LabelTensor(t.Context(), "1", tensor.Vector(wrong...)); err == nil || learner.Task().Classes() != 2 {
			t.Errorf("%v: got %v and %d classes", wrong, err, learner.Task().Classes())
		}
	}
	if check(t, learner.LabelTensor(t.Context(), "1", tensor.Vector[int64](3))); learner.Task().Classes() != 4 || learner.Status().Steps != 1 {
		t.Errorf("got %+v", learner.Status())
	}
}

func TestAModelThatCannotGrowIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	config := fruitConfig("")
	config.Stream.NewClasses = 1
	if _, err := fit.Open(orttest.Runtime(t), fruitModel(t), config); err == nil || !strings.Contains(err.Error(), "a score for each class") {
		t.Errorf("got %v", err)
	}
}

func TestUnseenCategoriesAreCounted(t *testing.T) {
	t.Parallel()
	var seen events
	config := fruitConfig(t.TempDir())
	config.Observe = seen.observe
	learner, blue := openFruit(t, config), fruit{1, 100, "blue", "ripe"}
	must(learner.Predict(t.Context(), "", blue))(t)
	learnAll(t, learner, append(harvest(3, 1), blue))
	check(t, learner.Close())
	if got := openFruit(t, config).Status().Unseen; len(got) != 1 || got["colour"] != 2 || !seen.say(`"colour" holds a category`) {
		t.Errorf("got %v, with %v", got, seen.all)
	}
}
