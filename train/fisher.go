package train

import (
	"context"
	"errors"
	"math"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The Fisher matrix of a batch is GᵀG, where G has a row for each score: the gradient that comes
// from sending one row of the root of the loss's curvature back through the model.

func needsFisher(demands optimizer.Demands) bool {
	return demands.FisherFactor || demands.Fisher != optimizer.FisherNone
}

func (d *differentiator) addFisher(ctx context.Context, batch Batch, result Result) error {
	if result.Scores == nil {
		return invalidConfig(errors.New("this optimizer needs Fisher information, but the graph gives no scores"))
	}
	root := newCurvatureRoot(d.plans.request.Loss, result, batch[graph.Target])
	cotangent, weights := make([]float32, result.Scores.Len()), batch[graph.RowWeights]
	batch = withCotangent(d.plans.model, batch, tensor.MustNew(cotangent, result.Scores.Shape()...))

	if d.updater.demands.Fisher == optimizer.FisherSampled {
		// With independent signs, the square of the rows' sum is the sum of their squares on average.
		random := d.random(streamFisher, 0)
		for score := range cotangent {
			root.addRow(cotangent, score, float64(2*random.below(2)-1))
		}
		weighRoot(cotangent, weights)
		if err := d.gradientAside(ctx, graph.PassCotangent, batch); err != nil {
			return err
		}
		d.extra.addSquares(d.weights)
	}
	if d.updater.demands.Fisher != optimizer.FisherExact && !d.updater.demands.FisherFactor {
		return nil
	}
	for score := range cotangent {
		clear(cotangent)
		root.addRow(cotangent, score, 1)
		weighRoot(cotangent, weights)
		if err := d.gradientAside(ctx, graph.PassCotangent, batch); err != nil {
			return err
		}
		if d.updater.demands.Fisher == optimizer.FisherExact {
			d.extra.addSquares(d.weights)
		}
		if d.updater.demands.FisherFactor {
			d.extra.addFactorRow(d.weights)
		}
	}
	return nil
}

func (e *extraGradients) addSquares(weights *arena) {
	if e.fisher == nil {
		e.fisher = make([]float32, len(weights.gradients))
	}
	for i, gradient := range weights.gradients {
		e.fisher[i] += float32(gradient * gradient)
	}
}

func (e *extraGradients) addFactorRow(weights *arena) {
	row := make([]float32, 0, len(weights.gradients))
	for _, w := range weights.list {
		row = append(row, w.in(weights.gradients)...)
	}
	e.factor = append(e.factor, row)
}

// curvatureRoot is a square root of the summed loss's expected curvature in the scores.
type curvatureRoot struct {
	loss   graph.Loss
	scores []float32
	// curvature is nil under cross-entropy, whose terms each span several scores.
	curvature func(score float64) float64
	target    *tensor.Tensor
	// Under cross-entropy, one prediction is classes scores that lie stride apart.
	classes, stride int
}

func newCurvatureRoot(loss graph.Loss, result Result, target *tensor.Tensor) curvatureRoot {
	loss.IgnoreLabel = metric.TargetOf(loss).IgnoreLabel
	root := curvatureRoot{loss: loss, scores: result.Scores.Float32s(), target: target, curvature: loss.Kind.Curvature()}
	if loss.Kind.Target() == graph.TargetClasses {
		shape := result.Scores.Shape()
		root.classes, root.stride = shape[result.ClassAxis], tensor.Elements(shape[result.ClassAxis+1:])
	}
	return root
}

// addRow adds sign times the row that belongs to one score.
func (r curvatureRoot) addRow(cotangent []float32, score int, sign float64) {
	if r.curvature == nil {
		r.addSoftmaxRow(cotangent, score, sign)
		return
	}
	cotangent[score] += float32(sign * math.Sqrt(r.curvature(float64(r.scores[score]))))
}

// addSoftmaxRow adds √p_c (e_c − p), which needs no inverse of the singular diag(p) − ppᵀ.
func (r curvatureRoot) addSoftmaxRow(cotangent []float32, score int, sign float64) {
	block, offset := score/(r.classes*r.stride), score%r.stride
	first := block*r.classes*r.stride + offset
	largest, total := math.Inf(-1), 0.0
	for class := range r.classes {
		largest = max(largest, float64(r.scores[first+class*r.stride]))
	}
	unnormalised := func(index int) float64 { return math.Exp(float64(r.scores[index]) - largest) }
	for class := range r.classes {
		total += unnormalised(first + class*r.stride)
	}
	scale := sign * math.Sqrt(r.labelWeight(block*r.stride+offset)*unnormalised(score)/total)
	cotangent[score] += float32(scale)
	for class := range r.classes {
		index := first + class*r.stride
		cotangent[index] -= float32(scale * unnormalised(index) / total)
	}
}

// labelWeight is the share that one prediction has in the summed loss.
func (r curvatureRoot) labelWeight(prediction int) float64 {
	if r.target.Len()*r.classes != len(r.scores) {
		return 1 // one-hot or soft targets
	}
	label := int64(r.target.At(prediction))
	switch {
	case r.loss.IgnoreLabel != nil && label == *r.loss.IgnoreLabel:
		return 0
	case r.loss.ClassWeights != nil:
		return float64(r.loss.ClassWeights[label])
	}
	return 1
}
