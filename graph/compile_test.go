package graph_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func TestWrongInputsListWhatTheModelExpects(t *testing.T) {
	m := linear(dyn).output("z").model()
	for want, b := range map[string]batch{
		`"input", which is not an input`:   {"input": noise(2, 3)},
		`has no "x"`:                       {},
		`"x" is nil`:                       {"x": nil},
		"int64[2 3], which is the wrong t": {"x": must(filled(1, 2, 3).Convert(tensor.Int64))},
		"float32[2 4], which is the wrong": {"x": noise(2, 4)},
		"float32[3], which is the wrong s": {"x": noise(3)},
		"the batch is empty":               {"x": filled(0, 0, 3)},
	} {
		_, err := tryCompile(t, m, graph.Request{Example: b})
		refused(t, err, graph.ErrInvalidInput, want, `the model expects "x" float32[? 3]`)
	}
	_, err := tryCompile(t, m, graph.Request{Pass: graph.PassEvaluate, Loss: graph.MSE(), Example: batch{"x": noise(2, 3)}})
	refused(t, err, graph.ErrInvalidInput, `no "target"`)
	_, err = tryCompile(t, linear(dyn).nodes("y = Relu z").output("y", "z").model(), graph.Request{Pass: graph.PassGradient, Loss: graph.CrossEntropy(), Example: labelled(2)})
	refused(t, err, graph.ErrInvalidInput, "graph.Loss.Output", `"y"`, `"z"`)
	_, err = tryCompile(t, linear(dyn).nodes("y = Relu z w").output("y").model(), graph.Request{Example: labelled(2)})
	refused(t, err, graph.ErrInvalidModel, "y_node")
}

func TestTargetSettlesTheOutput(t *testing.T) {
	m := linear(dyn).ints("last", -1).nodes("y = ReduceSum z last").output("y", "z").model()
	sameResult(t, gradientOf(t, m, graph.CrossEntropy(), labelled(5)), gradientOf(t, linear(dyn).output("z").model(), graph.CrossEntropy(), labelled(5)))
}

func TestCompileStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := graph.Compile(ctx, orttest.Runtime(t), linear(1).output("z").model(), graph.Request{Example: labelled(4)})
	refused(t, err, context.Canceled)
}

func TestPassesAgree(t *testing.T) {
	for _, name := range []string{"lenet-dynamo", "gpt-legacy", "train_bn-legacy"} {
		c := loadCase(name)
		request := c.request()
		programs := map[graph.Pass]*graph.Program{}
		for request.Pass = range graph.PassCotangent + 1 {
			programs[request.Pass] = compile(t, c.model, request)
		}
		trained := programs[graph.PassGradient]
		sameState := func(a, b graph.Statistic) bool { return a.Name == b.Name && a.Input == b.Input }
		for pass, p := range programs {
			if len(p.Parameters) != len(trained.Parameters) || !slices.EqualFunc(p.Statistics, trained.Statistics, sameState) || p.ClassAxis != trained.ClassAxis {
				t.Errorf("%s: pass %d has other parameters, statistics or classes", name, pass)
			}
		}
		if trained.TrainingDiffers != (name == "train_bn-legacy") {
			t.Errorf("%s: TrainingDiffers is %v", name, trained.TrainingDiffers)
		}
		evaluated, want := run(t, c.model, programs[graph.PassEvaluate], c.batch), run(t, c.model, trained, c.batch)
		near(t, "predicted scores", run(t, c.model, programs[graph.PassPredict], c.batch).scores, evaluated.scores)
		if !trained.TrainingDiffers {
			nearNumber(t, "evaluated loss", evaluated.loss, want.loss)
		}

		c.batch[graph.Cotangent] = crossEntropySlopes(want.last[trained.Scores], c.batch[graph.Target])
		got := run(t, c.model, programs[graph.PassCotangent], c.batch)
		got.loss = want.loss
		c.matches(t, got)
	}
}

