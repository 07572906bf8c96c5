package graph_test

import (
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func TestNewClassesLeaveTheOldScoresAlone(t *testing.T) {
	start := func() *sketch { return newSketch(18).input("x", dyn, 3) }
	inputs := batch{"x": tensor.MustNew([]float32{1, -2, 3, 0.5, 0, -1}, 2, 3)}
	for name, s := range map[string]*sketch{
		"Gemm":       linear(dyn),
		"transB":     start().weight("w", 4, 3).weight("b", 1, 4).nodes("z = Gemm x w b", attributes{"transB": 1}),
		"Transpose":  start().weight("w", 4, 3).number("heat", 2).nodes("t = Transpose w; m = MatMul x t; z = Div m heat"),
		"a Reshape":  start().weight("w", 3, 4).weight("b", 4).ints("to", -1, 4).nodes("m = MatMul x w; a = Add b m; z = Reshape a to"),
		"a 1x1 Conv": start().weight("w", 4, 3, 1, 1).weight("b", 4).ints("to", -1, 3, 1, 1).nodes("r = Reshape x to; c = Conv r w b; z = Flatten c"),
	} {
		s.Graph.Output = append(s.Graph.Output, onnxfile.Declare(tensor.Spec{Name: "z", DType: tensor.Float32, Shape: []int{dyn, 4}}))
		wider, grown, err := s.model().WithClasses("z", "e", "f")
		if err != nil || grown[0].Name != "w" || wider.Outputs()[0].Shape[1] != 6 {
			t.Fatalf("%s: got %v and %v", name, grown, err)
		}
		var want []float32
		for row := range slices.Chunk(stock(t, s.model(), inputs)["z"].Float32s(), 4) {
			mean := (row[0] + row[1] + row[2] + row[3]) / 4
			want = append(append(want, row...), mean, mean)
		}
		near(t, name, stock(t, wider, inputs)["z"].Float32s(), want)
	}
}

func TestNewClassesJoinTheModelsLabels(t *testing.T) {
	words := []string{"1", "2", "4", "8"}
	best := func() *sketch { return classifier().nodes("best = ArgMax z", attributes{"axis": 1}) }
	for name, m := range map[string]*graph.Model{
		"ZipMap":   classifier().nodes("label = ai.onnx.ml.ZipMap p", attributes{"classlabels_strings": words}).output("label").model(),
		"strings":  best().stored("classes", tensor.Vector(words...)).nodes("label = ai.onnx.ml.ArrayFeatureExtractor classes best").output("label").model(),
		"integers": best().stored("classes", tensor.Vector[int32](1, 2, 4, 8)).nodes("label = Gather classes best").output("label").model(),
		"LabelEncoder": best().nodes("label = ai.onnx.ml.LabelEncoder best",
			attributes{"keys_int64s": []int64{0, 1, 2, 3}, "values_strings": words}).output("label").model(),
		"id2label": classifier().model().WithMetadata("id2label", `{0: '1', 1: '2', 2: '4', 3: '8'}`),
		"label2id": classifier().model().WithMetadata("label2id", `{"8": 3, "4": 2, "2": 1, "1": 0}`),
		"a list":   classifier().model().WithMetadata("names", "1, 2, 4, 8"),
	} {
		wider, _, err := m.WithClasses("p", "16")
		if err != nil || !slices.Equal(wider.Labels("p"), append(words[:4:4], "16")) || !slices.Equal(m.Labels("p"), words) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestALastLayerThatCannotGrowIsRefused(t *testing.T) {
	for reason, s := range map[string]*sketch{
		`the Tanh that computes "y"`: linear(dyn).nodes("y = Tanh z"),
		`shares "w"`:                 linear(dyn).nodes("y = Identity z; other = MatMul x w").output("other"),
		"the Split":                  linear(dyn).nodes("y = Identity z; left right = Split z", attributes{"num_outputs": 2}).output("left"),
		"one score":                  newSketch(18).input("x", dyn, 3).weight("w", 3, 1).nodes("y = MatMul x w"),
		"whole numbers":              linear(dyn).ints("classes", 7, 3, 1, 9).nodes("y = Identity z; best = ArgMax z; label = Gather classes best").output("label"),
	} {
		_, _, err := s.output("y").model().WithClasses("y", "e")
		refused(t, err, graph.ErrInvalidInput, reason)
	}
}
