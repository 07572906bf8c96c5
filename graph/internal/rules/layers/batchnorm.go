package layers

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/tensor"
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

	if learns && stored && (b.isMerged(c, mean) || b.isMerged(c, variance) || mean == variance) {
		return c.Refuse("the exporter merged its running statistics with equal tensors, so they cannot be updated: " +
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

	if stored && b.isLone() {
		lone := b.overLoneValue()
		c.Track(mean, lone.mean, decay)
		c.Track(variance, lone.variance, decay)
		return b.outputs(lone, decay)
	}
	batch := b.overBatch()
	if widensPointwise(b.x) && !custom.ServesImages(c) {
		batch = b.overBatchFolded()
	}
	correction := b.count().Div(b.count().Plus(-1).Max(ir.Float(1)))
	observed := normalized{batch.y, batch.mean, batch.variance.Mul(correction)}
	if stored && b.mayBeLone(c) {
		batch, observed = b.unlessLone(batch), b.unlessLone(observed)
	}
	c.Track(mean, observed.mean, decay)
	c.Track(variance, observed.variance, decay)
	return b.outputs(batch, decay)
}

// normalized is a layer's result in training, with the mean and the variance that it observed.
type normalized struct{ y, mean, variance *ir.Value }

// outputs returns what the standard has a training node return.
func (b batchNorm) outputs(n normalized, decay float64) []*ir.Value {
	blend := func(old, observed *ir.Value) *ir.Value { return old.Scale(decay).Add(observed.Scale(1 - decay)) }
	return []*ir.Value{n.y, blend(b.mean, n.mean), blend(b.variance, n.variance)}
}

// isMerged reports whether a statistic also serves as a weight of this layer, or as a statistic
// of another. A layer that is applied twice shares its scale too.
func (b batchNorm) isMerged(c *call, statistic *ir.Value) bool {
	if other := c.Tracker(statistic); other != nil && beforeCasts(other.In(1)) != beforeCasts(b.scale) {
		return true
	}
	return statistic == beforeCasts(b.scale) || statistic == beforeCasts(b.bias)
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
// ONNX Runtime writes them over the node's mean and variance inputs. Those are therefore
// placeholders computed from x, so that no optimiser can fold them or share them with other nodes.
func (b batchNorm) overBatch() normalized {
	axes := append([]int{0}, spatialAxes(b.x)...)
	sample := ir.Op("Slice", b.x, ir.Ints(repeated(0, len(axes))...), ir.Ints(repeated(1, len(axes))...), ir.Ints(axes...))
	sample = sample.Squeeze(axes...)
	b.mean, b.variance = above(sample, 0), above(sample, 1)
	outputs := b.node().With("training_mode", 1).With("momentum", 0.0).Outs(3)
	return normalized{outputs[0].Like(b.x), outputs[1].Like(b.scale), outputs[2].Like(b.scale)}
}

func batchNormGradient(c *call) []*ir.Value {
	b, overBatch := batchNormOf(c), c.Int("training_mode", 0) != 0
	if custom.ServesImages(c) && !c.HasGrad(1) && !c.HasGrad(2) && !c.Wants(3) && !c.Wants(4) {
		return custom.BatchNorm(c, overBatch)
	}
	if overBatch {
		b.mean, b.variance = c.Out(1), c.Out(2)
	}
	inverse := b.variance.Plus(b.epsilon).Sqrt().Reciprocal()
	gain, zeros := b.scale.Mul(inverse), ir.ZerosLike(b.scale)
	dBias := channelSum(c.DY, b.x.Rank())
	dScale := b.centredDot(c.DY, dBias).Mul(inverse)
	if !overBatch {
		dMean, dVariance := gain.Mul(dBias).Neg(), gain.Mul(inverse).Mul(dScale).Scale(-0.5)
		return []*ir.Value{scaleAndShift(c.DY, gain, zeros), dScale, dBias, dMean, dVariance}
	}

	// throughMoments is the gradient of x, given those of its mean and of half its variance.
	throughMoments := func(dMean, dHalfVariance *ir.Value) *ir.Value {
		slope := dHalfVariance.Div(b.count())
		return scaleAndShift(b.x, slope, dMean.Div(b.count()).Sub(slope.Mul(b.mean)))
	}
	dx := scaleAndShift(c.DY.Add(throughMoments(dBias.Neg(), dScale.Mul(inverse).Neg())), gain, zeros)
	if c.HasGrad(1) || c.HasGrad(2) {
		dx = dx.Add(throughMoments(c.Grad(1), c.Grad(2).Scale(2)))
	}
	return []*ir.Value{dx, dScale, dBias}
}

// centredDot returns the sum of dy*(x-mean) in each channel, given the sum of dy. On long maps,
// a row times a column for each map saves writing the products.
func (b batchNorm) centredDot(dy, sum *ir.Value) *ir.Value {
	const longMap = 128
	rank := b.x.Rank()
	if b.x.Typical(2, rank) < longMap {
		return channelSum(dy.Mul(b.x.Sub(perChannel(b.mean, rank))), rank)
	}
	rows := func(v *ir.Value) *ir.Value { return ir.Op("Flatten", v).With("axis", 2).Unsqueeze(1) }
	return transposedProduct(rows(dy), rows(b.x)).Reshape(b.x.DimRange(0, 2)).Sum(0).Sub(b.mean.Mul(sum))
}

// scaleAndShift returns v*scale + shift for each channel, in one pass over v.
func scaleAndShift(v, scale, shift *ir.Value) *ir.Value {
	channels := scale.Dims()
	return batchNorm{x: v, scale: scale, bias: shift, mean: ir.Full(channels, 0), variance: ir.Full(channels, 1)}.node().Out(0)
}

// splitScale returns the operands of a scaleAndShift that does not shift, or else nils.
func splitScale(v *ir.Value) (scaled, scale *ir.Value) {
	node := v.From("BatchNormalization")
	if node != nil && node.Float("epsilon", 1) == 0 &&
		filledWith(node.In(2), 0) && filledWith(node.In(3), 0) && filledWith(node.In(4), 1) {
		return node.In(0), node.In(1)
	}
	return nil, nil
}

func filledWith(v *ir.Value, want float64) bool {
	node := v.From("ConstantOfShape")
	if node == nil {
		return false
	}
	fill, ok := node.Attributes["value"].(*tensor.Tensor)
	return ok && fill.At(0) == want
}
