package layers

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// batchNorm names the inputs of a BatchNormalization node.
type batchNorm struct {
	x, scale, bias, mean, variance *ir.Value
	epsilon                        float64
}

func batchNormOf(c *call) batchNorm {
	return batchNorm{c.X, c.In(1), c.In(2), c.In(3), c.In(4), c.Float("epsilon", 1e-5)}
}

func (b batchNorm) node() *ir.Node {
	return ir.NewNode("BatchNormalization", b.x, b.scale, b.bias, b.mean, b.variance).With("epsilon", b.epsilon)
}

// count returns the number of values in each channel.
func (b batchNorm) count() *ir.Value { return b.x.Count(append(spatialAxes(b.x), 0)...).Float() }

// setBatchNormMode makes the node use either its running statistics or those of the batch. In the
// second case the running ones become state that the trainer owns.
func setBatchNormMode(c *call) []*ir.Value {
	b := batchNormOf(c)
	exportedTraining := c.Int("training_mode", 0) != 0
	mean, variance := beforeCasts(b.mean), beforeCasts(b.variance)
	stored := mean.Producer == nil && variance.Producer == nil
	learns := exportedTraining && c.Mode.BatchNorm != autodiff.BatchNormFrozen ||
		stored && c.Mode.BatchNorm == autodiff.BatchNormTraining

	if learns && stored && (mean == variance || mean == beforeCasts(b.bias) || variance == beforeCasts(b.scale)) {
		return c.Refuse("the exporter merged its running statistics with equal weights, so they cannot be updated: " +
			"freeze the statistics, or export without merging")
	}
	decay := c.Float("momentum", 0.9)
	if !learns || !c.Mode.Training {
		if learns {
			c.Track(mean, nil, decay)
			c.Track(variance, nil, decay)
		}
		if !exportedTraining {
			return nil
		}
		return []*ir.Value{b.node().Out(0), b.mean, b.variance}
	}

	y, batchMean, batchVariance := b.overBatch()
	unbiased := b.count().Div(b.count().Plus(-1).Max(ir.Float(1)))
	c.Track(mean, batchMean, decay)
	c.Track(variance, batchVariance.Mul(unbiased), decay)
	blend := func(old, observed *ir.Value) *ir.Value { return old.Scale(decay).Add(observed.Scale(1 - decay)) }
	return []*ir.Value{y, blend(b.mean, batchMean), blend(b.variance, batchVariance)}
}

// beforeCasts finds the stored tensor of a model that keeps it in another precision.
func beforeCasts(v *ir.Value) *ir.Value {
	for v.From("Cast") != nil {
		v = v.From("Cast").In(0)
	}
	return v.Source()
}

// overBatch normalises by the batch's mean and biased variance, and returns those too.
//
// ONNX Runtime writes them over the node's mean and variance inputs. Those are therefore zeros
// computed from x, in two ways, so that no optimiser can fold them or share them with other nodes.
func (b batchNorm) overBatch() (y, mean, variance *ir.Value) {
	axes := append([]int{0}, spatialAxes(b.x)...)
	sample := ir.Op("Slice", b.x, ir.Ints(repeated(0, len(axes))...), ir.Ints(repeated(1, len(axes))...), ir.Ints(axes...))
	sample = sample.Squeeze(axes...)
	b.mean, b.variance = sample.Sub(sample), sample.Mul(ir.Float(0))
	outputs := b.node().With("training_mode", 1).With("momentum", 0.0).Outs(3)
	return outputs[0].Like(b.x), outputs[1].Like(b.scale), outputs[2].Like(b.scale)
}

func batchNormGradient(c *call) []*ir.Value {
	b, overBatch := batchNormOf(c), c.Int("training_mode", 0) != 0
	if overBatch {
		b.mean, b.variance = c.Out(1), c.Out(2)
	}
	inverse := b.variance.Plus(b.epsilon).Sqrt().Reciprocal()
	gain := b.scale.Mul(inverse)

	dBias := channelSum(c.DY, b.x.Rank())
	dScale := b.centredDot(c.DY, dBias).Mul(inverse)
	dMean := gain.Mul(dBias).Neg()
	dVariance := gain.Mul(inverse).Mul(dScale).Scale(-0.5)
	dx := scaleAndShift(c.DY, gain, ir.ZerosLike(b.scale))
	if !overBatch {
		return []*ir.Value{dx, dScale, dBias, dMean, dVariance}
	}

	// The slope of the mean is 1/n, and that of the variance 2(x-mean)/n.
	slope := dVariance.Add(c.Grad(2)).Scale(2).Div(b.count())
	shift := dMean.Add(c.Grad(1)).Div(b.count()).Sub(slope.Mul(b.mean))
	unused := ir.ZerosLike(b.scale)
	return []*ir.Value{dx.Add(scaleAndShift(b.x, slope, shift)), dScale, dBias, unused, unused}
}

// centredDot returns the sum of dy*(x-mean) in each channel, given the sum of dy.
func (b batchNorm) centredDot(dy, sum *ir.Value) *ir.Value {
	return channelSum(dy.Mul(b.x), b.x.Rank()).Sub(b.mean.Mul(sum))
}

// scaleAndShift returns v*scale + shift for each channel, in one pass over v.
func scaleAndShift(v, scale, shift *ir.Value) *ir.Value {
	channels := scale.Dims()
	return batchNorm{x: v, scale: scale, bias: shift, mean: ir.Full(channels, 0), variance: ir.Full(channels, 1)}.node().Out(0)
}

// foldIntoConv moves a normalisation by fixed statistics into the weights of the trained
// convolution before it, which saves three passes over its output.
func foldIntoConv(c *call) []*ir.Value {
	b, conv := batchNormOf(c), c.X.From("Conv")
	if conv == nil || c.Int("training_mode", 0) != 0 || c.Wants(3) || c.Wants(4) {
		return nil
	}
	weight, rank := conv.In(1), c.X.Rank()
	if !c.Varies(weight) || typical(weight, 0, rank) > typical(c.X, 0, rank) || readsData(b.mean, b.variance) {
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
