package graph_test

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const vocabulary, features = 4099, 16

var nextToken = graph.Loss{Kind: graph.LossNextToken}

// writer is a language model up to its features "h", whose embeddings are the transpose of "head.w".
// Each layer sums over the tokens so far or, if it looks ahead, over those to come.
func writer(rows, layers, hidden, looksAhead int) *sketch {
	s := newSketch(18).typedInput("ids", tensor.Int64, rows, dyn).weight("head.w", features, vocabulary).
		stored("tokens", tensor.Scalar[int64](1)).number("small", 0.01).nodes("table = Transpose head.w; h0 = Gather table ids")
	for i := range layers {
		s.weight(fmt.Sprint("up", i), features, hidden).weight(fmt.Sprint("down", i), hidden, features).
			nodes(fmt.Sprintf("sum%d = CumSum h%[1]d tokens", i), attributes{"reverse": looksAhead}).
			nodes(fmt.Sprintf("mean%d = Mul sum%[1]d small; u%[1]d = MatMul mean%[1]d up%[1]d; t%[1]d = Tanh u%[1]d", i)).
			nodes(fmt.Sprintf("d%d = MatMul t%[1]d down%[1]d; less%[1]d = Mul d%[1]d small; h%d = Add h%[1]d less%[1]d", i, i+1))
	}
	return s.nodes(fmt.Sprint("h = Identity h", layers))
}

// text labels each token with the next, but for every fifth and the last.
func text(rows, tokens int) batch {
	ids, labels := make([]int64, rows*tokens+1), make([]int64, rows*tokens)
	for i := range ids {
		ids[i] = int64((i*i*31 + 4090) % vocabulary)
	}
	for i := range labels {
		if labels[i] = ids[i+1]; i%5 == 0 || i%tokens == tokens-1 {
			labels[i] = -100
		}
	}
	return batch{"ids": tensor.MustNew(ids[:len(labels)], rows, tokens), graph.Target: tensor.MustNew(labels, rows, tokens)}
}

// int4Layer adds a MatMulNBits with blocks of 16, and zero points.
func (s *sketch) int4Layer(from, to string, inputs, outputs int) *sketch {
	random := func(shape ...int) *tensor.Tensor {
		values := make([]uint8, tensor.Elements(shape))
		for i := range values {
			values[i] = uint8(s.random.Uint32())
		}
		return tensor.MustNew(values, shape...)
	}
	scales := normal(s.random, outputs, inputs/16)
	for i := range scales.Len() {
		scales.Float32s()[i] /= float32(inputs)
	}
	return s.stored(to+".q", random(outputs, inputs/16, 8)).stored(to+".steps", scales).stored(to+".zeros", random(outputs, (inputs/16+1)/2)).
		nodes(fmt.Sprintf("%s = com.microsoft.MatMulNBits %s %[1]s.q %[1]s.steps %[1]s.zeros", to, from), attributes{"K": inputs, "N": outputs, "bits": 4, "block_size": 16})
}

func TestLossWithoutLogitsEqualsThatWithThem(t *testing.T) {
	body := []string{"up0", "down0"}
	weighed, ignored := text(2, 9), text(1, 3)
	weighed[graph.RowWeights], ignored[graph.Target] = tensor.Vector[float32](0.5, 3), tensor.MustNew([]int64{-100, -100, -100}, 1, 3)
	tied := writer(dyn, 1, 8, 0).nodes("z = MatMul h head.w").output("z").model()
	for name, c := range map[string]struct {
		model   *graph.Model
		trained []string
		batch   batch
	}{
		"two slices":       {tied, body, text(6, 430)},
		"nothing counts":   {tied, body, ignored},
		"the head trained": {tied, append(body, "head.w"), weighed},
		"an adapter, a bias and a cap": {
			writer(1, 1, 8, 0).weight("a", features, 2).weight("b", 2, vocabulary).weight("bias", vocabulary).
				nodes("base = MatMul h head.w; thin = MatMul h a; side = MatMul thin b; both = Add base side; raw = Add both bias; z = Tanh raw").output("z").model(),
			append(body, "a", "b", "bias"), text(2, 9),
		},
		"int4": {writer(dyn, 1, 8, 0).int4Layer("h", "wide", features, 1552).int4Layer("wide", "last", 1552, 400).int4Layer("last", "z", 400, vocabulary).output("z").model(), body, text(2, 9)},
	} {
		t.Run(name, func(t *testing.T) {
			request := graph.Request{Pass: graph.PassGradient, Parameters: c.trained, Loss: nextToken, Example: c.batch}
			want := run(t, c.model, compile(t, c.model, request), c.batch)
			for _, request.CustomOps = range []bool{false, true} {
				request.Pass, request.NoLogits = graph.PassGradient, true
				sliced := compile(t, c.model, request)
				if sliced.Scores != "" || len(sliced.Outputs) > 0 {
					t.Fatalf("the program returns %q and %v", sliced.Scores, sliced.Outputs)
				}
				sameResult(t, run(t, c.model, sliced, c.batch), want)

				request.Pass = graph.PassEvaluate
				scoring, last := compile(t, c.model, request), rowsOf(c.batch, 0, 1)
				got := run(t, c.model, scoring, last)
				checkFirstRow(t, got.last[scoring.RowLosses].At(0), got.last[scoring.Best], want.scores, last[graph.Target])
			}
		})
	}
}

