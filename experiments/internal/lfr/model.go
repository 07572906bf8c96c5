package lfr

import (
	"fmt"
	"math/rand/v2"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/experiments/internal/network"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const (
	prototypes           = 10
	reconstructionWeight = 0.01
	parityWeight         = 0.1
)

// tracked maps the input that takes each group's mean assignment to the output that observes it.
var tracked = map[string]string{"mean0": "observed0", "mean1": "observed1"}

// builder adds the sums that the loss needs.
type builder struct{ network.Builder }

func (b *builder) scale(x string, factor float32) string {
	return b.Op("Mul", x, b.Constant(tensor.Scalar(factor)))
}

func (b *builder) rowSums(x string) string {
	return b.Op("ReduceSum", x, b.Constant(tensor.Vector[int64](1)))
}

func (b *builder) batchMean(x string) string {
	return b.OpWith("ReduceMean", network.Attributes{"keepdims": 0}, x, b.Constant(tensor.Vector[int64](0)))
}

func (b *builder) oneMinus(x string) string {
	return b.Op("Sub", b.Constant(tensor.Scalar[float32](1)), x)
}

// newModel assigns each person softly to the nearest prototypes. Its "fit" is the mean of the
// classification and reconstruction losses, and its "loss" adds a stand-in for the parity term.
func newModel(random *rand.Rand, data people) (*graph.Model, error) {
	var b builder
	x := b.Input("features", tensor.Float32, tensor.Dynamic, data.width)
	label := b.Input("label", tensor.Float32, tensor.Dynamic, 1)
	group := b.Input("group", tensor.Float32, tensor.Dynamic, 1)
	centres := b.Weight("prototypes", lab.Normal(random, prototypes*data.width, 0.1), prototypes, data.width)
	odds := b.Weight("log_odds", lab.Normal(random, prototypes, 0.1), prototypes, 1)

	// The negative squared distance, less |x|², which the softmax ignores.
	sizes := b.Op("Transpose", b.rowSums(b.Op("Mul", centres, centres)))
	nearness := b.Op("Sub", b.scale(b.OpWith("Gemm", network.Attributes{"transB": 1}, x, centres), 2), sizes)
	assignment := b.Op("Softmax", nearness)

	// |1 - label - p| is the probability of the true label.
	probability := b.Op("MatMul", assignment, b.Op("Sigmoid", odds))
	likelihood := b.Op("Abs", b.Op("Sub", b.oneMinus(label), probability))
	miss := b.Op("Sub", x, b.Op("MatMul", assignment, centres))
	fit := b.Op("Sub", b.scale(b.rowSums(b.Op("Mul", miss, miss)), reconstructionWeight), b.Op("Log", likelihood))

	b.Output("fit", b.batchMean(fit), 1)
	b.Output("loss", b.batchMean(b.Op("Add", fit, b.parity(assignment, group, data.share()))), 1)
	return b.Model()
}

// parity has the gradient of the sum of |mean1 - mean0| over the prototypes. One person cannot tell
// the sign of that difference, so it comes from the tracked estimates.
func (b *builder) parity(assignment, group string, share float32) string {
	var means, parts [2]string
	for g, member := range [2]string{b.oneMinus(group), group} {
		own := b.Op("Mul", assignment, member)
		b.Output(fmt.Sprint("observed", g), b.batchMean(own), prototypes)
		means[g] = b.Input(fmt.Sprint("mean", g), tensor.Float32, prototypes)
		parts[g] = b.scale(own, parityWeight/[2]float32{1 - share, share}[g])
	}
	return b.rowSums(b.Op("Mul", b.Op("Sign", b.Op("Sub", means[1], means[0])), b.Op("Sub", parts[1], parts[0])))
}
