package fit_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

func TestTheReportedScoreIsTheModels(t *testing.T) {
	t.Parallel()
	config, held := fruitConfig(""), harvest(200, 2)
	config.Epochs = fit.Epochs{Count: 40, Validation: data.Records(held), EarlyStopping: fit.EarlyStopping{Patience: 2, Metric: metric.AUC}}
	result := must(trainFruit(t, harvest(300, 1), config))(t)
	if result.Epochs != result.BestEpoch+2 || result.Validation[metric.AUC] < 0.95 {
		t.Errorf("got %+v, want an end two epochs after the best", result)
	}
	predictor := must(fit.Load(orttest.Runtime(t), result.Model, fit.Config{}))(t)
	defer predictor.Close()
	correct := 0.0
	for i, answer := range must(predictor.Predict(t.Context(), held))(t) {
		if answer.Label == held[i].Ripe {
			correct++
		}
	}
	if correct/200 != result.Validation[metric.Accuracy] {
		t.Errorf("%v of 200 answers are right, and the run reported %v", correct, result.Validation)
	}
}

func TestARunContinuesWithItsOwnSettings(t *testing.T) {
	t.Parallel()
	fruits, dir := harvest(200, 1), t.TempDir()
	config := fruitConfig("")
	config.Seed, config.BatchSize, config.ClipNorm, config.Epochs = 7, 16, 1, fit.Epochs{Count: 3, ValidationSplit: 0.2}
	straight := must(trainFruit(t, fruits, config))(t)

	config.Dir, config.MaxSteps = dir, 14
	must(trainFruit(t, fruits, config))(t)
	resumed := must(trainFruit(t, fruits, fit.Config{Dir: dir}))(t)
	if bytesOf(t, resumed.Model) != bytesOf(t, straight.Model) || !reflect.DeepEqual(resumed.Validation, straight.Validation) {
		t.Errorf("the continued run gives %+v, want %+v", resumed, straight)
	}

	_, err := trainFruit(t, fruits, fit.Config{Dir: dir, BatchSize: 8, Optimizer: optimizer.DefaultAdamW()})
	changed, ok := errors.AsType[*fit.ChangedError](err)
	want := []string{"fit.Config.BatchSize was 16 and is now 8", "fit.Config.Optimizer.LearningRate was 0.05 and is now 0.001"}
	if !ok || !slices.Equal(changed.Changes, want) || !errors.Is(err, train.ErrCheckpointMismatch) {
		t.Errorf("got %v, want the changes %q", err, want)
	}
}

func TestALearnedRateGoesOnAsIfTheRunHadBeenLonger(t *testing.T) {
	t.Parallel()
	fruits, config := harvest(200, 1), fruitConfig("")
	config.Optimizer, config.BatchSize, config.Epochs = nil, 8, fit.Epochs{Count: 3, Accumulate: 2}
	straight := must(trainFruit(t, fruits, config))(t)

	config.Dir, config.Epochs.Count = t.TempDir(), 1
	must(trainFruit(t, fruits, config))(t)
	config.Epochs.Count, config.MaxSteps = 3, 17 // within the second epoch
	must(trainFruit(t, fruits, config))(t)
	config.MaxSteps = 1000
	if resumed := must(trainFruit(t, fruits, config))(t); bytesOf(t, resumed.Model) != bytesOf(t, straight.Model) {
		t.Error("the continued run ends with other weights")
	}
}

func TestAnInterruptedRunSavesAndContinues(t *testing.T) {
	t.Parallel()
	fruits, config := harvest(100, 1), fruitConfig("")
	straight := must(trainFruit(t, fruits, config))(t)
	ctx, cancel := context.WithCancel(t.Context())
	config.Dir, config.Observe = t.TempDir(), func(event fit.Event) {
		if ended, ok := event.(fit.EpochEnded); ok && ended.Epoch == 2 {
			cancel()
		}
	}
	stopped, err := fit.Train(ctx, orttest.Runtime(t), fruitModel(t), data.Records(fruits), config)
	if !errors.Is(err, context.Canceled) || stopped == nil || stopped.Epochs != 2 {
		t.Fatalf("got %+v and %v, want the result of two epochs", stopped, err)
	}
	if resumed := must(trainFruit(t, fruits, config))(t); bytesOf(t, resumed.Model) != bytesOf(t, straight.Model) {
		t.Error("the continued run ends with other weights")
	}
}

