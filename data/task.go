package data

import (
	"math"
	"slices"
	"strings"

	cells "github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// classAxis returns the output's axis of classes, or 0 if its shape does not tell.
func (t Task) classAxis() int {
	shape := t.Output.Shape
	if t.ClassAxis != nil {
		if axis := *t.ClassAxis; -len(shape) < axis && axis < len(shape) {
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

// Classes returns how many classes the model tells apart, or 0 if that is unknown.
func (t Task) Classes() int {
	if t.Kind == Binary {
		return 2
	}
	if axis := t.classAxis(); t.Kind == Classes && axis > 0 {
		return max(t.Output.Shape[axis], 0)
	}
	return 0
}

// SqueezesRow reports whether the output is a scalar because the model takes a single row, as it is
// after squeeze() in a model that was traced with a batch of 1.
func (t Task) SqueezesRow() bool {
	oneRow := func(input tensor.Spec) bool { return len(input.Shape) > 0 && input.Shape[0] == 1 }
	return t.Output.Shape != nil && len(t.Output.Shape) == 0 && len(t.Inputs) > 0 && oneRow(t.Inputs[0])
}

// targetForm returns the form of a target that has the given number of values in each row.
func (t Task) targetForm(width int) (form, bool) {
	if t.Kind != Classes && t.SqueezesRow() {
		return form{name: Target, dtype: tensor.Float32}, width == 1
	}
	if t.Kind != Classes {
		shape, ok := fitShape(t.Output, width)
		return form{name: Target, dtype: tensor.Float32, shape: shape}, ok
	}
	labels, axis := t.Output, t.classAxis()
	if axis == 0 {
		labels.Shape = nil
	} else {
		labels.Shape = slices.Delete(slices.Clone(labels.Shape), axis, axis+1)
	}
	shape, ok := fitShape(labels, width)
	if !ok { // one-hot or soft labels
		shape, ok = fitShape(t.Output, width)
		return form{name: Target, dtype: tensor.Float32, shape: shape}, ok
	}
	if width == 1 {
		shape = nil
	}
	return form{name: Target, dtype: tensor.Int64, shape: shape}, true
}

// mirror returns the form of a target that is a copy of an input.
func (t Task) mirror(input form) form {
	if shape, ok := reshapeRow(t.Output, input.shape); ok {
		input.shape = shape
	}
	input.name = Target
	return input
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

// input finds a model input by its name, in any letter case.
func (t Task) input(name string) (tensor.Spec, bool) {
	i := slices.IndexFunc(t.Inputs, func(s tensor.Spec) bool { return s.Name == name })
	if i < 0 {
		i = slices.IndexFunc(t.Inputs, func(s tensor.Spec) bool { return strings.EqualFold(s.Name, name) })
	}
	if i < 0 {
		return tensor.Spec{}, false
	}
	return t.Inputs[i], true
}

// labelInput returns the input that takes the labels of a model that computes its own loss.
func (t Task) labelInput() (tensor.Spec, bool) {
	if t.Kind != None || len(t.Inputs) < 2 {
		return tensor.Spec{}, false
	}
	i := slices.IndexFunc(t.Inputs, func(s tensor.Spec) bool { return IsTargetName(s.Name) })
	if i < 0 {
		i = len(t.Inputs) - 1
	}
	return t.Inputs[i], true
}

var targetNames = []string{Target, "targets", "label", "labels", "class", "y"}

// IsTargetName reports whether people commonly give this name to a target.
func IsTargetName(name string) bool {
	return slices.Contains(targetNames, cells.Fold(name))
}

func (t Task) checkInputs(mapping map[string][]string) error {
	if len(t.Inputs) == 0 {
		return fault.File("", "the model has no inputs for data to fill")
	}
	for _, spec := range t.Inputs {
		if spec.DType.Size() == 0 {
			return fault.File("", "the model's input %v does not take numbers", spec)
		}
	}
	for name := range mapping {
		if _, ok := t.input(name); !ok {
			return fault.File("", "data.inputs names %s, and the model takes %s", fault.Quote(name), describeSpecs(t.Inputs))
		}
	}
	return nil
}

func describeSpecs(specs []tensor.Spec) string {
	texts := make([]string, len(specs))
	for i, spec := range specs {
		texts[i] = spec.String()
	}
	return strings.Join(texts, " and ")
}

// Width returns how many values one row of spec holds, or 0 if that is open.
func Width(spec tensor.Spec) int {
	if len(spec.Shape) == 0 || slices.Contains(spec.Shape[1:], tensor.Dynamic) {
		return 0
	}
	return product(spec.Shape[1:])
}

// fitShape returns the shape that width values take as one row of spec. Two open dimensions are a square.
func fitShape(spec tensor.Spec, width int) ([]int, bool) {
	if spec.Shape == nil {
		return []int{width}, width > 0
	}
	if len(spec.Shape) == 0 {
		return nil, false
	}
	shape := slices.Clone(spec.Shape[1:])
	fixed, open := 1, 0
	for _, dim := range shape {
		if dim == tensor.Dynamic {
			open++
		} else {
			fixed *= dim
		}
	}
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
	return shape, width > 0 && product(shape) == width
}
