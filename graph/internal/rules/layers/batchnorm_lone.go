package layers

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// A batch of one value for each channel has no statistics of its own: normalising by them would
// erase the input, and its variance of zero would wear the stored one away. PyTorch refuses such a
// batch. Here it is normalised by the running statistics, which it then moves a little.

// loneShare is the weight of one value in the running statistics, beside that of a whole batch.
const loneShare = 1.0 / 32

// isLone reports whether every run has one value for each channel.
func (b batchNorm) isLone() bool {
	count, fixed := b.count().ConstFloat()
	return fixed && count == 1
}

// mayBeLone reports whether only the run can tell, as a row holds one value for each channel.
func (b batchNorm) mayBeLone(c *call) bool {
	return c.Mode.MayRunOneRow && !slices.ContainsFunc(b.x.Seen[min(2, b.x.Rank()):], func(size int) bool { return size > 1 })
}

// overLoneValue normalises by the running statistics, and observes the first row.
func (b batchNorm) overLoneValue() normalized {
	value := b.x.Slice(0, 0, 1).ReshapeTo(-1)
	deviation := value.Sub(b.mean)
	return normalized{
		y:        b.node().Out(0).Like(b.x),
		mean:     b.mean.Add(deviation.Scale(loneShare)).Like(b.scale),
		variance: b.variance.Scale(1 - loneShare).Add(deviation.Square().Scale(loneShare)).Like(b.scale),
	}
}

// unlessLone returns batch, or overLoneValue in a run whose rows are all copies of one.
func (b batchNorm) unlessLone(batch normalized) normalized {
	isLone := b.x.Equal(b.x.Slice(0, 0, 1)).Not().Float().SumAll().Equal(ir.Float(0))
	lone := b.overLoneValue()
	return normalized{
		y:        isLone.Where(lone.y, batch.y).Like(b.x),
		mean:     isLone.Where(lone.mean, batch.mean).Like(b.scale),
		variance: isLone.Where(lone.variance, batch.variance).Like(b.scale),
	}
}
