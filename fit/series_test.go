package fit_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// modelFromText takes a graph in protobuf's text format.
func modelFromText(t testing.TB, text string) *graph.Model {
	var model onnxpb.ModelProto
	check(t, prototext.Unmarshal([]byte(`ir_version: 8 opset_import {version: 17} graph {name: "g" `+text+`}`), &model))
	return must(graph.Parse(must(proto.Marshal(&model))(t)))(t)
}

func matrix(name string, width int) string {
	return fmt.Sprintf(`{name: %q type {tensor_type {elem_type: 1 shape {dim: [{dim_param: "N"}, {dim_value: %d}]}}}}`, name, width)
}

// twoLags is linear in two values, which is enough to continue a sine wave.
func twoLags(t testing.TB) *graph.Model {
	return modelFromText(t, "input "+matrix("x", 2)+" output "+matrix("y", 1)+`node {op_type: "Gemm" input: ["x", "w", "b"] output: "y"}
		initializer {name: "w" data_type: 1 dims: [2, 1] float_data: [0.1, 0.2]} initializer {name: "b" data_type: 1 dims: 1 float_data: 0}`)
}

type reading struct {
	Time   int      `data:"time"`
	Sensor string   `data:"sensor"`
	Level  *float64 `data:"level"`
}

// waves interleaves two sensors, which are out of phase.
func waves(n int) []reading {
	readings := make([]reading, n)
	for i := range readings {
		readings[i] = reading{60 * (1 + i/2), []string{"a", "b"}[i%2], new(math.Round(1000*math.Sin(float64(i/2+2*(i%2)))) / 100)}
	}
	return readings
}

func waveConfig(dir string) fit.Config {
	return fit.Config{
		Dir: dir, Loss: graph.MSE(), Optimizer: vekf.Default(), Standardize: true, Stream: fit.Stream{Warmup: 4},
		Data: data.Options{Window: 2, Horizon: 3, Series: "sensor", Time: "time"},
	}
}

func openLearner(t testing.TB, model *graph.Model, config fit.Config) *fit.Learner {
	t.Helper()
	learner := must(fit.Open(orttest.Runtime(t), model, config))(t)
	t.Cleanup(func() { check(t, learner.Close()) })
	return learner
}

func TestForecastsAreScoredAsTheyWereGiven(t *testing.T) {
	t.Parallel()
	readings, config := waves(400), waveConfig("")
	config.Standardize = false
	learner := openLearner(t, twoLags(t), config)
	var wrong, unchanged, scored float64
	answers := make([]data.Answer, len(readings))
	for i, r := range readings {
		answers[i] = must(learner.Learn(t.Context(), r))(t)
		if earlier := i - 6; earlier >= 0 && answers[earlier].Parts != nil {
			wrong, scored = wrong+math.Abs(answers[earlier].Value-*r.Level), scored+1
			if earlier >= 8 { // Until a first label, the baselines make no guess.
				unchanged += math.Abs(*readings[earlier].Level-*r.Level) / float64(len(readings)-14)
			}
		}
	}
	status := learner.Status()
	if math.Abs(status.Total.Scores[metric.MAE]-wrong/scored) > 1e-4 || math.Abs(status.Total.Baselines["previous"]-unchanged) > 1e-4 ||
		status.Examples != 392 || status.Waiting != 6 {
		t.Errorf("got %+v, want an error of %v against %v", status, wrong/scored, unchanged)
	}
	if got, want := must(learner.Forecast("b"))(t).Value, *waves(406)[405].Level; got != answers[399].Value || math.Abs(got-want) > 0.5 {
		t.Errorf("the forecast past the last row is %v, want %v", got, want)
	}
	if _, err := learner.Forecast("c"); !errors.Is(err, fit.ErrShortSeries) {
		t.Errorf("an unknown series: %v", err)
	}
}

func TestWindowsSurviveAKillAndFilesPipesAndRecordsAgree(t *testing.T) {
	t.Parallel()
	readings, config := waves(30), waveConfig(t.TempDir())
	readings[13].Level, config.Checkpoints = nil, fit.Checkpoints{Every: 5, Interval: -1}
	steady, text := openLearner(t, twoLags(t), waveConfig("")), "time,sensor,level\n"
	for i, r := range readings {
		learner := openLearner(t, twoLags(t), config)
		if _, err := learner.Predict(t.Context(), "", r); errors.Is(err, fit.ErrShortSeries) != (i < 2) {
			t.Fatalf("row %d: %v", i, err)
		}
		if got, want := must(learner.Learn(t.Context(), r))(t), must(steady.Learn(t.Context(), r))(t); got.Label != want.Label {
			t.Fatalf("row %d: the forecast is %q after a kill, want %q", i, got.Label, want.Label)
		}
		if config.Dir, text = killed(t, config.Dir), text+fmt.Sprintf("%d,%s,", r.Time, r.Sensor); r.Level != nil {
			text += fmt.Sprint(*r.Level)
		}
		text += "\n"
	}
	for _, source := range []data.Source{fileOf(t, text), files.Pipe("pipe", strings.NewReader(text), table.Options{})} {
		follower := openLearner(t, twoLags(t), waveConfig(""))
		check(t, follower.Follow(t.Context(), source, nil))
		if got, want := must(follower.Forecast("a"))(t), must(steady.Forecast("a"))(t); got.Value != want.Value || follower.Status().Unlabelled != 1 {
			t.Errorf("%s: the forecast is %v, want %v", source.Name(), got.Value, want.Value)
		}
	}
}

