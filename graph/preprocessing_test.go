package graph_test

import (
	"math"
	"reflect"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func samePreprocessing(t *testing.T, what string, got, want graph.Preprocessing) {
	t.Helper()
	if !want.Scales {
		want.Gain = 1
	}
	near(t, what+": gain and offset", []float32{float32(got.Gain), float32(got.Offset)}, []float32{float32(want.Gain), float32(want.Offset)})
	facts := func(p graph.Preprocessing) []any {
		return []any{p.Raw, p.Scales, p.FillsGaps, p.Index, p.Lookup, p.Categories, p.RefusesOthers}
	}
	if !reflect.DeepEqual(facts(got), facts(want)) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestPreprocessingIsReadFromTheGraph(t *testing.T) {
	table := func() *sketch { return newSketch(18).input("x", dyn, 2).number("two", 2).number("zero", 0) }
	norm := func(mean, variance float32) *sketch {
		return table().weight("g", 2).weight("s", 2).stored("mean", filled(mean, 2)).stored("variance", filled(variance, 2))
	}
	scaled := func(gain, offset float64) graph.Preprocessing {
		return graph.Preprocessing{Raw: true, Scales: true, Gain: gain, Offset: offset}
	}
	filling := graph.Preprocessing{Raw: true, FillsGaps: true}
	for name, c := range map[string]struct {
		front *sketch
		want  graph.Preprocessing
	}{
		"nothing":      {table().nodes("h = Identity x"), graph.Preprocessing{}},
		"learned gain": {table().weight("in.weight", 2).nodes("h = Mul x in.weight"), graph.Preprocessing{}},
		"Scaler":       {table().nodes("h = ai.onnx.ml.Scaler x", attributes{"offset": []float32{10, 10}, "scale": []float32{0.5, 0.5}}), scaled(0.5, -5)},
		"Keras Normalization": {norm(6, 9).number("tiny", 1e-7).
			nodes("root = Sqrt variance; deviation = Max root tiny; centred = Sub x mean; h = Div centred deviation"), scaled(1.0/3, -2)},
		"picture": {newSketch(18).typedInput("x", tensor.Uint8, dyn, 4, 4, 3).number("step", 1.0/255).nodes("f = Cast x", attributes{"to": 1}).
			nodes("first = Transpose f", attributes{"perm": []int64{0, 3, 1, 2}}).nodes("h = Mul first step"), scaled(1.0/255, 0)},
		"trained BatchNorm": {norm(8, 4).nodes("h = BatchNormalization x g s mean variance"), scaled(0.5, -4)},
		"fresh BatchNorm":   {norm(0, 1).nodes("h = BatchNormalization x g s mean variance"), graph.Preprocessing{}},
		"Imputer": {table().nodes("h = ai.onnx.ml.Imputer x",
			attributes{"imputed_value_floats": []float32{3}, "replaced_value_float": math.NaN()}), filling},
		"Where":             {table().nodes("gap = IsNaN x; h = Where gap zero x"), filling},
		"Where on one path": {table().nodes("gap = IsNaN x; whole = Where gap zero x; other = Relu x; h = Add whole other"), graph.Preprocessing{Raw: true}},
		"scaled after filling": {table().stored("range", tensor.Vector[float32](4, 4)).nodes("gap = IsNaN x; whole = Where gap zero x; h = Mul whole range"),
			graph.Preprocessing{Raw: true, FillsGaps: true, Scales: true, Gain: 4}},
		"Keras Embedding": {table().weight("e", 50, 2).ints("size", 50).ints("none", 0).nodes("i = Cast x", attributes{"to": 7}).
			nodes("negative = Less i none; other = Not negative; a = Cast negative", attributes{"to": 7}).nodes("b = Cast other", attributes{"to": 7}).
			nodes("wrapped = Add i size; left = Mul a wrapped; right = Mul i b; j = Add left right; h = Gather e j"),
			graph.Preprocessing{Raw: true, Index: true, Lookup: 50}},
		"logarithm":          {table().nodes("h = Log x"), graph.Preprocessing{Raw: true}},
		"ids given as float": {table().weight("e", 50, 2).nodes("i = Cast x", attributes{"to": 6}).nodes("h = Gather e i"), graph.Preprocessing{Raw: true, Index: true, Lookup: 50}},
		"OneHot": {table().ints("depth", 7).stored("values", tensor.Vector[float32](0, 1)).nodes("h = OneHot x depth values"),
			graph.Preprocessing{Raw: true, Index: true, Lookup: 7}},
	} {
		samePreprocessing(t, name, c.front.weight("w", 2, 2).nodes("y = MatMul h w").output("y").model().Preprocessing("x"), c.want)
	}
}

// pipeline treats each column in its own way, as scikit-learn's ColumnTransformer does.
func pipeline() *graph.Model {
	return newSketch(18).input("x", dyn, 3).typedInput("town", tensor.String, dyn, 1).ints("first", 0).ints("second", 1).ints("third", 2).weight("w", 6, 2).
		nodes("a = ai.onnx.ml.ArrayFeatureExtractor x third").
		nodes("scaled = ai.onnx.ml.Scaler a", attributes{"offset": []float32{0}, "scale": []float32{0.25}}).
		nodes("b = Gather x first", attributes{"axis": 1}).nodes("code = Cast b", attributes{"to": 7}).
		nodes("codes = ai.onnx.ml.OneHotEncoder code", attributes{"cats_int64s": []int64{10, 20}, "zeros": 0}).
		nodes("towns = ai.onnx.ml.OneHotEncoder town", attributes{"cats_strings": []string{"Bern", "Cork"}, "zeros": 0}).
		nodes("flatCodes = Flatten codes; flatTowns = Flatten towns; plain = Slice x second third second").
		nodes("h = Concat scaled flatCodes flatTowns plain", attributes{"axis": 1}).nodes("y = MatMul h w").output("y").model()
}

func TestPreprocessingTellsColumnsApart(t *testing.T) {
	m := pipeline()
	x := m.Preprocessing("x")
	samePreprocessing(t, "column 0", x.Column(0), graph.Preprocessing{Raw: true, Index: true, Categories: []string{"10", "20"}, RefusesOthers: true})
	samePreprocessing(t, "column 1", x.Column(1), graph.Preprocessing{})
	samePreprocessing(t, "column 2", x.Column(2), graph.Preprocessing{Raw: true, Scales: true, Gain: 0.25})
	samePreprocessing(t, "town", m.Preprocessing("town").Column(0), graph.Preprocessing{Raw: true, Categories: []string{"Bern", "Cork"}, RefusesOthers: true})
	if blockers, err := graph.Blockers(t.Context(), orttest.Runtime(t), m, graph.Request{}); err != nil || len(blockers) > 0 {
		t.Errorf("on made-up inputs, the pipeline gives %v and %v", blockers, err)
	}
}

func TestAnExportThatScalesSaysSo(t *testing.T) {
	m := must(linear(dyn).output("z").model().WithScaling(graph.Scaling{Name: "x", Mean: filled(4, 3), Deviation: filled(2, 3)}))
	samePreprocessing(t, "x", m.Preprocessing("x"), graph.Preprocessing{Raw: true, Scales: true, Gain: 0.5, Offset: -2})
}
