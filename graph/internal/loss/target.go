package loss

import (
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/tensor"
)

const (
	// Unbounded stands for a number of classes that only the runtime knows.
	Unbounded = 1 << 53
	// PaddingLabel is the label that PyTorch ignores by default.
	PaddingLabel = -100
)

// Rule says which values a target may hold. NaN passes where it would only make the loss NaN.
type Rule struct {
	Min, Max float64
	// Labels demands whole numbers.
	Labels  bool
	Ignored *int64
}

// Check reports the first element of target that breaks the rule.
func (r Rule) Check(target *tensor.Tensor) error {
	if math.IsInf(r.Max, 1) {
		return nil
	}
	for i := range target.Len() {
		v := target.At(i)
		if !(v < r.Min || v > r.Max || r.Labels && v != math.Floor(v)) || r.Ignored != nil && v == float64(*r.Ignored) {
			continue
		}
		row := 0
		if shape := target.Shape(); len(shape) > 0 {
			row = i / (target.Len() / shape[0])
		}
		return fmt.Errorf("row %d of the batch has %s", row, r.explain(v))
	}
	return nil
}

func (r Rule) explain(v float64) string {
	switch {
	case !r.Labels:
		return fmt.Sprintf("the target %v, and this loss takes probabilities from 0 to 1", v)
	case v == PaddingLabel:
		return fmt.Sprintf("the label %v, which is out of range; if it marks padding, make it the loss's ignored label", v)
	case r.Max == Unbounded:
		return fmt.Sprintf("the label %v, which is out of range or not a whole number", v)
	default:
		return fmt.Sprintf("the label %v, which is out of range: the model has %.0f classes, "+
			"so labels are whole numbers from 0 to %.0f", v, r.Max+1, r.Max)
	}
}

// accepted reports whether a target holds one element for each of a value that had the shape seen,
// and returns the shapes that later targets may have. Axes of size 1 may come and go, and a table
// may hold each example in one flat row.
func accepted(target, shape, seen []int) ([]int, bool) {
	isOne := func(dim int) bool { return dim == 1 }
	general := append([]int{}, target...)
	switch {
	case slices.Equal(target, seen):
		return append([]int{}, shape...), true
	case slices.Equal(slices.DeleteFunc(slices.Clone(target), isOne), slices.DeleteFunc(slices.Clone(seen), isOne)):
		axis := 0
		for i, dim := range target {
			for axis < len(seen) && seen[axis] == 1 && dim != 1 {
				axis++
			}
			if axis < len(seen) && seen[axis] == dim {
				general[i] = shape[axis]
				axis++
			}
		}
		return general, true
	case len(target) > 1 && len(seen) > 1 && min(len(target), len(seen)) == 2 && target[0] == seen[0] && tensor.Elements(target) == tensor.Elements(seen):
		general[0] = shape[0]
		return general, true
	case len(target) == 2 && len(seen) == 1 && tensor.Elements(target) == seen[0]: // the model has flattened its tokens
		if shape[0] == tensor.Dynamic {
			general = []int{tensor.Dynamic, tensor.Dynamic}
		}
		return general, true
	default:
		return nil, false
	}
}

// form is how a target relates to logits.
type form struct {
	axis int
	// soft is true for a probability for each class, and false for labels.
	soft  bool
	shape []int
}

// findForm prefers a target that fits exactly to one that fits once reshaped.
func findForm(s Settings, scores Scores, example *tensor.Tensor) (form, error) {
	axes, err := classAxes(s, scores)
	if err != nil {
		return form{}, err
	}
	target := example.Shape()
	without := func(dims []int, axis int) []int { return slices.Delete(slices.Clone(dims), axis, axis+1) }
	if slices.Equal(target, scores.Seen) && (scores.Rank() > 1 || scores.Static()) {
		best := max(0, slices.IndexFunc(axes, func(axis int) bool { return sumsToOne(example, axis) }))
		return form{axis: axes[best], soft: true, shape: slices.Clone(scores.Shape)}, nil
	}
	for _, exact := range []bool{true, false} {
		for _, axis := range axes {
			seen := without(scores.Seen, axis)
			if shape, ok := accepted(target, without(scores.Shape, axis), seen); ok && (!exact || slices.Equal(target, seen)) {
				return form{axis: axis, shape: shape}, nil
			}
		}
	}
	if shape, ok := accepted(target, scores.Shape, scores.Seen); ok && scores.Rank() > 1 {
		return form{axis: axes[0], soft: true, shape: shape}, nil
	}
	if scores.Rank() == 1 {
		return form{}, fmt.Errorf("%v has no axis of classes; one logit for each example needs %s", scores, BCE)
	}
	return form{}, fmt.Errorf("the target is %v, and %v needs labels of the shape %v, or one-hot or soft targets of its own shape",
		example, scores, without(scores.Seen, axes[0]))
}

// ClassAxis returns the class axis when there is no target to settle it.
func ClassAxis(s Settings, scores Scores) (int, error) {
	axes, err := classAxes(s, scores)
	if err != nil {
		return 0, err
	}
	return axes[0], nil
}

// classAxes lists the axes that may hold the classes, the likeliest first: the last for a
// sequence, and the channels for a picture.
func classAxes(s Settings, scores Scores) ([]int, error) {
	rank := scores.Rank()
	switch {
	case rank == 0:
		return nil, fmt.Errorf("%v has no axis of classes", scores)
	case s.ClassAxis != nil:
		axis := scores.Axis(*s.ClassAxis)
		if axis < 0 || axis >= rank {
			return nil, fmt.Errorf("the class axis is %d, and %v has no such axis", *s.ClassAxis, scores)
		}
		if scores.NormalizedAxis >= 0 && axis != scores.NormalizedAxis {
			return nil, fmt.Errorf("the class axis is %d, and %v ends in a softmax along axis %d", *s.ClassAxis, scores, scores.NormalizedAxis)
		}
		return []int{axis}, nil
	case scores.NormalizedAxis >= 0:
		return []int{scores.NormalizedAxis}, nil
	case rank <= 2:
		return []int{rank - 1}, nil
	}
	axes := []int{1, rank - 1}
	if rank == 3 {
		slices.Reverse(axes)
	}
	doubt := func(axis int) int {
		if scores.Seen[axis] == 1 {
			return 2
		}
		if scores.Shape[axis] == tensor.Dynamic {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(axes, func(a, b int) int { return doubt(a) - doubt(b) })
	return axes, nil
}

func sumsToOne(t *tensor.Tensor, axis int) bool {
	classes, stride := t.Shape()[axis], tensor.Elements(t.Shape()[axis+1:])
	for position := range t.Len() / max(classes, 1) {
		sum := 0.0
		for class := range classes {
			sum += t.At((position/stride*classes+class)*stride + position%stride)
		}
		if math.Abs(sum-1) > 1e-2 {
			return false
		}
	}
	return true
}
