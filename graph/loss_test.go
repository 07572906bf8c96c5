package graph_test

import (
	"encoding/json"
	"math"
	"os"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

type listedTensor struct {
	Shape   []int
	Values  []float32
	Integer bool
}

func (l listedTensor) tensor() *tensor.Tensor {
	if l.Integer {
		return must(tensor.MustNew(l.Values, l.Shape...).Convert(tensor.Int64))
	}
	return tensor.MustNew(l.Values, l.Shape...)
}

// passThrough multiplies "x" by a trained gain of ones, so that its scores are the test's own.
func passThrough(shape ...int) *graph.Model {
	return newSketch(18).input("x", shape...).stored("gain.weight", filled(1, shape[1:]...)).nodes("z = Mul x gain.weight").output("z").model()
}

// The vectors come from tools/loss_vectors.py.
func TestLossesMatchPyTorch(t *testing.T) {
	var cases []struct {
		Name                     string
		Loss                     graph.Loss
		Value                    float64
		Scores, Target, Gradient listedTensor
	}
	must(0, json.Unmarshal(must(os.ReadFile("testdata/losses.json")), &cases))
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			b := batch{"x": c.Scores.tensor(), graph.Target: c.Target.tensor()}
			for _, rows := range []int{dyn, c.Scores.Shape[0]} {
				m := passThrough(append([]int{rows}, c.Scores.Shape[1:]...)...)
				got := gradientOf(t, m, c.Loss, b)
				nearNumber(t, "loss", got.loss, c.Value)
				near(t, "gradient", got.gradients["gain.weight"], c.Gradient.Values)
			}
		})
	}
}

// A single row has leaner forms, which must add up to the general one.
func TestSingleRowsAddUpToTheBatch(t *testing.T) {
	m, b := linear(dyn).output("z").model(), labelled(2)
	for _, loss := range []graph.Loss{graph.CrossEntropy(), graph.MSE(), graph.BCEWithLogits()} {
		if loss.Kind != graph.LossCrossEntropy {
			b[graph.Target] = tensor.MustNew([]float32{0, 1, 0.25, 1, 0, 0, 0.5, 1}, 2, 4)
		}
		want := gradientOf(t, m, loss, b)
		first, second := gradientOf(t, m, loss, rowsOf(b, 0, 1)), gradientOf(t, m, loss, rowsOf(b, 1, 2))
		sameResult(t, blend(first, second), want)
		nearNumber(t, "floor", blend(first, second).floor, want.floor)
	}
}

func TestEveryFormOfLabelsGivesOneGradient(t *testing.T) {
	m, b := linear(dyn).output("z").model(), labelled(5)
	want, labels := gradientOf(t, m, graph.CrossEntropy(), b), b[graph.Target]
	oneHot := filled(0, 5, 4)
	for row := range 5 {
		oneHot.Float32s()[4*row+int(labels.At(row))] = 1
	}
	for _, shaped := range []*tensor.Tensor{labels, must(labels.Reshape(5, 1)), oneHot} {
		for _, dtype := range []tensor.DType{tensor.Int32, tensor.Uint8, tensor.Float32, tensor.Float64} {
			b[graph.Target] = must(shaped.Convert(dtype))
			sameResult(t, gradientOf(t, m, graph.CrossEntropy(), b), want)
		}
	}
}

