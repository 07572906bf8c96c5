package layers_test

import (
	"maps"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/layers"
)

type draw = gradcheck.Draw

func TestRulesMatchFiniteDifferences(t *testing.T) {
	cases := gradcheck.Cases{}
	for _, family := range []gradcheck.Cases{convCases, poolCases, normCases, randomCases, samplingCases, recurrentCases, attentionCases, groupedCases, quantizedCases} {
		maps.Copy(cases, family)
	}
	gradcheck.Table(t, layers.Table(), cases)
}

func pick[T any](d *draw, options ...T) T { return gradcheck.Pick(d, options...) }

// maybe returns nil in half of the draws.
func maybe(d *draw, value func() *ir.Value) *ir.Value {
	if d.Bool() {
		return value()
	}
	return nil
}

// maybeWeight is maybe for a weight of some dimensions.
func maybeWeight(d *draw, dims ...int) *ir.Value {
	return maybe(d, func() *ir.Value { return d.Weight(dims...) })
}

func microsoft(op string, inputs ...*ir.Value) *ir.Node {
	node := ir.NewNode(op, inputs...)
	node.Domain = "com.microsoft"
	return node
}

// image returns the dimensions of a batch with some spatial axes, of sizes from low to high.
func image(d *draw, channels, rank, low, high int) []int {
	dims := []int{d.Batch(), channels}
	for range rank {
		dims = append(dims, d.Size(low, high))
	}
	return dims
}
