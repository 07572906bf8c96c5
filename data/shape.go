package data

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Width returns how many values one row of spec holds, or 0 if that is open.
func Width(spec tensor.Spec) int {
	if len(spec.Shape) == 0 || slices.Contains(spec.Shape[1:], tensor.Dynamic) {
		return 0
	}
	return tensor.Elements(spec.Shape[1:])
}

// fitShape returns the shape that width values take as one row of spec. Two open dimensions are a square.
func fitShape(spec tensor.Spec, width int) ([]int, bool) {
	if len(spec.Shape) == 0 {
		return []int{width}, spec.Shape == nil && width > 0
	}
	shape := slices.Clone(spec.Shape[1:])
	known := pick.Without(shape, []int{tensor.Dynamic})
	fixed, open := tensor.Elements(known), len(shape)-len(known)
	if fixed <= 0 || open > 2 {
		return nil, false
	}
	side := width / fixed
	if open == 2 {
		side = int(math.Sqrt(float64(side)))
	}
	for axis, dim := range shape {
		if dim == tensor.Dynamic {
			shape[axis] = side
		}
	}
	return shape, width > 0 && tensor.Elements(shape) == width
}

// reshapeRow fits a row to spec where that cannot mix up its axes: one of the two is flat, or they
// differ only in axes of size 1. Several sequences never become one.
func reshapeRow(spec tensor.Spec, row []int) ([]int, bool) {
	if spec.Shape == nil || len(spec.Shape) > 0 && fitsDims(spec.Shape[1:], row) {
		return row, true
	}
	shape, ok := fitShape(spec, tensor.Elements(row))
	from, to := pick.Without(row, []int{1}), pick.Without(shape, []int{1})
	sequence := Width(spec) == 0 || spec.DType == tensor.Int64 || spec.DType == tensor.Int32
	return shape, ok && (len(from) <= 1 || len(to) <= 1 && !sequence || slices.Equal(from, to))
}

func fitsDims(want, got []int) bool {
	return slices.EqualFunc(want, got, func(want, got int) bool { return want == got || want == tensor.Dynamic })
}

// ClassAxis returns the output's axis of classes, or 0 if its shape does not tell.
func (t Task) ClassAxis() int {
	shape := t.Output.Shape
	if t.Loss.ClassAxis != nil {
		if axis := *t.Loss.ClassAxis; -len(shape) < axis && axis < len(shape) {
			return (axis + len(shape)) % len(shape)
		}
		return 0
	}
	found := 0
	for axis := 1; axis < len(shape); axis++ {
		if shape[axis] != 1 && found > 0 {
			return 0
		} else if shape[axis] != 1 {
			found = axis
		}
	}
	return found
}

// SqueezesRow reports whether the output is a scalar because the model takes a single row, as it is
// after squeeze() in a model that was traced with a batch of 1.
func (t Task) SqueezesRow() bool {
	oneRow := func(input tensor.Spec) bool { return len(input.Shape) > 0 && input.Shape[0] == 1 }
	return t.Output.Shape != nil && len(t.Output.Shape) == 0 && len(t.Inputs) > 0 && oneRow(t.Inputs[0])
}

// targetField returns the field for a target that has the given number of values in each row.
func (c *contract) targetField(width int) (field *store.Field, ok bool) {
	t := c.task
	field = &store.Field{Name: Target, DType: tensor.Float32}
	if t.Kind == graph.TargetValues && t.Output.DType == tensor.Float64 && !c.schema.firstRelease() {
		field.DType = tensor.Float64
	}
	if t.Kind == graph.TargetClasses {
		labels := tensor.Spec{}
		if axis := t.ClassAxis(); axis > 0 {
			labels.Shape = slices.Delete(slices.Clone(t.Output.Shape), axis, axis+1)
		}
		if shape, ok := fitShape(labels, width); ok {
			if field.DType = tensor.Int64; width > 1 {
				field.Shape = shape
			}
			return field, true
		}
	} else if t.SqueezesRow() {
		return field, width == 1
	}
	field.Shape, ok = fitShape(t.Output, width) // of classes, these are one-hot or soft labels
	return field, ok
}

// mirror returns a field for a target that is a copy of an input.
func (t Task) mirror(input *store.Field) *store.Field {
	target := *input
	if shape, ok := reshapeRow(t.Output, input.Shape); ok {
		target.Shape = shape
	}
	target.Name, target.Lengths = Target, nil
	return &target
}

// batchAxis returns the axis of an input that counts examples: the one that is called the batch, or
// is named like the first input's axis 0, or, where that has no name, the only one that is open.
func (t Task) batchAxis(spec tensor.Spec) int {
	if axis := slices.IndexFunc(spec.DimNames, func(name string) bool { return strings.Contains(strings.ToLower(name), "batch") }); axis >= 0 {
		return axis
	}
	first := t.Inputs[0]
	if len(first.Shape) == 0 || first.Shape[0] != tensor.Dynamic {
		return 0 // the model fixes its batch
	}
	if len(first.DimNames) > 0 && first.DimNames[0] != "" {
		return max(slices.Index(spec.DimNames, first.DimNames[0]), 0)
	}
	if open := slices.Index(spec.Shape, tensor.Dynamic); open > 0 && !slices.Contains(spec.Shape[open+1:], tensor.Dynamic) {
		return open
	}
	return 0
}

func (t Task) inputWidth() (width int) {
	for _, spec := range t.Inputs {
		width += Width(spec)
	}
	return width
}

// join lists things in a message, and leaves out the end of a long list.
func join[T any](items []T, separator string) string {
	const shown = 12
	var texts []string
	for _, item := range items[:min(len(items), shown)] {
		texts = append(texts, fmt.Sprint(item))
	}
	if len(items) > shown {
		texts = append(texts, fmt.Sprintf("and %d more", len(items)-shown))
	}
	return strings.Join(texts, separator)
}