func TestARowFromTheFutureCostsOnlyTheNext(t *testing.T) {
	t.Parallel()
	readings, learner := waves(20), openLearner(t, twoLags(t), waveConfig(""))
	readings[8].Time = 1e9
	for i, r := range readings {
		if _, err := learner.Learn(t.Context(), r); (err != nil) != (i == 10) || err != nil && !data.IsBadRow(err) {
			t.Errorf("row %d: %v", i, err)
		}
	}
}

func TestAnExportForecastsPastTheLastRow(t *testing.T) {
	t.Parallel()
	readings, config, adam := waves(206), waveConfig(""), optimizer.DefaultAdamW()
	adam.LearningRate = 0.1
	config.Optimizer, config.Epochs = adam, fit.Epochs{Count: 30, ValidationSplit: 0.2}
	result := must(fit.Train(t.Context(), orttest.Runtime(t), twoLags(t), data.Records(readings[:200]), config))(t)
	predictor := must(fit.Load(orttest.Runtime(t), result.Model, fit.Config{}))(t)
	defer predictor.Close()
	answers := must(predictor.Predict(t.Context(), readings[196:200]))(t)
	if len(answers) != 4 || answers[1].Parts != nil || math.Abs(answers[3].Value-*readings[205].Level) > 0.1 {
		t.Errorf("got %v, want %v last", answers, *readings[205].Level)
	}
	if batch := must(must(data.NewCodec(result.Model))(t).Encode(readings[0], readings[2]))(t); fmt.Sprint(batch["x"].Float32s()) != "[0 8.41]" {
		t.Errorf("the window is %v", batch["x"].Float32s())
	}
}

func TestTheClocksUnitIsTheUsualGap(t *testing.T) {
	t.Parallel()
	readings := waves(60)
	for i := 40; i < len(readings); i++ {
		readings[i].Time += 86400
	}
	weights := func(unit float64) string {
		config := waveConfig("")
		config.Stream.TimeUnit = unit
		learner := openLearner(t, twoLags(t), config)
		check(t, learner.Follow(t.Context(), data.Records(readings), nil))
		return bytesOf(t, must(learner.Model())(t))
	}
	if usual := weights(0); usual != weights(60) || usual == weights(1) {
		t.Error("the default is not the minute between rows")
	}
}

func TestAConvolutionsColumnsAreScaledApart(t *testing.T) {
	t.Parallel()
	model := modelFromText(t, `input {name: "x" type {tensor_type {elem_type: 1 shape {dim: [{dim_param: "N"}, {dim_value: 2}, {dim_value: 3}]}}}}
		node {op_type: "Conv" input: ["x", "w"] output: "c"} node {op_type: "Flatten" input: "c" output: "y"} output `+matrix("y", 1)+`
		initializer {name: "w" data_type: 1 dims: [1, 2, 3] float_data: [0.1, 0.2, 0.1, 0.2, 0.1, 0.2]}`)
	var rows []data.Record
	for i := range 100 {
		rows = append(rows, data.Record{"pressure": 1e5 + 100*math.Sin(float64(i*i)), "target": math.Sin(float64(i))})
	}
	config := fit.Config{Dir: t.TempDir(), Loss: graph.MSE(), Optimizer: optimizer.SGD{LearningRate: 0.1}, Standardize: true, Data: data.Options{Window: 3}}
	must(fit.Train(t.Context(), orttest.Runtime(t), model, data.Records(rows), config))(t)
	for _, start := range []*graph.Model{model, nil} {
		predictor := must(fit.Load(orttest.Runtime(t), start, fit.Config{Dir: config.Dir}))(t)
		if got := must(predictor.Evaluate(t.Context(), data.Records(rows)))(t).Scores[metric.MAE]; got > 0.05 {
			t.Errorf("the error is %v", got)
		}
		check(t, predictor.Close())
	}
}
