package loss

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// classifier holds what the forms of cross-entropy share.
type classifier struct {
	Settings
	logits *ir.Value
	axis   int
	// logP holds the log-probabilities, and weights the class weights or nil.
	logP, weights *ir.Value
}

func crossEntropy(s Settings, scores Scores, name string, example *tensor.Tensor) (*Objective, error) {
	form, err := findForm(s, scores, example)
	if err != nil {
		return nil, err
	}
	classes := scores.Seen[form.axis]
	switch {
	case classes == 1:
		return nil, fmt.Errorf("%v has one class, so cross-entropy would always be 0; a single logit needs %s", scores, BCE)
	case len(s.ClassWeights) > 0 && len(s.ClassWeights) != classes:
		return nil, fmt.Errorf("there are %d class weights, and %v has %d classes", len(s.ClassWeights), scores, classes)
	}
	c := classifier{Settings: s, logits: scores.Value, axis: form.axis}
	c.logP = ir.Op("LogSoftmax", c.logits).With("axis", c.axis).Like(c.logits)
	if len(s.ClassWeights) > 0 {
		c.weights = ir.Const(tensor.Vector(slices.Clone(s.ClassWeights)...))
	}

	o := &Objective{Target: ir.Input(name, example.DType(), form.shape), ClassAxis: c.axis}
	if form.soft {
		o.Rule = Rule{Min: 0, Max: 1}
		o.sum, o.Gradient = c.dense(c.smoothed(o.Target.Float().Reshape(c.logits.Dims())), average{terms: count(c.logits, c.axis)})
		return o, nil
	}
	o.Rule = Rule{Max: float64(classes - 1), Labels: true, Ignored: s.IgnoreLabel}
	if scores.Shape[c.axis] == tensor.Dynamic && scores.InputsVary {
		o.Rule.Max = Unbounded // the classes may be a sequence's tokens, so the runtime checks the top
	}
	o.sum, o.Gradient = c.fromLabels(o.Target.Cast(tensor.Int64), o.Target.Rank())
	return o, nil
}

// positions returns the logits' shape with 1 for the classes.
func (c classifier) positions() *ir.Value {
	var parts []*ir.Value
	if c.axis > 0 {
		parts = append(parts, c.logits.DimRange(0, c.axis))
	}
	parts = append(parts, ir.Ints(1))
	if c.axis+1 < c.logits.Rank() {
		parts = append(parts, c.logits.DimRange(c.axis+1, c.logits.Rank()))
	}
	return ir.Concat(0, parts...)
}

// alongClasses makes a vector broadcast along the class axis.
func (c classifier) alongClasses(vector *ir.Value) *ir.Value {
	return vector.Unsqueeze(ir.Span(1, c.logits.Rank()-c.axis)...)
}

func (c classifier) fromLabels(labels *ir.Value, rank int) (loss summary, gradient *ir.Value) {
	if c.isShortRow() && rank == 1 {
		return c.fromOneLabel(labels)
	}
	positions := c.positions()
	labels = labels.Reshape(positions)

	mean := average{terms: count(c.logits, c.axis)}
	var kept, shares *ir.Value // each position's part in the mean, before and after class weights
	if c.IgnoreLabel != nil {
		ignored := labels.Equal(ir.Int(int(*c.IgnoreLabel)))
		kept, labels = ignored.Not().Float(), ignored.Where(ir.Int(0), labels)
	}
	if shares = kept; c.weights != nil {
		shares = times(c.weights.Gather(0, labels), kept)
	}
	if shares != nil {
		mean = weighted(shares)
	}
	if c.LabelSmoothing > 0 {
		oneHot := labels.Equal(c.alongClasses(ir.Iota(c.logits.Dim(c.axis)))).Float()
		return c.dense(times(c.smoothed(oneHot), kept), mean)
	}

	picked := ir.Op("GatherElements", c.logP, labels).With("axis", c.axis)
	if dims, ok := positions.ConstInts(); ok {
		picked.Shape = dims
	}
	slopes := ir.Op("ScatterElements", c.logP.Exp(), labels, ir.Full(positions, -1)).With("axis", c.axis).With("reduction", "add")
	if shares != nil {
		picked, slopes = weigh(picked, shares), slopes.Mul(shares)
	}
	return mean.report(picked, -1, nil), mean.of(slopes, 1)
}

func (c classifier) isShortRow() bool {
	plain := c.IgnoreLabel == nil && c.weights == nil && c.LabelSmoothing == 0
	return plain && c.logits.Static() && c.logits.Rank() == 2 && c.axis == 1 && c.logits.Shape[0] == 1 && c.logits.Shape[1] <= shortRow
}

// fromOneLabel looks the one-hot row up in a table.
func (c classifier) fromOneLabel(label *ir.Value) (loss summary, gradient *ir.Value) {
	classes := c.logits.Shape[1]
	identity := make([]float32, classes*classes)
	for class := range classes {
		identity[class*classes+class] = 1
	}
	picked := c.logP.Gather(1, label)
	picked.Shape = []int{1, 1}
	oneHot := ir.Const(tensor.MustNew(identity, classes, classes)).Gather(0, label)
	return average{terms: ir.Floats(1)}.report(picked, -1, nil), c.logP.Exp().Sub(oneHot)
}

// smoothed applies label smoothing and then the class weights.
func (c classifier) smoothed(targets *ir.Value) *ir.Value {
	if c.LabelSmoothing > 0 {
		even := ir.Float(c.LabelSmoothing).Div(c.logits.Dim(c.axis).Float())
		targets = targets.Scale(1 - c.LabelSmoothing).Add(even)
	}
	if c.weights != nil {
		targets = targets.Mul(c.alongClasses(c.weights))
	}
	return targets
}

// dense is the loss -Σ mass·logP, for a mass on each class that need not sum to 1.
func (c classifier) dense(mass *ir.Value, mean average) (loss summary, gradient *ir.Value) {
	total := mass.SumKeep(c.axis)
	return mean.report(weigh(c.logP, mass), -1, timesLog(mass, shareOf(mass, total))), mean.of(c.logP.Exp().Mul(total).Sub(mass), 1)
}

// weigh returns logP times weights, and 0 where a class that is masked to -Inf has no weight.
func weigh(logP, weights *ir.Value) *ir.Value {
	return weights.Equal(ir.Float(0)).Where(ir.Float(0), logP.Mul(weights))
}

func times(v, factor *ir.Value) *ir.Value {
	if factor == nil {
		return v
	}
	return v.Mul(factor)
}
