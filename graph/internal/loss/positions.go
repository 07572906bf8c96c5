package loss

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Positions is the next-token loss for a caller that works out each position's own, and so need not hold
// all the logits. Its values are [rows, tokens], and its Gradient is the one by Losses.
type Positions struct {
	*Objective
	// Labels is int64, and 0 where Kept is 0 and not 1.
	Labels, Kept *ir.Value
	// Losses is for the caller to make [ir.Value.Become] the losses, with 0 where Kept is.
	Losses *ir.Value
}

// ByPosition returns nil unless the loss is plain next-token, of logits [rows, tokens, classes] and a label for each position.
func ByPosition(s Settings, scores Scores, name string, example *tensor.Tensor) *Positions {
	s = forTokens(s)
	if s.Kind != NextToken || s.LabelSmoothing > 0 || len(s.ClassWeights) > 0 || scores.Rank() != 3 || scores.Shape[2] == tensor.Dynamic {
		return nil
	}
	form, err := findForm(s, scores, example)
	if err != nil || form.soft || form.axis != 2 || !slices.Equal(example.Shape(), scores.Seen[:2]) {
		return nil
	}
	o := &Objective{Target: ir.Input(name, example.DType(), form.shape), ClassAxis: form.axis}
	o.Rule = Rule{Max: float64(scores.Shape[2] - 1), Labels: true, Ignored: s.IgnoreLabel}
	labels := o.Target.Cast(tensor.Int64)
	ignored := labels.Equal(ir.Int(int(*s.IgnoreLabel)))
	p := &Positions{Objective: o, Labels: ignored.Where(ir.Int(0), labels), Kept: ignored.Not().Float(), Losses: &ir.Value{}}
	mean := weighted(p.Kept)
	o.sum = mean.report(p.Losses, 1, nil)
	o.Loss, o.Gradient = o.sum.pack(), mean.of(p.Kept, 1)
	return p
}

// OfRows returns the cross-entropy of each row of logits, and its likeliest class as a float32. Factors may be
// nil. Otherwise slopes is the gradient of the losses' sum, with each times its factor.
func OfRows(logits, labels, factors *ir.Value) (losses, best, slopes *ir.Value) {
	logP, labels := ir.Op("LogSoftmax", logits), labels.Unsqueeze(1)
	losses = ir.Op("GatherElements", logP, labels).With("axis", 1).Squeeze(1).Neg()
	best = ir.Op("ArgMax", logits).With("axis", 1).With("keepdims", 0).Float()
	if factors != nil {
		slopes = ir.Op("ScatterElements", logP.Exp(), labels, ir.Full(labels.Dims(), -1)).With("axis", 1).With("reduction", "add").Mul(factors.Unsqueeze(1))
	}
	return losses, best, slopes
}