// checkFirstRow works out the loss and the likeliest classes from the logits.
func checkFirstRow(t *testing.T, loss float64, best *tensor.Tensor, logits []float32, labels *tensor.Tensor) {
	t.Helper()
	var sum, terms float64
	for position := range labels.Len() {
		label, scores := int(labels.At(position)), logits[position*vocabulary:][:vocabulary]
		if label < 0 {
			continue
		}
		nearNumber(t, "the likeliest class's score", float64(scores[int(best.At(position))]), float64(slices.Max(scores)))
		total := 0.0
		for _, score := range scores {
			total += math.Exp(float64(score))
		}
		sum, terms = sum+math.Log(total)-float64(scores[label]), terms+1
	}
	nearNumber(t, "the first row's loss", loss, sum/max(terms, 1))
}

func TestEmbeddingsAreLookedUpInTheHeadsWeight(t *testing.T) {
	m, b := writer(dyn, 1, 8, 0).output("h").model(), batch{"ids": text(2, 3)["ids"]}
	near(t, "features", predict(t, m, b)["h"], stock(t, m, b)["h"].Float32s())
}

func TestLongTextsRecomputeTheSameGradients(t *testing.T) {
	m := writer(dyn, 8, 512, 0).nodes("z = MatMul h head.w").output("z").model()
	short, long := text(2, 9), text(2, 8000)
	for _, customOps := range []bool{false, true} {
		request := graph.Request{Pass: graph.PassGradient, Parameters: must(m.Select(nil, []string{"head.w"})), Loss: nextToken, NoLogits: true, CustomOps: customOps}
		request.Example = short
		keeping := compile(t, m, request)
		request.Example = long
		recomputing := compile(t, m, request)
		if !keeping.Fits(short) || keeping.Fits(long) || recomputing.Fits(short) || !recomputing.Fits(long) {
			t.Error("the batch's size does not choose the program")
		}
		again := []byte("/again")
		if bytes.Contains(keeping.ONNX, again) || bytes.Count(recomputing.ONNX, again) < 8 {
			t.Errorf("%d and %d nodes run twice", bytes.Count(keeping.ONNX, again), bytes.Count(recomputing.ONNX, again))
		}
		if got, want := run(t, m, recomputing, short), run(t, m, keeping, short); !reflect.DeepEqual(got.gradients, want.gradients) {
			t.Error("the gradients differ")
		}
	}
}

func TestNextTokenRefusesAModelThatLooksAhead(t *testing.T) {
	for _, rows := range []int{dyn, 1, 3} {
		m, b := writer(rows, 1, 8, 1).nodes("z = MatMul h head.w").output("z").model(), text(3, 20)
		request := graph.Request{Pass: graph.PassGradient, Parameters: []string{"up0"}, Loss: nextToken, Example: b}
		_, err := tryCompile(t, m, request)
		refused(t, err, graph.ErrInvalidInput, "not causal")

		request.Example = maps.Clone(b) // Labels that the input does not give away are another task.
		request.Example[graph.Target] = must(tensor.Zeros(tensor.Int64, 3, 20))
		compile(t, m, request)
	}
}
