package train

import (
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Result describes one batch, at the weights from before any update.
type Result struct {
	// Loss is the mean over Terms terms: examples, tokens or output elements.
	Loss     float64
	Terms    float64
	Examples int
	// RowLosses holds each row's own mean loss, without its weight. Evaluate sets it, unless the
	// model computes its own loss.
	RowLosses []float32
	// Outputs holds the model's outputs by name.
	Outputs map[string]*tensor.Tensor
	// Scores is what the loss was applied to: the logits, or the regression's predictions. It is
	// nil if the model computes its own loss.
	Scores *tensor.Tensor
	// Best holds the likeliest class at each position whose label counts, if [Config.NoLogits] has left
	// Scores and that output out. Otherwise it is nil.
	Best *tensor.Tensor
	// ClassAxis is the axis of Scores that runs over the classes, under cross-entropy.
	ClassAxis int
	// GradientNorm is the gradient's Euclidean norm before clipping. Step and Apply set it.
	GradientNorm float64
	// Spread is [Trainer.Spread] for a step on one squared error, without replay or a row weight. It is 0 otherwise.
	Spread float64
	// Warmup marks a batch that only served to find the scale of the targets ([Standardize.Warmup]).
	// The weights did not learn from it, and its loss and predictions are not worth scoring.
	Warmup bool
}

// Against pairs the result with its batch's target, for [metric.Scorer.Add].
func (r Result) Against(target *tensor.Tensor) metric.Batch {
	return metric.Batch{Loss: r.Loss, Terms: r.Terms, Examples: r.Examples, Scores: r.Scores, Best: r.Best, ClassAxis: r.ClassAxis, Target: target}
}

// outcome is a Result, and what only the trainer needs to know about the same run.
type outcome struct {
	Result
	// floor is the least mean loss that the targets allow.
	floor float64
}

// read collects a finished run's outputs, filling named as the Outputs.
func (p *plan) read(output func(name string) *tensor.Tensor, named map[string]*tensor.Tensor) (outcome, error) {
	o := outcome{Result: Result{Outputs: named, ClassAxis: p.ClassAxis}}
	for _, described := range p.Outputs {
		value := output(described.Value)
		if described.Scalar {
			var err error
			if value, err = value.Reshape(); err != nil {
				return outcome{}, err
			}
		}
		named[described.Name] = value
	}
	if p.Scores != "" {
		o.Scores = output(p.Scores)
	}
	if p.Best != "" {
		o.Best = output(p.Best)
	}
	if p.Loss != "" {
		loss := output(p.Loss)
		o.Terms = loss.At(1)
		if o.Terms != 0 { // the mean of no terms would be NaN
			o.Loss, o.floor = loss.At(0), loss.At(2)
		}
	}
	return o, nil
}

// clone gives r tensors of its own.
func (r Result) clone() Result {
	outputs := make(map[string]*tensor.Tensor, len(r.Outputs))
	var scores *tensor.Tensor
	for name, value := range r.Outputs {
		outputs[name] = value.Clone()
		if value == r.Scores {
			scores = outputs[name]
		}
	}
	if scores == nil && r.Scores != nil {
		scores = r.Scores.Clone()
	}
	if r.Best != nil {
		r.Best = r.Best.Clone()
	}
	r.Outputs, r.Scores = outputs, scores
	return r
}

// firstRows cuts the tensors that have a row for each example down to count examples.
func (r Result) firstRows(count int) Result {
	cut := func(value *tensor.Tensor) *tensor.Tensor {
		if rowsOf(value) != r.Examples {
			return value
		}
		if head, err := value.Slice(0, count); err == nil {
			return head
		}
		return value
	}
	outputs := make(map[string]*tensor.Tensor, len(r.Outputs))
	for name, value := range r.Outputs {
		outputs[name] = cut(value)
	}
	r.Outputs, r.Scores, r.Best = outputs, cut(r.Scores), cut(r.Best)
	r.Examples = count
	return r
}

func rowsOf(value *tensor.Tensor) int {
	if value == nil || len(value.Shape()) == 0 {
		return 0
	}
	return value.Shape()[0]
}

// examples counts a batch by its target, or else by its first input that has rows.
func (p *plan) examples(batch Batch) int {
	if rows := rowsOf(batch[graph.Target]); rows > 0 {
		return rows
	}
	for _, input := range p.Inputs {
		if value := batch[input.Name]; len(value.Shape()) > 0 {
			return rowsOf(value)
		}
	}
	return 1
}