func TestAFailureAfterLearningStillSaves(t *testing.T) {
	t.Parallel()
	config := fruitConfig(t.TempDir())
	config.Epochs = fit.Epochs{ValidationSplit: 0.2, EarlyStopping: fit.EarlyStopping{Patience: 3}}
	check(t, os.Mkdir(filepath.Join(config.Dir, "best.ckpt"), 0o700))
	if _, err := trainFruit(t, harvest(100, 1), config); err == nil || len(checkpoints(t, config.Dir)) != 1 {
		t.Errorf("got %v and the checkpoints %v, want an error and one", err, checkpoints(t, config.Dir))
	}
}

func TestALogThatCannotBeWrittenDoesNotStopLearning(t *testing.T) {
	t.Parallel()
	var seen events
	config := fruitConfig(t.TempDir())
	config.Observe = seen.observe
	check(t, os.Mkdir(filepath.Join(config.Dir, "metrics.jsonl"), 0o700))
	if result := must(trainFruit(t, harvest(100, 1), config))(t); result.Epochs != 10 || !seen.say("cannot be logged") {
		t.Errorf("got %+v after %v", result, seen.all)
	}
}

func TestAFreshRunThatCannotStartLeavesTheOldOne(t *testing.T) {
	t.Parallel()
	config := fruitConfig(filepath.Join(t.TempDir(), "run"))
	must(trainFruit(t, harvest(100, 1), config))(t)
	before := checkpoints(t, config.Dir)
	config.Fresh = true
	for name, spoil := range map[string]func(*fit.Config){
		"target":         func(c *fit.Config) { c.Data.Target = []string{"absent"} },
		"early stopping": func(c *fit.Config) { c.Epochs.EarlyStopping.Patience = 1 },
		"loss":           func(c *fit.Config) { c.Loss.ClassWeights = []float32{1, 2, 3} },
	} {
		spoiled := config
		spoil(&spoiled)
		if _, err := trainFruit(t, harvest(100, 1), spoiled); err == nil || !slices.Equal(checkpoints(t, config.Dir), before) {
			t.Errorf("with a bad %s: %v, and the checkpoints are %v", name, err, checkpoints(t, config.Dir))
		}
	}
	learner := must(fit.Open(orttest.Runtime(t), fruitModel(t), config))(t)
	err := learner.Follow(t.Context(), fileOf(t, "size,ripe\n1,ripe\n"), nil)
	if check(t, learner.Close()); err == nil || !slices.Equal(checkpoints(t, config.Dir), before) {
		t.Errorf("a stream of too few columns: %v, and the checkpoints are %v", err, checkpoints(t, config.Dir))
	}
	if must(trainFruit(t, harvest(100, 1), config))(t); len(checkpoints(t, config.Dir+".old-1")) != len(before) {
		t.Error("a sound fresh run did not keep the old one aside")
	}
}

func TestAContinuedRunNeverValidatesOnRowsThatItLearned(t *testing.T) {
	t.Parallel()
	fruits, config := harvest(400, 1), fruitConfig(t.TempDir())
	var started fit.Started
	config.Observe = func(event fit.Event) {
		if event, ok := event.(fit.Started); ok {
			started = event
		}
	}
	config.Epochs = fit.Epochs{Count: 1, ValidationSplit: 0.2}
	must(trainFruit(t, fruits, config))(t)
	first := started

	slices.Reverse(fruits)
	config.AllowChanges, config.Seed, config.Epochs = true, 5, fit.Epochs{Count: 2, ValidationSplit: 0.5}
	result := must(trainFruit(t, fruits, config))(t)
	if started.ValidationRows != first.ValidationRows {
		t.Errorf("%d rows are held out, and %d were at the start", started.ValidationRows, first.ValidationRows)
	}
	predictor := must(fit.Load(orttest.Runtime(t), fruitModel(t), fit.Config{Dir: config.Dir}))(t)
	defer predictor.Close()
	if again := must(predictor.Validate(t.Context(), data.Records(fruits)))(t); !reflect.DeepEqual(again.Scores, result.Validation) {
		t.Errorf("the predictor scores %v, and the run %v", again.Scores, result.Validation)
	}
}

