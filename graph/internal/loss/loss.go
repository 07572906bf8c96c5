// Package loss adds a loss to a graph. Each loss comes with its gradient in closed form, which is
// both leaner and more stable than what differentiating its formula would give.
package loss

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Settings is a loss and its options.
type Settings struct {
	Kind           string
	ClassAxis      *int
	ClassWeights   []float32
	LabelSmoothing float64
	IgnoreLabel    *int64
	Delta          float64
}

// TakesLogits reports whether the loss applies its own activation.
func (s Settings) TakesLogits() bool {
	target := Find(s.Kind).Target
	return target == Classes || target == Binary
}

// Validate checks the options that need no model.
func (s Settings) Validate() error {
	kind := Find(s.Kind)
	badWeight := func(w float32) bool { return !(w >= 0) || math.IsInf(float64(w), 0) }
	switch {
	case kind.Name == "":
		return fmt.Errorf("the loss is %q, which is none of %q", s.Kind, Names())
	case !(s.LabelSmoothing >= 0 && s.LabelSmoothing <= 1):
		return fmt.Errorf("label smoothing must be from 0 to 1, got %v", s.LabelSmoothing)
	case slices.ContainsFunc(s.ClassWeights, badWeight):
		return fmt.Errorf("class weights must be finite and not negative, got %v", s.ClassWeights)
	case !s.TakesLogits() && (s.LabelSmoothing != 0 || len(s.ClassWeights) > 0):
		return fmt.Errorf("class weights and label smoothing apply to %s and %s, not to %s", CrossEntropy, BCE, s.Kind)
	case s.Kind == Output && s.IgnoreLabel != nil:
		return errors.New("a loss that the model computes itself cannot ignore a label")
	case kind.check != nil:
		return kind.check(s)
	}
	return nil
}

// Scores is what a loss applies to. It must have been probed.
type Scores struct {
	*ir.Value
	// Name is the model's name for the output.
	Name string
	// NormalizedAxis is the axis of the model's own final Softmax, or -1.
	NormalizedAxis int
	// InputsVary is true if an input has a dynamic dimension besides its batch.
	InputsVary bool
}

func (s Scores) String() string { return fmt.Sprintf("the output %q of shape %v", s.Name, s.Seen) }

// Objective is a loss within a graph.
type Objective struct {
	// Target is the input that takes the target.
	Target *ir.Value
	// Loss is float32 [3]: the mean, its number of terms, and its floor.
	Loss *ir.Value
	// Gradient is that of the mean, by the scores.
	Gradient  *ir.Value
	ClassAxis int
	Rule      Rule

	// sum is what [Build] makes Loss from.
	sum summary
}

// Build returns the loss of scores against targets that have the type and shape of example.
func Build(s Settings, scores Scores, name string, example *tensor.Tensor) (*Objective, error) {
	build := Find(s.Kind).build
	if build == nil {
		return nil, fmt.Errorf("the loss %q takes no target", s.Kind)
	}
	o, err := build(s, scores, name, example)
	if err == nil {
		o.Loss = o.sum.pack()
	}
	return o, err
}

// Computed returns the objective of a model whose output is a loss already. Terms has one element.
func Computed(output, terms *ir.Value) *Objective {
	share := ir.Floats(1).Div(count(output, -1))
	if output.Static() {
		share = ir.Floats(1 / float64(tensor.Elements(output.Shape)))
	}
	return &Objective{
		Loss:     ir.Concat(0, reduceAll("ReduceMean", output), terms, ir.Floats(0)),
		Gradient: share.Scalar().Expand(output.Dims()),
	}
}

// average turns sums over terms into means.
type average struct {
	// terms is float32 [1].
	terms *ir.Value
	// shares is each term's part in that, or nil if all count alike. If all are 0, the mean is too.
	shares *ir.Value
}

// smallest is about the least normal float32. It stands in for 0 in a divisor or a logarithm.
const smallest = 1.2e-38

// of returns v times factor, over the number of terms.
func (a average) of(v *ir.Value, factor float64) *ir.Value {
	if terms, ok := a.terms.ConstFloat(); ok {
		return v.Scale(factor / terms)
	}
	if a.shares != nil {
		return v.Div(a.terms.Max(ir.Float(smallest)).Scale(1 / factor))
	}
	return v.Div(a.terms.Scale(1 / factor))
}

// summary is a loss before its terms are added up: factor times the mean of losses. Its floor is
// minus the mean of logTerms, which may be nil.
type summary struct {
	mean             average
	losses, logTerms *ir.Value
	factor           float64
}

func (a average) report(losses *ir.Value, factor float64, logTerms *ir.Value) summary {
	return summary{a, losses, logTerms, factor}
}

// pack returns the form of [Objective.Loss].
func (s summary) pack() *ir.Value {
	floor := ir.Floats(0)
	if s.logTerms != nil {
		floor = s.mean.overAll(s.logTerms, -1)
	}
	return ir.Concat(0, s.mean.overAll(s.losses, s.factor), s.mean.terms, floor)
}

// overAll is like [average.of] for the sum of v, and gives the shape [1].
func (a average) overAll(v *ir.Value, factor float64) *ir.Value {
	terms, fixed := a.terms.ConstFloat()
	if fixed && v.Static() && v.Rank() == 2 && v.Shape[0] == 1 && v.Shape[1] <= shortRow {
		return v.MatMul(ir.Floats(slices.Repeat([]float64{factor / terms}, v.Shape[1])...))
	}
	return a.of(reduceAll("ReduceSum", v), factor)
}

// shortRow bounds the single rows for which a node costs more than its arithmetic, so that the form
// with the fewest nodes is the fastest.
const shortRow = 64

// weighted is the average over terms that each count for their weight.
func weighted(weights *ir.Value) average {
	return average{terms: reduceAll("ReduceSum", weights), shares: weights}
}

// reduceAll reduces every axis, and gives the shape [1].
func reduceAll(op string, v *ir.Value) *ir.Value {
	switch {
	case v.Static() && tensor.Elements(v.Shape) == 1:
		return v.ReshapeTo(1)
	case v.Shape != nil && v.Rank() == 1:
		return ir.Op(op, v).ReshapeTo(1) // a model's squeeze may leave it no axes at a batch of 1
	default:
		return ir.Op(op, v.ReshapeTo(-1))
	}
}

// Count returns the number of v's elements as float32 [1].
func Count(v *ir.Value) *ir.Value { return count(v, -1) }

// count is like [Count], but does not count along the skipped axis.
func count(v *ir.Value, skipped int) *ir.Value {
	fixed, axes := 1, []int(nil)
	for axis, dim := range v.Shape {
		if axis != skipped && dim == tensor.Dynamic {
			axes = append(axes, axis)
		} else if axis != skipped {
			fixed *= dim
		}
	}
	switch {
	case len(axes) == 0:
		return ir.Floats(float64(fixed))
	case skipped < 0:
		return ir.Op("Size", v).Float().ReshapeTo(1)
	default:
		return v.Count(axes...).Float().Scale(float64(fixed))
	}
}

// timesLog returns v*log(share), and 0 where v is. Its sum is minus an entropy.
func timesLog(v, share *ir.Value) *ir.Value { return v.Mul(share.Max(ir.Float(smallest)).Log()) }

// shareOf returns v/total, and 0 where both are.
func shareOf(v, total *ir.Value) *ir.Value { return v.Div(total.Max(ir.Float(smallest))) }
