package graph_test

import (
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// reshaping is a model whose Reshapes hold its batch size, as exporters write them.
func reshaping(rows int) *sketch {
	return linear(rows).ints("grid", int64(rows), 2, 2).ints("flat", max(int64(rows), 0), -1).
		nodes("g = Reshape z grid; t = Tanh g; y = Reshape t flat").output("y")
}

// attending joins a fixed batch with the heads and with the tokens, and adds a class token, as transformers do.
func attending(rows int) *sketch {
	n := int64(rows)
	return linear(rows).stored("cls", filled(0.5, rows, 1, 4)).ints("token", n, 1, 4).ints("heads", 2, 2*n, 2).ints("flat", 2*n, 4).ints("tokens", 2, n, 4).ints("first", 0).
		nodes("s = Reshape z token; both = Concat cls s", attributes{"axis": 1}).nodes("t = Transpose both", attributes{"perm": []int64{1, 0, 2}}).
		nodes("h = Reshape t heads; p = Softmax h; f = Reshape p flat; r = Relu f; u = Reshape r tokens; y = ReduceSum u first", attributes{"keepdims": 0}).output("y")
}

// centring subtracts the mean of all its rows, so that its rows must be run alone or the same way.
func centring(rows int, axes ...int64) *sketch {
	return linear(rows).ints("axes", axes...).nodes("s = Mul z z; m = ReduceMean s axes; y = Mul z m").output("y")
}

// stacking has its batch size in a Slice, so that it cannot be freed.
func stacking(rows int) *sketch {
	return linear(rows).stored("onnxtrain/ones", filled(1, rows, 1)).ints("size", int64(rows), 4).ints("origin", 0, 0).
		nodes("cut = Slice z origin size; y = Concat cut onnxtrain/ones", attributes{"axis": 1}).output("y")
}

func TestFixedBatchTrainsAtAnySize(t *testing.T) {
	falselyDynamic := reshaping(1)
	falselyDynamic.Graph.Input = linear(dyn).Graph.Input
	for name, c := range map[string]struct {
		fixed, reference *sketch
		chunk            int
	}{
		"freed from 1":                {reshaping(1), reshaping(dyn), 0},
		"freed from 3":                {reshaping(3), reshaping(dyn), 0},
		"dynamic only in name":        {falselyDynamic, reshaping(dyn), 0},
		"one at a time":               {stacking(1), stacking(7), 1},
		"in threes, the last padded":  {stacking(3), stacking(7), 3},
		"a mean over the fixed batch": {centring(1, 0, 1), centring(dyn, 1), 1},
	} {
		t.Run(name, func(t *testing.T) {
			m, b := c.fixed.model(), labelled(7)
			program := compile(t, m, graph.Request{Pass: graph.PassGradient, Loss: graph.CrossEntropy(), Example: b})
			if program.Chunk != c.chunk || !program.Fits(labelled(11)) {
				t.Errorf("got the chunk %d and the inputs %v, want the chunk %d", program.Chunk, program.Inputs, c.chunk)
			}
			got, want := run(t, m, program, b), gradientOf(t, c.reference.model(), graph.CrossEntropy(), b)
			sameResult(t, got, want)
			near(t, "outputs", got.outputs["y"], want.outputs["y"])
			near(t, "predictions", predict(t, m, b)["y"], want.outputs["y"])

			b[graph.RowWeights] = tensor.Vector[float32](3, 0, 1, 2, 1, 0.5, 4)
			sameResult(t, gradientOf(t, m, graph.CrossEntropy(), b), gradientOf(t, c.reference.model(), graph.CrossEntropy(), b))
		})
	}
}

func TestTransformerIsFreed(t *testing.T) {
	b := labelled(5)
	request := graph.Request{Pass: graph.PassGradient, Parameters: []string{"w"}, Loss: graph.CrossEntropy(), Example: b}
	m, reference := attending(1).model(), attending(5).model()
	program := compile(t, m, request)
	if program.Chunk != 0 {
		t.Errorf("got the chunk %d", program.Chunk)
	}
	sameResult(t, run(t, m, program, b), run(t, reference, compile(t, reference, request), b))
}

func TestPaddingLeavesEveryOutput(t *testing.T) {
	model := func(rows int) *graph.Model {
		return stacking(rows).ints("tokens", -1, 1).nodes("flat = Reshape y tokens; turned = Transpose y").output("flat", "turned").model()
	}
	b := batch{"x": noise(2, 3), graph.Target: noise(10, 1)}
	loss := graph.Loss{Kind: graph.LossMSE, Output: "flat"}
	program := compile(t, model(5), graph.Request{Example: b})
	out := must(orttest.Runtime(t).Run(t.Context(), program.ONNX, feed(model(5), program, b)))
	want := gradientOf(t, model(2), loss, b)
	for _, output := range program.Outputs {
		near(t, output.Name, out[output.Value].Float32s(), want.outputs[output.Name])
	}
}

func TestALayerOfZerosDoesNotHideAnUnsafeFreeing(t *testing.T) {
	m := must(centring(1, 0, 1).model().WithValues(batch{"w": filled(0, 3, 4), "b": filled(0, 4)}))
	if program := compile(t, m, graph.Request{Pass: graph.PassGradient, Loss: graph.CrossEntropy(), Example: labelled(4)}); program.Chunk != 1 {
		t.Errorf("got the chunk %d", program.Chunk)
	}
}

// Any two parts of a batch, weighted by their sizes, must add up to PyTorch's result for all of it.
func TestCorpusCasesWithAFixedBatchSplit(t *testing.T) {
	for name, freed := range map[string]bool{
		"lenet-dynamo": true, "lenet-legacy": true, "autoencoder-dynamo": true, "vit_fixed-dynamo": false, "mlp-joint": false, "lstm-joint": false,
	} {
		t.Run(name, func(t *testing.T) {
			c := loadCase(name)
			if name == "vit_fixed-dynamo" {
				c.Trainable = []string{"pos", "patch.weight"} // Its class token has a row for each place in the batch.
			}
			request := c.request()
			request.Example = firstRows(c.batch, 2)
			program := compile(t, c.model, request)
			if (program.Chunk == 0) != freed {
				t.Errorf("got the chunk %d", program.Chunk)
			}
			c.matches(t, blend(run(t, c.model, program, request.Example), run(t, c.model, program, rowsOf(c.batch, 2, 5))))
		})
	}
}

// timeFirst is a recurrent model over [time, batch, features], with a fixed first state of zeros.
func timeFirst(steps, rows int) *graph.Model {
	return newSketch(18).input("x", steps, rows, 3).weight("w", 1, 4, 3).weight("r", 1, 4, 4).stored("h0", filled(0, 1, rows, 4)).
		nodes("y h = RNN x w r - - h0", attributes{"hidden_size": 4}).output("y").model()
}

func TestRecurrentBatchIsTheSecondAxis(t *testing.T) {
	b := batch{"x": noise(5, 6, 3), graph.Target: noise(5, 1, 6, 4)}
	sameResult(t, gradientOf(t, timeFirst(5, 2), graph.MSE(), b), gradientOf(t, timeFirst(5, 6), graph.MSE(), b))

	// Cutting a longer sequence into pieces would silently reset its state.
	_, err := tryCompile(t, timeFirst(5, 2), graph.Request{Example: batch{"x": noise(10, 2, 3)}})
	refused(t, err, graph.ErrInvalidInput, `expects "x" float32[5 2 3]`)
}

func TestScalarInputNeedsNoRows(t *testing.T) {
	scaled := func(s *sketch) *graph.Model {
		s.Graph.Output = nil
		return s.typedInput("sr", tensor.Int64).nodes("f = Cast sr", attributes{"to": 1}).nodes("out = Mul y f").output("out").model()
	}
	b := labelled(4)
	b["sr"] = tensor.Scalar[int64](2)
	want := gradientOf(t, scaled(stacking(4)), graph.CrossEntropy(), b)
	sameResult(t, gradientOf(t, scaled(stacking(1)), graph.CrossEntropy(), b), want)

	b["sr"] = tensor.Vector[int64](2, 2, 2, 2)
	sameResult(t, gradientOf(t, scaled(stacking(3)), graph.CrossEntropy(), b), want)
	b["sr"] = tensor.Vector[int64](2, 2, 2, 3)
	_, err := tryCompile(t, scaled(stacking(4)), graph.Request{Example: b})
	refused(t, err, graph.ErrInvalidInput, `one number as "sr"`)
}
