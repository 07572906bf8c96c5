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
	// rule limits the target's values. With nil it may hold any.
	rule *Rule
}

// termsFunc gives a loss's terms, for a float target in the shape of the scores.
type termsFunc func(s Settings, scores Scores, target *ir.Value, targetType tensor.DType) (terms, error)

// elementwise builds a loss that pairs each score with one element of the target.
func (makeTerms termsFunc) elementwise(s Settings, scores Scores, name string, example *tensor.Tensor) (*Objective, error) {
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

	t, err := makeTerms(s, scores, target, example.DType())
	if err != nil {
		return nil, err
	}
	if t.rule != nil {
		o.Rule = *t.rule
	}
	mean := average{terms: count(scores.Value, -1)}
	if kept != nil {
		mean, t.losses, t.slopes = weighted(kept), t.losses.Mul(kept), t.slopes.Mul(kept)
		if t.logTerms != nil {
			t.logTerms = t.logTerms.Mul(kept)
		}
	}
	o.sum, o.Gradient = mean.report(t.losses.Like(scores.Value), 1, t.logTerms), mean.of(t.slopes, t.gain)
	if scores.Rank() <= 1 && !scores.Static() || scores.Rank() == 0 {
		o.Gradient = o.Gradient.Reshape(scores.Dims()) // dividing by [1] may have given it an axis
	}
	return o, nil
}

func misfit(s Settings, scores Scores, example *tensor.Tensor) error {
	err := fmt.Errorf("the target is %v, and %s needs one value for each element of %v", example, s.Kind, scores)
	if scores.Rank() > 1 && example.Len()*scores.Seen[scores.Rank()-1] == tensor.Elements(scores.Seen) {
		return fmt.Errorf("%w; class labels need %s", err, CrossEntropy)
	}
	return err
}