// crossEntropySlopes is the mean loss's gradient by logits whose last axis holds the classes.
func crossEntropySlopes(logits, labels *tensor.Tensor) *tensor.Tensor {
	slopes := logits.Clone()
	position := 0
	for row := range slices.Chunk(slopes.Float32s(), logits.Len()/labels.Len()) {
		total := float32(0)
		for i := range row {
			row[i] = float32(math.Exp(float64(row[i])))
			total += row[i]
		}
		row[int(labels.At(position))] -= total
		for i := range row {
			row[i] /= total * float32(labels.Len())
		}
		position++
	}
	return slopes
}

func TestLayerNormAtThreeOpsets(t *testing.T) {
	start := func(opset int) *sketch {
		s := linear(dyn).weight("ln.weight", 4).weight("ln.bias", 4)
		s.OpsetImport[0].Version = new(int64(opset))
		return s
	}
	last := attributes{"axes": []int64{-1}}
	spelled := start(14).number("epsilon", 1e-5).number("two", 2).nodes("mean = ReduceMean z", last).
		nodes("d = Sub z mean; s = Pow d two; variance = ReduceMean s", last).
		nodes("v = Add variance epsilon; r = Sqrt v; n = Div d r; g = Mul n ln.weight; y = Add g ln.bias")
	want := gradientOf(t, spelled.output("y").model(), graph.CrossEntropy(), labelled(5))
	for _, opset := range []int{17, 20} {
		m := start(opset).nodes("y = LayerNormalization z ln.weight ln.bias").output("y").model()
		sameResult(t, gradientOf(t, m, graph.CrossEntropy(), labelled(5)), want)
	}
}

func TestLayerInALocalFunction(t *testing.T) {
	s := newSketch(18).input("x", dyn, 3).weight("w", 3, 4).weight("b", 4).nodes("z = local.Linear x w b").output("z")
	s.Functions = []*onnxpb.FunctionProto{{
		Domain: new("local"), Name: new("Linear"), Input: []string{"in", "weight", "bias"}, Output: []string{"out"}, OpsetImport: s.OpsetImport[:1],
		Node: newSketch(18).nodes("product = MatMul in weight; out = Add product bias").Graph.Node,
	}}
	sameResult(t, gradientOf(t, s.model(), graph.CrossEntropy(), labelled(5)), gradientOf(t, linear(dyn).output("z").model(), graph.CrossEntropy(), labelled(5)))
}

func TestTiedWeightSumsItsGradients(t *testing.T) {
	model := func(second string) *graph.Model {
		return newSketch(18).typedInput("ids", tensor.Int64, dyn).stored("table", noise(4, 3)).stored("copy", noise(4, 3)).
			nodes("e = Gather table ids; t = Transpose " + second + "; z = MatMul e t").output("z").model()
	}
	b := batch{"ids": tensor.Vector[int64](1, 3, 1), graph.Target: tensor.Vector[int64](0, 1, 2)}
	want := gradientOf(t, model("copy"), graph.CrossEntropy(), b)
	for i, g := range want.gradients["copy"] {
		want.gradients["table"][i] += g
	}
	delete(want.gradients, "copy")
	sameResult(t, gradientOf(t, model("table"), graph.CrossEntropy(), b), want)
}

func TestZipMapGivesItsScores(t *testing.T) {
	s := linear(dyn).nodes("p = Softmax z; label = ArgMax p", attributes{"axis": 1}).
		nodes("scores = ai.onnx.ml.ZipMap p", attributes{"classlabels_int64s": []int64{0, 1, 2, 3}})
	s.Graph.Output = []*onnxpb.ValueInfoProto{{Name: new("label")}, {Name: new("scores")}}
	got := gradientOf(t, s.model(), graph.CrossEntropy(), labelled(5))
	sameResult(t, got, gradientOf(t, linear(dyn).output("z").model(), graph.CrossEntropy(), labelled(5)))
	if len(got.outputs["label"]) != 5 || len(got.outputs["scores"]) != 20 || s.model().Outputs()[1].String() != `"scores" float32[? 4]` {
		t.Errorf("got the outputs %v", got.outputs)
	}
}

