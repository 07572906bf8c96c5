package metric

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Target says how a model's targets are read.
type Target struct {
	Kind graph.TargetKind
	// IgnoreLabel is a class or a binary label that counts for nothing, such as that of padding.
	IgnoreLabel *int64
	// AccuracyOnly keeps no counts by class, where the classes are a vocabulary or the rows of a batch.
	AccuracyOnly bool
}

// TargetOf returns the target of a loss.
func TargetOf(loss graph.Loss) Target {
	target := Target{Kind: loss.Kind.Target(), IgnoreLabel: loss.IgnoreLabel}
	target.AccuracyOnly = loss.Kind == graph.LossNextToken || loss.Kind == graph.LossContrastive
	if loss.Kind == graph.LossNextToken && loss.IgnoreLabel == nil {
		target.IgnoreLabel = new(int64(-100))
	}
	return target
}

func (t Target) ignores(label float64) bool {
	return t.IgnoreLabel != nil && label == float64(*t.IgnoreLabel)
}

// Batch is what a model made of some examples. In package train, Result.Against returns one.
type Batch struct {
	// Loss is the mean over Terms terms: examples, tokens or output elements.
	Loss, Terms float64
	Examples    int
	// Scores holds the logits, or a regression's predictions. If it is nil or does not fit the
	// target, only the loss counts.
	Scores *tensor.Tensor
	// Best may stand for Scores, with the likeliest class for each label. It gives only the accuracy.
	Best *tensor.Tensor
	// ClassAxis is the axis of Scores that runs over the classes, counted from 0.
	ClassAxis int
	// Target holds class numbers, or a value for each score. Of one-hot or soft labels, the likeliest counts.
	Target *tensor.Tensor
}

// labels reads a target of classes.
type labels struct {
	Layout
	batch  Batch
	target Target
	// soft is nil unless the labels are one-hot or soft.
	soft []float32
}

// labelsOf returns labels at no positions if the scores do not fit the target.
func labelsOf(batch Batch, target Target) labels {
	if batch.Scores == nil || batch.Target == nil || batch.Scores.Len() == 0 ||
		batch.ClassAxis < 0 || batch.ClassAxis >= len(batch.Scores.Shape()) {
		return labels{}
	}
	l := labels{Layout: LayoutOf(batch.Scores.Shape(), batch.ClassAxis), batch: batch, target: target}
	switch batch.Target.Len() {
	case l.Positions:
	case batch.Scores.Len():
		l.soft = batch.Target.Float32s()
	default:
		return labels{}
	}
	return l
}

// at returns the class at a position, and whether it counts.
func (l *labels) at(position int) (int, bool) {
	if l.soft != nil {
		return l.Best(l.soft, position), true
	}
	label := l.batch.Target.At(position)
	return int(label), 0 <= label && label < float64(l.Classes) && !l.target.ignores(label)
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func isFinite(value float64) bool { return math.Abs(value) <= math.MaxFloat64 }

// extended returns list with at least size elements. The new ones are zero.
func extended[T any](list []T, size int) []T {
	if size <= len(list) {
		return list
	}
	return append(list, make([]T, size-len(list))...)
}
