package layers

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// foldIntoConv moves a normalisation by fixed statistics into the weights of the trained
// convolution before it, which saves three passes over its output.
func foldIntoConv(c *call) []*ir.Value {
	b, conv := batchNormOf(c), c.X.From("Conv")
	if conv == nil || c.Int("training_mode", 0) != 0 || c.Wants(3) || c.Wants(4) {
		return nil
	}
	weight, rank := conv.In(1), c.X.Rank()
	if !c.Varies(weight) || weight.Typical(0, rank) > c.X.Typical(0, rank) || readsData(b.mean, b.variance) {
		return nil
	}
	gain := b.scale.Div(b.variance.Plus(b.epsilon).Sqrt())
	offset := b.mean.Neg()
	if bias := conv.In(2); bias != nil {
		offset = bias.Sub(b.mean)
	}
	scaled := weight.Mul(gain.Unsqueeze(ir.Span(1, rank)...))
	return []*ir.Value{conv.Apply(conv.In(0), scaled, offset.Mul(gain).Add(b.bias)).Out(0)}
}

// readsData reports whether any of the statistics is computed rather than stored.
func readsData(statistics ...*ir.Value) bool {
	return slices.ContainsFunc(statistics, func(v *ir.Value) bool { return beforeCasts(v).Producer != nil })
}

// widensPointwise reports whether v is the result of a pointwise convolution to several times
// as many channels, on maps that are large beside its weights.
func widensPointwise(v *ir.Value) bool {
	conv := v.From("Conv")
	if conv == nil || !v.Known() || !conv.In(1).Static() {
		return false
	}
	outputs, inputs, kernel := conv.In(1).Shape[0], conv.In(1).Shape[1], conv.In(1).Shape[2:]
	plain := conv.Int("group", 1) == 1 && allEqual(kernel, 1) && allEqual(conv.Ints("strides"), 1) && allEqual(conv.Ints("pads"), 0)
	return plain && outputs >= 4*inputs && v.Typical(0, 1)*v.Typical(2, v.Rank()) >= 16*inputs
}

// overBatchFolded is overBatch for such a value. Its moments follow from the mean and covariance
// of the convolution's input, so the norm can be folded into the weights, and neither it nor its
// gradient ever passes over the wide maps.
func (b batchNorm) overBatchFolded() normalized {
	conv := b.x.From("Conv")
	x, rank := conv.In(0), b.x.Rank()
	weight := conv.In(1).Flatten(1)
	share := x.Count(append(spatialAxes(x), 0)...).Float().Reciprocal()

	inputMean := channelSum(x, rank).Mul(share)
	centred := x.Sub(perChannel(inputMean, rank))
	maps := centred.ReshapeTo(0, 0, -1)
	covariance := transposedProduct(maps, maps).Sum(0).Mul(share)
	variance := ir.Op("Relu", weight.MatMul(covariance).Mul(weight).Sum(1)) // rounding may take it below zero
	mean := weight.Mul(inputMean).Sum(1)
	if bias := conv.In(2); bias != nil {
		mean = mean.Add(bias)
	}
	gain := b.scale.Div(variance.Plus(b.epsilon).Sqrt())
	y := conv.Apply(centred, conv.In(1).Mul(gain.Unsqueeze(ir.Span(1, rank)...)), b.bias).Out(0)
	return normalized{y.Like(b.x), mean.Like(b.scale), variance.Like(b.scale)}
}
