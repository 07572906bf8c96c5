package loss

import (
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// terms is a loss for each score. The slope is its derivative, over gain.
type terms struct {
	losses, slopes *ir.Value
	gain           float64
	// logTerms sums to minus the floor. It may be nil.
	logTerms *ir.Value
}

// elementwise builds the losses that pair each score with one element of the target.
func elementwise(s Settings, scores Scores, name string, example *tensor.Tensor) (*Objective, error) {
	shape, ok := accepted(example.Shape(), scores.Shape, scores.Seen)
	if !ok {
		return nil, misfit(s, scores, example)
	}
	o := &Objective{Target: ir.Input(name, example.DType(), shape), Rule: Rule{Min: math.Inf(-1), Max: math.Inf(1)}}
	// Reshaping fails where broadcasting would silently pair every score with every target.
	target := o.Target.Float()
	if !scores.Static() || !slices.Equal(shape, scores.Shape) {
		target = target.Reshape(scores.Dims())
	}
	var kept *ir.Value
	if s.IgnoreLabel != nil {
		ignored := target.Equal(ir.Float(float64(*s.IgnoreLabel)))
		kept, target = ignored.Not().Float(), ignored.Where(ir.Float(0), target)
	}

	t, err := s.terms(scores, target, example.DType())
	if err != nil {
		return nil, err
	}
	if s.Kind == BCE {
		o.Rule = Rule{Min: 0, Max: 1, Ignored: s.IgnoreLabel}
	}
	mean := average{terms: count(scores.Value, -1)}
	if kept != nil {
		mean, t.losses, t.slopes = weighted(kept), t.losses.Mul(kept), t.slopes.Mul(kept)
		if t.logTerms != nil {
			t.logTerms = t.logTerms.Mul(kept)
		}
	}
	o.Loss, o.Gradient = mean.report(t.losses.Like(scores.Value), 1, t.logTerms), mean.of(t.slopes, t.gain)
	if scores.Rank() <= 1 && !scores.Static() || scores.Rank() == 0 {
		o.Gradient = o.Gradient.Reshape(scores.Dims()) // dividing by [1] may have given it an axis
	}
	return o, nil
}

func (s Settings) terms(scores Scores, target *ir.Value, targetType tensor.DType) (terms, error) {
	residual := scores.Sub(target)
	switch s.Kind {
	case MSE:
		return terms{losses: residual.Square(), slopes: residual, gain: 2}, nil
	case L1:
		return terms{losses: residual.Abs(), slopes: ir.Op("Sign", residual), gain: 1}, nil
	case Huber:
		clipped := ir.Op("Clip", residual, ir.Float(-s.Delta), ir.Float(s.Delta))
		return terms{losses: clipped.Mul(residual.Sub(clipped.Scale(0.5))), slopes: clipped, gain: 1}, nil
	default:
		return s.binaryTerms(scores, target, targetType)
	}
}

func (s Settings) binaryTerms(scores Scores, target *ir.Value, targetType tensor.DType) (terms, error) {
	z := scores.Value
	target = target.Scale(1 - s.LabelSmoothing).Plus(s.LabelSmoothing / 2)
	positive, negative := target, ir.Float(1).Sub(target)
	t := terms{losses: ir.Op("Softplus", z).Sub(target.Mul(z)), slopes: z.Sigmoid().Sub(target), gain: 1}
	t.logTerms = timesLog(positive, positive).Add(timesLog(negative, negative))

	if weights := s.ClassWeights; len(weights) > 0 {
		if len(weights) > 1 && (z.Rank() < 2 || len(weights) != z.Seen[z.Rank()-1]) {
			return terms{}, fmt.Errorf("under %s, class weights scale the positive terms: "+
				"give one, or one for each element of the last axis of %v; got %d",
				BCE, scores, len(weights))
		}
		positive = target.Mul(ir.Const(tensor.Vector(slices.Clone(weights)...)))
		total := positive.Add(negative)
		t.losses = positive.Mul(ir.Op("Softplus", z.Neg())).Add(negative.Mul(ir.Op("Softplus", z)))
		t.slopes = total.Mul(z.Sigmoid()).Sub(positive)
		t.logTerms = timesLog(positive, shareOf(positive, total)).Add(timesLog(negative, shareOf(negative, total)))
	}
	if t.logTerms.Like(z); !targetType.IsFloat() && s.LabelSmoothing == 0 {
		t.logTerms = nil // labels of 0 and 1 have no entropy
	}
	return t, nil
}

func misfit(s Settings, scores Scores, example *tensor.Tensor) error {
	err := fmt.Errorf("the target is %v, and %s needs one value for each element of %v", example, s.Kind, scores)
	if scores.Rank() > 1 && example.Len()*scores.Seen[scores.Rank()-1] == ir.Elements(scores.Seen) {
		return fmt.Errorf("%w; class labels need %s", err, CrossEntropy)
	}
	return err
}