func TestTrackedStatistic(t *testing.T) {
	m := linear(dyn).input("estimate").nodes("y = Sub z estimate; observed = ReduceMean z", attributes{"keepdims": 0}).output("y", "observed").model()
	b := labelled(5)
	request := graph.Request{Pass: graph.PassGradient, Loss: graph.CrossEntropy(), Example: b, Tracked: map[string]string{"estimate": "observed"}}
	program := compile(t, m, request)
	got, statistic := run(t, m, program, b), program.Statistics[0]
	mean := float32(0)
	for _, z := range got.outputs["y"] {
		mean += z / 20
	}
	near(t, "the observation", got.last[statistic.Observation].Float32s(), []float32{mean})
	if len(program.Inputs) != 2 || statistic.Name != "estimate" || !slices.Equal(statistic.Shape, []int{1}) {
		t.Errorf("got the inputs %v and the statistic %v", program.Inputs, statistic)
	}

	// An export holds the estimate, and can go on tracking it.
	exported := must(m.WithValues(batch{"estimate": filled(2, 1)}))
	nearNumber(t, "the export's output", float64(run(t, exported, compile(t, exported, request), b).outputs["y"][0]), float64(got.outputs["y"][0]-2))
	request.Tracked["estimate"] = "y"
	_, err := tryCompile(t, m, request)
	refused(t, err, graph.ErrInvalidInput)
}

func TestLargeFrozenMatricesAreHeldOnce(t *testing.T) {
	m := linear(dyn).weight("wide", 4, 1<<15).weight("narrow", 1<<15, 4).nodes("h = MatMul z wide; y = MatMul h narrow").output("y").model()
	request := graph.Request{Pass: graph.PassGradient, Parameters: []string{"w"}, Loss: graph.MSE(), Example: batch{"x": noise(2, 3), graph.Target: noise(2, 4)}}
	program := compile(t, m, request)
	if len(program.Constants) != 2 || len(program.ONNX) > 1<<14 {
		t.Fatalf("got %d constants and a graph of %d bytes", len(program.Constants), len(program.ONNX))
	}
	for name, constant := range program.Constants {
		if own := &constant.Bytes()[0]; own != &must(m.Value("wide")).Bytes()[0] && own != &must(m.Value("narrow")).Bytes()[0] {
			t.Errorf("%s is a copy", name)
		}
	}
	near(t, "gradient", run(t, m, program, request.Example).gradients["w"], gradientOf(t, m, graph.MSE(), request.Example).gradients["w"])
}

func TestLargeFrozenKernelsAreHeldOnce(t *testing.T) {
	m := newSketch(17).input("x", dyn, 128, 3, 3).weight("kernel", 128, 128, 3, 3).nodes("y = Conv x kernel").output("y").model()
	program := compile(t, m, graph.Request{Example: batch{"x": noise(2, 128, 3, 3)}})
	if len(program.Constants) != 1 || len(program.ONNX) > 1<<14 {
		t.Errorf("got %d constants and a graph of %d bytes", len(program.Constants), len(program.ONNX))
	}
}

func TestBlockersAreListedTogether(t *testing.T) {
	for _, c := range []struct {
		nodes string
		want  []string
	}{
		{"y = Relu z", nil},
		{"a = custom.First z; c = com.microsoft.Inverse a; y = custom.Second c", []string{"a_node", "c_node", "y_node"}},
		{"a = com.microsoft.MatMulInteger16 i i; y = Relu z", nil}, // nothing needs it
		{"a = com.microsoft.Inverse z; y = com.microsoft.Inverse a", []string{"a_node", "y_node"}},
	} {
		m := linear(4).stored("i", tensor.Vector[int16](1)).nodes(c.nodes).output("y").model()
		var got []string
		for _, blocker := range must(graph.Blockers(t.Context(), orttest.Runtime(t), m, graph.Request{})) {
			got = append(got, blocker.Node)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got the blockers %q", c.nodes, got)
		}
	}
}
