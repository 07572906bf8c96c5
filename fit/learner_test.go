package fit_test

import (
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

func TestRecordsAndAFileTeachTheSameAcrossRestarts(t *testing.T) {
	t.Parallel()
	fruits := harvest(120, 1)
	for _, size := range []int{1, 4} {
		config := fruitConfig("")
		config.BatchSize, config.Stream.Replay = size, 10
		following := openFruit(t, config)
		check(t, following.Follow(t.Context(), fileOf(t, csvOf(fruits)), nil))

		config.Dir = t.TempDir()
		first := openFruit(t, config)
		learnAll(t, first, fruits[:50])
		check(t, first.Close())
		second := openFruit(t, fit.Config{Dir: config.Dir})
		learnAll(t, second, fruits[50:])

		got, want := second.Status(), following.Status()
		if got.Seconds = want.Seconds; !reflect.DeepEqual(got, want) || got.Examples != 120 || got.Total.Scores[metric.Accuracy] < 0.7 {
			t.Errorf("batches of %d: got %+v, want %+v", size, got, want)
		}
		if bytesOf(t, must(second.Model())(t)) != bytesOf(t, must(following.Model())(t)) {
			t.Errorf("batches of %d: the models differ", size)
		}
	}
}

func TestLearnAnswersFromBeforeItLearns(t *testing.T) {
	t.Parallel()
	learner := openFruit(t, fit.Config{Loss: fruitConfig("").Loss})
	f := harvest(1, 1)[0]
	before := must(learner.Predict(t.Context(), "", f))(t)
	if got := must(learner.Learn(t.Context(), f))(t); !reflect.DeepEqual(got, before) {
		t.Errorf("got %+v, want %+v", got, before)
	}
}

func TestABadRecordLeavesNoTrace(t *testing.T) {
	t.Parallel()
	learner := openFruit(t, fruitConfig(""))
	learnAll(t, learner, harvest(40, 1))
	before := bytesOf(t, must(learner.Model())(t))
	for _, record := range []any{fruit{1, 150, "red", "rotten"}, fruit{1e20, 150, "red", "ripe"}, data.Record{"size": "large"}} {
		if _, err := learner.Learn(t.Context(), record); !data.IsBadRow(err) {
			t.Errorf("%v gives %v", record, err)
		}
	}
	if status := learner.Status(); status.Bad != 3 || status.Examples != 40 || bytesOf(t, must(learner.Model())(t)) != before {
		t.Errorf("got %+v, or another model", status)
	}
}

func TestOnlyTheRecentShareOfBadRowsEndsAStream(t *testing.T) {
	t.Parallel()
	withBadRows := func(rows, every int) data.Source {
		lines := strings.SplitAfter(csvOf(harvest(rows, 1)), "\n")
		for i := every; i <= rows; i += every {
			lines[i] = "oops,150,red,ripe\n"
		}
		return fileOf(t, strings.Join(lines, ""))
	}
	seldom := openFruit(t, fruitConfig(""))
	if check(t, seldom.Follow(t.Context(), withBadRows(3000, 20), nil)); seldom.Status().Bad != 150 {
		t.Errorf("got %+v, want 150 bad rows passed over", seldom.Status())
	}
	config := fruitConfig(t.TempDir())
	often := openFruit(t, config)
	err := often.Follow(t.Context(), withBadRows(3000, 2), nil)
	if check(t, often.Close()); err == nil || often.Status().Rows != 202 || len(checkpoints(t, config.Dir)) != 1 {
		t.Errorf("got %v and %+v, want a saved end at row 202", err, often.Status())
	}
}

func TestALastingHugeLevelIsFollowed(t *testing.T) {
	t.Parallel()
	learner, fruits := openFruit(t, fruitConfig("")), harvest(300, 1)
	for i := range fruits[100:] {
		fruits[100+i].Weight *= 1e8
	}
	check(t, learner.Follow(t.Context(), data.Records(fruits), nil))
	if status := learner.Status(); status.Bad != 10 || status.Examples != 290 {
		t.Errorf("got %+v, want only the first 10 huge rows refused", status)
	}
}

func TestAnIdleLearnerSavesOnTime(t *testing.T) {
	t.Parallel()
	saved := make(chan fit.Saved, 10)
	config := fruitConfig(t.TempDir())
	config.Checkpoints.Interval, config.Observe = time.Millisecond, func(event fit.Event) {
		if event, ok := event.(fit.Saved); ok {
			saved <- event
		}
	}
	learnAll(t, openFruit(t, config), harvest(1, 1))
	select {
	case event := <-saved:
		if event.Step != 1 {
			t.Errorf("got %+v", event)
		}
	case <-time.After(time.Minute):
		t.Error("the row was never saved")
	}
}

func TestALearnerServesManyGoroutinesAndOneProcess(t *testing.T) {
	t.Parallel()
	config := fruitConfig(t.TempDir())
	config.Checkpoints.Interval = time.Millisecond
	learner := openFruit(t, config)
	var callers sync.WaitGroup
	for seed := range uint64(4) {
		callers.Go(func() {
			for _, f := range harvest(50, seed) {
				_, predicted := learner.Predict(t.Context(), "", f)
				_, learned := learner.Learn(t.Context(), f)
				if err := errors.Join(predicted, learned); err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	if _, err := fit.Open(orttest.Runtime(t), fruitModel(t), config); !errors.Is(err, train.ErrLocked) {
		t.Errorf("a second learner gives %v", err)
	}
	check(t, learner.Close())
	if _, err := learner.Learn(t.Context(), fruit{}); !errors.Is(err, train.ErrClosed) || openFruit(t, config).Status().Examples != 200 {
		t.Errorf("after Close: %v, or rows were lost", err)
	}
}
