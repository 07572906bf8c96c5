package rules

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// losses holds the operators by which a model computes its own loss.
var losses = autodiff.Table{
	"NegativeLogLikelihoodLoss": lowering(func(c *call) *ir.Value { return negativeLogLikelihood(c, c.X) }),
	"SoftmaxCrossEntropyLoss": {Lower: func(c *call) []*ir.Value {
		logProbabilities := ir.Op("LogSoftmax", c.X).With("axis", 1)
		return list(negativeLogLikelihood(c, logProbabilities), logProbabilities)
	}},
}

func negativeLogLikelihood(c *call, logProbabilities *ir.Value) *ir.Value {
	labels := int64s(c.In(1))
	counted := labels.Equal(labels)
	if c.Has("ignore_index") {
		counted = labels.Equal(ir.Int(c.Int("ignore_index", 0))).Not()
		labels = counted.Where(labels, ir.Int(0))
	}
	picked := ir.Op("GatherElements", logProbabilities, labels.Unsqueeze(1)).With("axis", 1).Squeeze(1)
	terms, weights := counted.Where(picked.Neg(), zero()), counted.Float()
	if classWeights := c.In(2); classWeights != nil {
		weights = weights.Mul(classWeights.Gather(0, labels))
		terms = terms.Mul(weights)
	}
	switch c.Text("reduction", "mean") {
	case "none":
		return terms
	case "sum":
		return terms.SumAll()
	default:
		return terms.SumAll().Div(weights.SumAll())
	}
}