func TestBadTargetsAreRefused(t *testing.T) {
	m := linear(dyn).output("z").model()
	for want, c := range map[string]struct {
		loss   graph.Loss
		target *tensor.Tensor
	}{
		"row 1 of the batch has the label 4": {graph.CrossEntropy(), tensor.Vector[int64](0, 4)},
		"the label -1":                       {graph.CrossEntropy(), tensor.Vector[int64](-1, 0)},
		"the label 1.5":                      {graph.CrossEntropy(), tensor.Vector[float32](1.5, 0)},
		"the label NaN":                      {graph.CrossEntropy(), tensor.Vector(math.NaN(), 0)},
		"needs labels of the shape [2]":      {graph.CrossEntropy(), tensor.Vector[int64](1)},
		"probabilities from 0 to 1":          {graph.BCEWithLogits(), filled(2, 2, 4)},
		"class labels need cross_entropy":    {graph.MSE(), tensor.Vector[float32](0, 1)},
		"one value for each element":         {graph.MSE(), filled(0, 1, 4)},
		"3 class weights":                    {graph.Loss{Kind: graph.LossCrossEntropy, ClassWeights: []float32{1, 1, 1}}, tensor.Vector[int64](0, 1)},
		"no such axis":                       {graph.Loss{Kind: graph.LossCrossEntropy, ClassAxis: new(2)}, tensor.Vector[int64](0, 1)},
		"positive, finite delta":             {graph.Huber(0), filled(0, 2, 4)},
		`"hinge"`:                            {graph.Loss{Kind: "hinge"}, filled(0, 2, 4)},
		`no float output "y"`:                {graph.Loss{Kind: graph.LossMSE, Output: "y"}, filled(0, 2, 4)},
	} {
		_, err := tryCompile(t, m, graph.Request{Pass: graph.PassGradient, Loss: c.loss, Example: batch{"x": noise(2, 3), graph.Target: c.target}})
		refused(t, err, graph.ErrInvalidInput, want)
	}
}

func TestCheckFindsWhatIsWrongWithLaterBatches(t *testing.T) {
	b := labelled(8)
	program := compile(t, linear(dyn).output("z").model(), graph.Request{Pass: graph.PassGradient, Loss: graph.CrossEntropy(), Example: b})
	if allocations := testing.AllocsPerRun(10, func() { _, _ = program.Check(b), program.Fits(b) }); allocations > 0 {
		t.Errorf("checking a sound batch allocates %v times", allocations)
	}
	for want, bad := range map[string]batch{
		"out of range":                {"x": noise(2, 3), graph.Target: tensor.Vector[int64](0, 7)},
		`1 rows, and its "x" has 2`:   {"x": noise(2, 3), graph.Target: tensor.Vector[int64](0)},
		"empty":                       labelled(0),
		`"y", which is not an input`:  {"x": b["x"], graph.Target: b[graph.Target], "y": b["x"]},
		`expects "x" float32[? 3], "`: {graph.Target: b[graph.Target]},
	} {
		refused(t, program.Check(bad), graph.ErrInvalidInput, want)
	}
}

func TestLossReportsItsTermsAndFloor(t *testing.T) {
	m := passThrough(dyn, 2)
	halves := batch{"x": noise(3, 2), graph.Target: filled(0.5, 3, 2)}
	for kind, terms := range map[graph.LossKind]float64{graph.LossCrossEntropy: 3, graph.LossBCE: 6} {
		got := gradientOf(t, m, graph.Loss{Kind: kind}, halves)
		nearNumber(t, "terms", got.terms, terms)
		nearNumber(t, "floor", got.floor, math.Ln2)
	}
	ignoring := graph.Loss{Kind: graph.LossCrossEntropy, IgnoreLabel: new(int64(9))}
	b := batch{"x": noise(3, 2), graph.Target: tensor.Vector[int64](9, 9, 9)}
	program := compile(t, m, graph.Request{Pass: graph.PassGradient, Loss: ignoring, Example: b})
	got := run(t, m, program, b)
	near(t, "loss with nothing to count", got.last[program.Loss].Float32s(), []float32{0, 0, 0})
	near(t, "its gradient", got.last[program.Parameters[0].Gradient].Float32s(), []float32{0, 0})
}

func TestMaskedClassesGiveNoNaN(t *testing.T) {
	m := linear(dyn).stored("mask", tensor.Vector(0, 0, 0, float32(math.Inf(-1)))).nodes("y = Add z mask").output("y").model()
	labels := batch{"x": noise(2, 3), graph.Target: tensor.Vector[int64](0, 2)}
	oneHot := batch{"x": noise(2, 3), graph.Target: tensor.MustNew([]float32{1, 0, 0, 0, 0, 0, 1, 0}, 2, 4)}
	sameResult(t, gradientOf(t, m, graph.CrossEntropy(), oneHot), gradientOf(t, m, graph.CrossEntropy(), labels))
}