func TestValidationLeavesOutTrainingRows(t *testing.T) {
	t.Parallel()
	fruits, config := harvest(100, 1), fruitConfig("")
	config.Epochs = fit.Epochs{Count: 1, Validation: data.Records(slices.Concat(fruits[:30], harvest(20, 2)))}
	counted := int64(0)
	for _, count := range slices.Concat(must(trainFruit(t, fruits, config))(t).Confusion...) {
		counted += count
	}
	config.Epochs.Validation = data.Records(fruits)
	if _, err := trainFruit(t, fruits, config); counted != 20 || err == nil || !strings.Contains(err.Error(), "duplicate") {
		t.Errorf("%d rows were scored, want 20; a copy of the training data gives %v", counted, err)
	}
}

func TestAnExportKeepsItsSchemaUnderANewHead(t *testing.T) {
	t.Parallel()
	runtime, fruits := orttest.Runtime(t), harvest(300, 1)
	base := must(trainFruit(t, fruits, fruitConfig("")))(t).Model
	headed := must(base.WithHead(t.Context(), runtime, graph.Head{Outputs: 2}))(t)
	fruits = slices.DeleteFunc(fruits, func(f fruit) bool { return f.Colour == "green" })
	for i, f := range fruits {
		fruits[i].Ripe = map[string]string{"red": "apple", "yellow": "lemon"}[f.Colour]
	}
	config := fruitConfig("")
	config.Loss = graph.CrossEntropy()
	result := must(fit.Train(t.Context(), runtime, headed, data.Records(fruits), config))(t)
	predictor := must(fit.Load(runtime, must(graph.Parse([]byte(bytesOf(t, result.Model))))(t), fit.Config{}))(t)
	defer predictor.Close()
	answers := must(predictor.Predict(t.Context(), fruit{5, 150, "yellow", ""}, data.Record{"size": 5, "weight": 150, "colour": "red"}))(t)
	if colours := result.Schema.Inputs[0].Columns[2].Categories; len(colours) != 3 || answers[0].Label != "lemon" || answers[1].Label != "apple" {
		t.Errorf("the colours are %v, and the answers %+v", colours, answers)
	}
}

func TestSizesAreCheckedBeforeUse(t *testing.T) {
	t.Parallel()
	for _, config := range []fit.Config{{BatchSize: -1}, {BatchSize: 1 << 40}, {Epochs: fit.Epochs{Accumulate: 1 << 40}}, {Epochs: fit.Epochs{ValidationSplit: 1}}} {
		if _, err := trainFruit(t, harvest(10, 1), config); !errors.Is(err, train.ErrInvalidConfig) {
			t.Errorf("%+v gives %v", config, err)
		}
	}
}

func TestSlogGivesEachEventsFields(t *testing.T) {
	t.Parallel()
	var text bytes.Buffer
	observe := fit.Slog(slog.New(slog.NewJSONHandler(&text, nil)))
	observe(fit.Progress{Step: 1})
	observe(fit.EpochEnded{Epoch: 2, Epochs: 3, Train: metric.Scores{metric.Loss: 0.5}})
	observe(fit.Warning{Err: errors.New("full")})
	type line struct {
		Level, Event string
		Epoch        int
	}
	var got []line
	for entry := range bytes.Lines(text.Bytes()) {
		got = append(got, line{})
		check(t, json.Unmarshal(entry, &got[len(got)-1]))
	}
	if want := []line{{"INFO", "EpochEnded", 2}, {"WARN", "Warning", 0}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
