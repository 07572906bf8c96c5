package fit_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

func ask(t testing.TB, learner *fit.Learner, id int, f fruit) float64 {
	t.Helper()
	answer := must(learner.Predict(t.Context(), strconv.Itoa(id), f))(t)
	if answer.Label == f.Ripe {
		return answer.Probability
	}
	return 1 - answer.Probability
}

func TestLateLabelsScoreTheAnswersAsTheyWereGiven(t *testing.T) {
	t.Parallel()
	fruits, learner := harvest(400, 1), openFruit(t, fruitConfig(""))
	check(t, learner.Remember(t.Context(), data.Records(harvest(50, 2)))) // Unscaled, the first answers would round to certainty.
	random := rand.New(rand.NewPCG(1, 1))
	var waiting []int
	var previous string
	var correct, loss, repeats, guesses float64
	for i, f := range fruits {
		p := ask(t, learner, i, f)
		if loss -= math.Log(p); p > 0.5 {
			correct++
		}
		if previous != "" {
			if guesses++; previous == f.Ripe {
				repeats++
			}
		}
		for waiting = append(waiting, i); len(waiting) > 30 || len(waiting) > 0 && i == len(fruits)-1; waiting = waiting[1:] {
			pick := random.IntN(len(waiting))
			waiting[0], waiting[pick] = waiting[pick], waiting[0]
			previous = fruits[waiting[0]].Ripe
			check(t, learner.Label(t.Context(), strconv.Itoa(waiting[0]), previous))
		}
	}
	got := learner.Status()
	if scores := got.Total.Scores; got.Examples != 400 || scores[metric.Accuracy] != correct/400 || math.Abs(scores[metric.Loss]-loss/400) > 1e-4 ||
		got.Total.Baselines["previous"] != repeats/guesses {
		t.Errorf("got %+v, want the accuracy %v, the loss %v and the baseline %v", got, correct/400, loss/400, repeats/guesses)
	}
}

func TestADelayEqualsLabelsThatComeThatLate(t *testing.T) {
	t.Parallel()
	const delay = 7
	for _, size := range []int{1, 4} {
		fruits, config := harvest(100, 1), fruitConfig("")
		config.BatchSize, config.Data.ID = size, "id"
		var events strings.Builder
		events.WriteString("id,size,weight,colour,ripe\n")
		for i := range len(fruits) + delay {
			if i < len(fruits) {
				fmt.Fprintf(&events, "%d,%v,%v,%s,\n", i, fruits[i].Size, fruits[i].Weight, fruits[i].Colour)
			}
			if i >= delay {
				fmt.Fprintf(&events, "%d,,,,%s\n", i-delay, fruits[i-delay].Ripe)
			}
		}
		byID := openFruit(t, config)
		check(t, byID.Follow(t.Context(), fileOf(t, events.String()+"3,,,,ripe\nnever,,,,ripe\n"), nil))

		config.Dir, config.Data.ID, config.Stream.LabelDelay, config.MaxSteps = t.TempDir(), "", delay, 10
		file, first := fileOf(t, csvOf(fruits)), openFruit(t, config)
		check(t, errors.Join(first.Follow(t.Context(), file, nil), first.Close()))
		delayed := openFruit(t, fit.Config{Dir: config.Dir})
		check(t, delayed.Follow(t.Context(), file, nil))

		got, want := delayed.Status(), byID.Status()
		if got.Total.String() != want.Total.String() || got.Examples != 100 || want.RepeatedIDs != 1 || want.UnknownIDs != 1 || want.Bad != 0 {
			t.Errorf("batches of %d: got %+v, want %+v", size, got, want)
		}
		if bytesOf(t, must(delayed.Model())(t)) != bytesOf(t, must(byID.Model())(t)) {
			t.Errorf("batches of %d: the models differ", size)
		}
	}
}

func TestLabelsByIDAreWithheldOnlyForTheDelay(t *testing.T) {
	t.Parallel()
	config := fruitConfig("")
	config.Stream.LabelDelay = 3
	learner := openFruit(t, config)
	for i, f := range harvest(10, 1) {
		ask(t, learner, i, f)
		check(t, learner.Label(t.Context(), strconv.Itoa(i), f.Ripe))
	}
	if status := learner.Status(); status.Examples != 7 || status.Waiting != 3 {
		t.Errorf("%d labels are learned, and %d wait", status.Examples, status.Waiting)
	}
}

func TestWaitingRowsAreBoundedAndLearnedOnce(t *testing.T) {
	t.Parallel()
	fruits, config := harvest(10, 1), fruitConfig(t.TempDir())
	config.Stream.MaxWaiting = 4
	first := openFruit(t, config)
	for i, f := range fruits {
		ask(t, first, i, f)
	}
	check(t, errors.Join(first.Label(t.Context(), "9", "ripe"), first.Close()))

	learner := openFruit(t, config)
	ask(t, learner, 9, fruits[9])
	for id, want := range map[string]error{"5": fit.ErrUnknownID, "6": nil, "9": fit.ErrRepeatedID, "": fit.ErrUnknownID} {
		if err := learner.Label(t.Context(), id, "ripe"); !errors.Is(err, want) {
			t.Errorf("id %q gives %v, want %v", id, err, want)
		}
	}
	if learner.Label(t.Context(), "7", "rotten") == nil || learner.Label(t.Context(), "7", "ripe") != nil {
		t.Error("a label that does not fit must leave its row waiting")
	}
	if got := learner.Status(); got.Examples != 3 || got.Waiting != 1 || got.IDCounts != (fit.IDCounts{Expired: 6, UnknownIDs: 2, RepeatedIDs: 2}) {
		t.Errorf("got %+v", got)
	}
}

func TestAWaitingRowExpires(t *testing.T) {
	t.Parallel()
	config := fruitConfig("")
	config.Stream.MaxWait = time.Millisecond
	learner := openFruit(t, config)
	ask(t, learner, 1, harvest(1, 1)[0])
	time.Sleep(1100 * time.Millisecond) // The clock of waiting rows counts seconds.
	if err := learner.Label(t.Context(), "1", "ripe"); !errors.Is(err, fit.ErrUnknownID) || learner.Status().Expired != 1 {
		t.Errorf("got %v and %+v", err, learner.Status())
	}
}

// lastStep is SGD that keeps what it was last told.
type lastStep struct {
	optimizer.Optimizer
	step optimizer.Step
}

func (l *lastStep) New(parameters []optimizer.Parameter) (_ optimizer.Optimizer, err error) {
	l.Optimizer, err = optimizer.DefaultSGD().New(parameters)
	return l, err
}

func (l *lastStep) Update(step optimizer.Step) error {
	l.step = step
	return l.Optimizer.Update(step)
}

func TestTheOptimizerHearsHowLateALabelIs(t *testing.T) {
	t.Parallel()
	const delay = 8
	for _, size := range []int{1, 4} {
		var told lastStep
		fruits, config := harvest(48, 1), fruitConfig("")
		config.Optimizer, config.BatchSize = &told, size
		learner := openFruit(t, config)
		for i, f := range fruits {
			if ask(t, learner, i, f); i >= delay {
				check(t, learner.Label(t.Context(), strconv.Itoa(i-delay), fruits[i-delay].Ripe))
			}
		}
		if got := told.step; got.LabelAge != float64(delay/size) || got.ServedExcess == 0 {
			t.Errorf("in batches of %d the age is %v, and the served excess %v", size, got.LabelAge, got.ServedExcess)
		}
	}
}