func TestSoftmaxIsNeverAppliedTwice(t *testing.T) {
	for activation, spellings := range map[string][]string{
		"softmax": {
			"y = Softmax z",
			"l = LogSoftmax z; y = Exp l",
			"p = Softmax z; c = Clip p tiny one; y = Identity c",
			"e = Exp z; s = ReduceSum e last; y = Div e s",
			"m = ReduceMax z last; u = Sub z m; e = Exp u; s = ReduceSum e last; r = Reciprocal s; y = Mul r e",
			"u = Unsqueeze z first; p = Softmax u; t = Transpose p; v = Squeeze t last; y = Transpose v",
		},
		"log_softmax": {
			"y = LogSoftmax z",
			"p = Softmax z; q = Add p tiny; y = Log q",
			"s = ReduceLogSumExp z last; y = Sub z s",
			"e = Exp z; s = ReduceSum e last; l = Log s; y = Sub z l",
		},
		"sigmoid": {
			"y = Sigmoid z",
			"n = Neg z; e = Exp n; d = Add one e; y = Div one d",
			"n = Neg z; e = Exp n; d = Add e one; y = Reciprocal d",
			"e = Exp z; d = Add e one; y = Div e d",
		},
	} {
		loss, b := graph.CrossEntropy(), labelled(5)
		if activation == "sigmoid" {
			loss, b[graph.Target] = graph.BCEWithLogits(), filled(1, 5, 4)
		}
		want := gradientOf(t, linear(dyn).output("z").model(), loss, b)
		for _, spelling := range spellings {
			t.Run(spelling, func(t *testing.T) {
				m := linear(dyn).ints("first", 0).ints("last", -1).number("one", 1).number("tiny", 1e-7).nodes(spelling).output("y").model()
				got := gradientOf(t, m, loss, b)
				sameResult(t, got, want)
				near(t, "scores", got.scores, want.scores)
				if m.Activation("y") != activation {
					t.Errorf("got the activation %q", m.Activation("y"))
				}
			})
		}
	}
}

// The loss must be that of the probabilities that the model gives, as computed by a graph that
// spells the loss out.
func TestAveragedProbabilities(t *testing.T) {
	averaged := func(activation string) *sketch {
		squeezing := newSketch(18).nodes("squeezed = Squeeze p first").output("squeezed")
		s := linear(dyn).ints("grid", 1, -1, 2, 2).ints("first", 0).ints("second", 1).stored("true", tensor.Scalar(true)).
			nodes("g = Reshape z grid; p = "+activation+" g; q = If true", attributes{"then_branch": squeezing})
		keeping := newSketch(18).nodes("kept = Identity p").output("kept")
		s.Graph.Node[3].Attribute = append(s.Graph.Node[3].Attribute, attribute("else_branch", keeping))
		return s.nodes("y = ReduceMean q second", attributes{"keepdims": 0})
	}
	b := batch{"x": noise(4, 3), graph.Target: tensor.MustNew([]float32{1, 0, 0, 1, 0, 1, 1, 0}, 4, 2)}
	for activation, c := range map[string]struct {
		loss    graph.Loss
		spelled string
	}{
		"Softmax": {graph.CrossEntropy(), "l = Log y; m = Mul l target; s = ReduceSum m second; loss = Neg s"},
		"Sigmoid": {graph.BCEWithLogits(), "d = Sub one target; e = Sub y d; right = Abs e; l = Log right; loss = Neg l"},
	} {
		reference := averaged(activation).input("target", dyn, 2).number("one", 1).nodes(c.spelled).output("loss").model()
		sameResult(t, gradientOf(t, averaged(activation).output("y").model(), c.loss, b), gradientOf(t, reference, graph.ModelLoss("loss"), b))
	}
}

