package loss

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// byRow returns v as a matrix with a row for each of the target's.
func (o *Objective) byRow(v *ir.Value) *ir.Value {
	return ir.Op("Reshape", v, ir.Concat(0, o.Target.Dim(0), ir.Ints(-1)))
}

// RowLosses returns the mean loss of each of the target's rows, or 0 where every term is ignored.
// The target must have an axis.
func (o *Objective) RowLosses() *ir.Value {
	sums := o.byRow(o.sum.losses).Sum(1).Scale(o.sum.factor)
	if shares := o.sum.mean.shares; shares != nil {
		return shareOf(sums, o.byRow(shares).Sum(1))
	}
	return sums.Mul(o.Target.Dim(0).Float()).Div(o.sum.mean.terms)
}

// Weigh multiplies each row's terms by a weight, and returns the input that takes those. The
// number of terms stays, so a weight counts also in a batch of one row.
func (o *Objective) Weigh(name string, scores Scores) *ir.Value {
	weights := ir.Input(name, tensor.Float32, []int{o.Target.Shape[0]})
	weighed := func(v *ir.Value) *ir.Value { return o.byRow(v).Mul(weights.Unsqueeze(1)) }
	sum := o.sum
	if sum.losses = weighed(sum.losses); sum.logTerms != nil {
		sum.logTerms = weighed(sum.logTerms)
	}
	o.Loss, o.Gradient = sum.pack(), weighed(o.Gradient).Reshape(scores.Dims())
	return weights
}
