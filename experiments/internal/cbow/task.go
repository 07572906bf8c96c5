package cbow

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/experiments/internal/network"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

const (
	// window is the number of words on each side.
	window    = 2
	dimension = 16
	negatives = 5
)

// task is to predict a word from the mean vector of its neighbours, either among all words or among a
// few drawn at random.
type task struct {
	corpus
	fullSoftmax bool
	// noise is the running total of the counts raised to 3/4, from which negatives are drawn.
	noise []float64
}

func newTask(c corpus, fullSoftmax bool) task {
	noise := make([]float64, len(c.counts))
	for word, count := range c.counts {
		noise[word] = math.Pow(float64(count), 0.75)
	}
	return task{corpus: c, fullSoftmax: fullSoftmax, noise: floats.CumSum(noise, noise)}
}

func (t task) model(random *rand.Rand) (*graph.Model, graph.Loss, error) {
	var b network.Builder
	words := len(t.counts)
	table := func(name string) string {
		return b.Weight(name, lab.Normal(random, words*dimension, 0.1), words, dimension)
	}
	embedding, output := table("embedding"), table("output")
	vectors := b.Op("Gather", embedding, b.Input("context", tensor.Int64, tensor.Dynamic, 2*window))
	secondAxis := b.Constant(tensor.Vector[int64](1))
	mean := b.Op("ReduceMean", vectors, secondAxis)
	loss := graph.CrossEntropy()
	if t.fullSoftmax {
		logits := b.OpWith("Gemm", network.Attributes{"transB": 1}, b.Op("Squeeze", mean, secondAxis), output)
		b.Output("logits", logits, tensor.Dynamic, words)
	} else {
		candidates := b.Op("Gather", output, b.Input("candidates", tensor.Int64, tensor.Dynamic, 1+negatives))
		logits := b.OpWith("ReduceSum", network.Attributes{"keepdims": 0}, b.Op("Mul", candidates, mean), b.Constant(tensor.Vector[int64](2)))
		b.Output("logits", logits, tensor.Dynamic, 1+negatives)
		loss = graph.BCEWithLogits()
	}
	model, err := b.Model()
	return model, loss, err
}

// batch predicts the words at the given positions.
func (t task) batch(random *rand.Rand, positions []int) train.Batch {
	var context, candidates []int64
	for _, at := range positions {
		context = append(append(context, t.tokens[at-window:at]...), t.tokens[at+1:at+1+window]...)
		candidates = append(candidates, t.tokens[at])
		for i := 0; i < negatives && !t.fullSoftmax; i++ {
			word, _ := slices.BinarySearch(t.noise, random.Float64()*t.noise[len(t.noise)-1])
			candidates = append(candidates, int64(word))
		}
	}
	n := len(positions)
	batch := train.Batch{"context": tensor.MustNew(context, n, 2*window)}
	if t.fullSoftmax {
		batch[graph.Target] = tensor.Vector(candidates...)
		return batch
	}
	firstIsRight := [1 + negatives]float32{1}
	batch["candidates"] = tensor.MustNew(candidates, n, 1+negatives)
	batch[graph.Target] = tensor.MustNew(slices.Repeat(firstIsRight[:], n), n, 1+negatives)
	return batch
}

// split holds a tenth of the positions out. It is the same for every run.
func (t task) split() (training, heldOut []int) {
	positions := lab.Random(0).Perm(len(t.tokens) - 2*window)
	for i := range positions {
		positions[i] += window
	}
	return positions[len(positions)/10:], positions[:len(positions)/10]
}