func TestTwoClassesFromOneSigmoid(t *testing.T) {
	start := func() *sketch { return linear(dyn).ints("first", 0).number("one", 1) }
	column := attributes{"axis": 1}
	pair := start().nodes("s = Sigmoid z; p = Gather s first", column).nodes("q = Sub one p; y = Concat q p", column).output("y").model()
	logit := start().nodes("y = Gather z first", column).output("y").model()
	b := batch{"x": noise(3, 3), graph.Target: tensor.Vector[int64](1, 0, 1)}
	sameResult(t, gradientOf(t, pair, graph.CrossEntropy(), b), gradientOf(t, logit, graph.BCEWithLogits(), b))
}

func TestLogitsAreRecoveredFromOtherProbabilities(t *testing.T) {
	b := batch{"x": noise(3, 3), graph.Target: tensor.MustNew([]float32{1, 0, 1}, 3, 1)}
	for _, ending := range []string{
		"p = Softmax z; y = Slice p first second second",
		"p = Sigmoid z; y = ReduceMax p second",
		"p = Sigmoid z; n = Neg z; q = Softmax n; s = Add p q; h = Mul half s; y = ReduceMean h second",
	} {
		start := func() *sketch {
			return linear(dyn).ints("first", 0).ints("second", 1).number("one", 1).number("half", 0.5).nodes(ending)
		}
		reference := start().input("target", dyn, 1).nodes("d = Sub one target; e = Sub y d; right = Abs e; l = Log right; loss = Neg l")
		m := start().output("y").model()
		sameResult(t, gradientOf(t, m, graph.BCEWithLogits(), b), gradientOf(t, reference.output("loss").model(), graph.ModelLoss(""), b))
		if m.Activation("y") != "sigmoid" {
			t.Errorf("%s was taken for %q", ending, m.Activation("y"))
		}
	}
	ensemble := linear(dyn).number("two", 2).nodes("p = Softmax z; s = Add p p; y = Div s two").output("y").model()
	sameResult(t, gradientOf(t, ensemble, graph.CrossEntropy(), labelled(5)), gradientOf(t, linear(dyn).output("z").model(), graph.CrossEntropy(), labelled(5)))
}

func TestOtherEndingsAreLeftAlone(t *testing.T) {
	for _, spelling := range []string{"p = Softmax z; y = Add p one", "p = Sigmoid z; y = Mul z p", "p = Sigmoid z; y = Add p p",
		"e = Exp z; s = ReduceSum z last; y = Div e s", "e = Exp z; d = Add e one; y = Div one d"} {
		if got := linear(dyn).ints("last", -1).number("one", 1).nodes(spelling).output("y").model().Activation("y"); got != "" {
			t.Errorf("%s was taken for %s", spelling, got)
		}
	}
	b := batch{"x": noise(2, 3), graph.Target: filled(0, 2, 4)}
	got := gradientOf(t, linear(dyn).nodes("y = Sigmoid z").output("y").model(), graph.MSE(), b)
	near(t, "the scores under MSE", got.scores, got.outputs["y"])
}

// Three heads, of which the first two are equal, so that their minimum is tied.
func TestModelComputesItsOwnLoss(t *testing.T) {
	m := newSketch(18).input("x", dyn, 1).input("truth", dyn, 1).ints("last", -1).
		stored("w", tensor.MustNew([]float32{1, 1, 5}, 1, 3)).
		nodes("z = MatMul x w; d = Sub z truth; s = Mul d d; best = ReduceMin s last; loss = ReduceMean best", attributes{"keepdims": 0}).
		output("loss").model()
	for _, name := range []string{"truth", graph.Target} {
		got := gradientOf(t, m, graph.ModelLoss(""), batch{"x": filled(2, 4, 1), name: filled(3, 4, 1)})
		nearNumber(t, "loss", got.loss, 1)
		nearNumber(t, "terms", got.terms, 4)
		near(t, "gradient", got.gradients["w"], []float32{-2, -2, 0})
	}
	inputs := batch{"x": filled(2, 1, 1)}
	predicted := run(t, m, compile(t, m, graph.Request{Loss: graph.ModelLoss(""), Example: inputs}), inputs)
	near(t, "the prediction", predicted.outputs["output"], []float32{2, 2, 10})
}
