package graph_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func TestScoredOutput(t *testing.T) {
	for _, c := range []struct {
		outputs []string
		loss    graph.Loss
		tracked map[string]string
		want    string
	}{
		{[]string{"a", "c"}, graph.Loss{Kind: graph.LossMSE, Output: "c"}, nil, "c"},
		{[]string{"a", "c"}, graph.MSE(), map[string]string{"state": "a"}, "c"},
		{[]string{"hidden", "Logits"}, graph.MSE(), nil, "Logits"},
		{[]string{"logits", "loss"}, graph.Loss{}, nil, "loss"},
		{[]string{"logits", "loss"}, graph.ModelLoss(""), nil, "loss"},
		{[]string{"logits", "loss"}, graph.CrossEntropy(), nil, "logits"},
		{[]string{"a", "c"}, graph.MSE(), nil, ""},
		{[]string{"loss", "w_grad"}, graph.Loss{}, nil, ""},
		{[]string{"a"}, graph.Loss{Output: "c"}, nil, ""},
	} {
		s := linear(dyn)
		for _, name := range c.outputs {
			s.nodes(name + " = Relu z").output(name)
		}
		got, err := s.model().ScoredOutput(c.loss, c.tracked)
		if got.Name != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%q under %+v: got %v and %v, want %q", c.outputs, c.loss, got, err, c.want)
		}
	}
}

// classifier has the output "p", with four classes.
func classifier() *sketch {
	s := linear(dyn).nodes("p = Softmax z")
	s.Graph.Output = append(s.Graph.Output, onnxfile.Declare(tensor.Spec{Name: "p", DType: tensor.Float32, Shape: []int{dyn, 4}}))
	return s
}

func TestLabelsInTheGraph(t *testing.T) {
	words := []string{"b", "A", "NA", "c"}
	best := func() *sketch { return classifier().nodes("best = ArgMax z", attributes{"axis": 1}) }
	for name, c := range map[string]struct {
		s    *sketch
		want []string
	}{
		"ZipMap":   {classifier().nodes("label = ai.onnx.ml.ZipMap p", attributes{"classlabels_strings": words}), words},
		"strings":  {best().stored("classes", tensor.Vector(words...)).nodes("label = ai.onnx.ml.ArrayFeatureExtractor classes best"), words},
		"integers": {best().ints("classes", 7, 3, -1, 10).nodes("label = Gather classes best"), []string{"7", "3", "-1", "10"}},
		"LabelEncoder": {best().nodes("label = ai.onnx.ml.LabelEncoder best",
			attributes{"keys_int64s": []int64{1, 0, 2, 3}, "values_strings": words}), []string{"A", "b", "NA", "c"}},
		"another output's": {classifier().nodes("other = Gemm x w; label = ai.onnx.ml.ZipMap other", attributes{"classlabels_strings": words}), nil},
	} {
		if got := c.s.output("label").model().Labels("p"); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestLabelsInMetadata(t *testing.T) {
	words := []string{"men's", "é, or e", "7", "d"}
	for entry, want := range map[[2]string][]string{
		{"id2label", `{"1": "\u00e9, or e", "0": "men's", "2": "7", "3": "d"}`}: words,
		{"label2id", `{"d": 3, "7": 2, "men's": 0, "é, or e": 1}`}:              words,
		{"names", `{0: "men's", 1: '\xe9, or e', 2: '7', 3: 'd'}`}:              words,
		{"classes", `["men's", "é, or e", 7, "d"]`}:                             words,
		{"Labels", "men's\r\né, or e\r\n7\r\nd\r\n"}:                            words,
		{"class_names", "a, b, c, d"}:                                           {"a", "b", "c", "d"},
		{"label2id", `{"1": 0, "2": 1, "3": 2, "0": 3}`}:                        {"1", "2", "3", "0"},
		{"id2label", `{"0": 1, "1": 2, "2": 3, "3": 0}`}:                        {"1", "2", "3", "0"},
		{"labels", `["too", "few"]`}:                                            nil,
		{"id2label", `["LABEL_0", "LABEL_1", "LABEL_2", "LABEL_3"]`}:            nil,
	} {
		if got := classifier().model().WithMetadata(entry[0], entry[1]).Labels("p"); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", entry, got, want)
		}
	}
}

func TestANewHeadForgetsTheOldOutputs(t *testing.T) {
	m := classifier().model().WithMetadata("names", "a,b,c,d").WithMetadata("onnxtrain.loss", "mse").WithMetadata("author", "kept").
		WithMetadata("onnxtrain.data", `{"inputs":[{"name":"x"}],"labels":["a"],"open_labels":true}`)
	headed := must(m.WithHead(t.Context(), orttest.Runtime(t), graph.Head{Outputs: 4}))
	if want := map[string]string{"author": "kept", "onnxtrain.data": `{"inputs":[{"name":"x"}]}`}; !maps.Equal(headed.Metadata(), want) {
		t.Errorf("the metadata is %q", headed.Metadata())
	}
	if len(m.Metadata()) != 4 || m.HasNewHead() || !headed.HasNewHead() {
		t.Error("the original model has changed, or the new one does not know of its head")
	}
}

func TestEveryLossSaysWhatItsTargetIs(t *testing.T) {
	for _, kind := range graph.LossKinds() {
		elementwise := kind.Target() == graph.TargetBinary || kind.Target() == graph.TargetValues
		if !elementwise && kind.Target() != graph.TargetClasses && kind.Target() != graph.TargetNone || elementwise != (kind.Curvature() != nil) {
			t.Errorf("%s has the target %q, and a curvature: %v", kind, kind.Target(), kind.Curvature() != nil)
		}
	}
	if got := graph.LossKind("hinge").Target(); got != "" {
		t.Errorf("an unknown loss has the target %q", got)
	}
}
