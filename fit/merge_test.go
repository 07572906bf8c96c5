package fit_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/train"
)

func exportAfter(t *testing.T, fruits []fruit) *graph.Model {
	learner := openFruit(t, fruitConfig(""))
	learnAll(t, learner, fruits)
	return must(learner.Model())(t)
}

func TestMergeCountsExamplesAndNamesWhatDoesNotMatch(t *testing.T) {
	first, second := exportAfter(t, harvest(16, 1)), exportAfter(t, harvest(48, 2))
	merged := must(fit.Merge(first, second))(t)
	if want := must(graph.Average([]*graph.Model{first, second}, []float64{1, 3}))(t); merged.Hash() != want.Hash() || merged.Metadata()[train.ExamplesKey] != "64" {
		t.Errorf("the merge is not the average by 16 and 48 examples: %v", merged.Metadata())
	}

	withSchema := func(change func(*data.Schema)) *graph.Model {
		schema := must(data.ParseSchema(second.Metadata()[data.SchemaKey]))(t)
		change(schema)
		return second.WithMetadata(data.SchemaKey, schema.String())
	}
	for phrase, export := range map[string]*graph.Model{
		"any examples":       fruitModel(t),
		"inputs and outputs": must(graph.Open("../models/digits_mlp.onnx"))(t).WithMetadata(train.ExamplesKey, "5"),
		"its labels":         withSchema(func(s *data.Schema) { slices.Reverse(s.Labels) }),
		"input columns":      withSchema(func(s *data.Schema) { slices.Reverse(s.Inputs[0].Columns) }),
		"the categories":     withSchema(func(s *data.Schema) { slices.Reverse(s.Inputs[0].Columns[2].Categories) }),
		"targets=":           withSchema(func(s *data.Schema) { s.Targets = []string{"rotten"} }),
	} {
		_, err := fit.Merge(first, second, export)
		if refused, ok := errors.AsType[*fit.MergeError](err); !ok || refused.Index != 2 || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want a refusal of the third that says %q", err, phrase)
		}
	}
	must(fit.Merge(first, withSchema(func(s *data.Schema) { s.Decimal, s.Header = ",", nil })))(t)
}

func TestMergeRefusesHiddenLayersThatStartedApart(t *testing.T) {
	export := func(origin string, negated ...string) *graph.Model {
		model := must(graph.Open("../models/digits_mlp.onnx"))(t).WithMetadata(train.ExamplesKey, "5").WithMetadata(train.OriginKey, origin)
		for _, name := range negated {
			value := must(model.Value(name))(t).Clone()
			for i := range value.Float32s() {
				value.Float32s()[i] *= -1
			}
			model = must(model.WithValues(train.Batch{name: value}))(t)
		}
		return model
	}
	layers := must(export("").Select([]string{"*weight"}, nil))(t)
	must(fit.Merge(export("one"), export("one", layers...), export("another", layers[1])))(t)
	if _, err := fit.Merge(export("one"), export("another", layers...)); err == nil || !strings.Contains(err.Error(), "started from other weights") {
		t.Errorf("got %v", err)
	}
}

func TestAnAdoptionAndTheRowsAfterItSurviveAKill(t *testing.T) {
	dir, crashed := t.TempDir(), filepath.Join(t.TempDir(), "copy")
	device := openFruit(t, fruitConfig(dir))
	learnAll(t, device, harvest(16, 1))
	merged := must(fit.Merge(must(device.Model())(t), exportAfter(t, harvest(48, 2))))(t)
	before := must(device.Model())(t).Hash()
	if check(t, device.Adopt(t.Context(), merged)); must(device.Model())(t).Hash() == before {
		t.Fatal("adopting changed nothing")
	}
	learnAll(t, device, harvest(16, 3))
	check(t, os.CopyFS(crashed, os.DirFS(dir)))
	if bytesOf(t, must(openFruit(t, fruitConfig(crashed)).Model())(t)) != bytesOf(t, must(device.Model())(t)) {
		t.Error("the learner that continues the folder has another model")
	}
}

func TestARunOfEpochsAdoptsAndGoesOn(t *testing.T) {
	config, fruits := fruitConfig(t.TempDir()), harvest(40, 1)
	own := must(trainFruit(t, fruits, config))(t)
	merged := must(fit.Merge(own.Model, must(trainFruit(t, harvest(40, 2), fruitConfig("")))(t).Model))(t)
	must(fit.Adopt(t.Context(), orttest.Runtime(t), fruitModel(t), merged, config))(t)
	adopted := must(trainFruit(t, fruits, config))(t)
	for _, weight := range merged.Weights() {
		if got, want := must(adopted.Model.Value(weight.Name))(t), must(merged.Value(weight.Name))(t); weight.Trainable && !slices.Equal(got.Float32s(), want.Float32s()) {
			t.Errorf("%s is not the merged one", weight.Name)
		}
	}
	config.Epochs.Count = own.Epochs + 1
	if later := must(trainFruit(t, fruits, config))(t); later.Epochs != own.Epochs+1 {
		t.Errorf("the run went on to epoch %d, from %d", later.Epochs, own.Epochs)
	}
}
