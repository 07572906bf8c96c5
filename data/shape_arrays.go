package data

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/array"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// arrayLoader turns matched arrays into a set's fields.
type arrayLoader struct {
	set     *Set
	task    Task
	options Options
	fitting bool

	// sources holds the array of each field.
	sources []*array.Array
	filled  int
}

func (l *arrayLoader) load(ctx context.Context, inputs []*array.Array, target *array.Array) error {
	for _, a := range append(slices.Clip(inputs), target) {
		if a != nil && a.Err != nil {
			return fault.File(l.set.path, "the array %s cannot be read: %w", fault.Quote(a.Name), a.Err)
		}
	}
	specs, err := l.moveRowsFirst(inputs)
	if err != nil {
		return err
	}
	rows, err := l.countRows(inputs, target)
	if err != nil {
		return err
	}
	l.set.stored, l.set.constants = rows, Batch{}
	for i, spec := range specs {
		if err := l.addInput(spec, inputs[i], l.task.batchAxis(l.task.Inputs[i])); err != nil {
			return err
		}
	}
	labelled := false
	if target != nil {
		if labelled, err = l.addTarget(target); err != nil {
			return err
		}
	}
	if err := l.fill(ctx, labelled); err != nil {
		return err
	}
	l.set.mirrorTarget(l.task, l.options)
	return nil
}

// moveRowsFirst gives each array its rows on axis 0, and returns the model's inputs as if they had too.
func (l *arrayLoader) moveRowsFirst(inputs []*array.Array) ([]tensor.Spec, error) {
	specs := slices.Clone(l.task.Inputs)
	for i, spec := range specs {
		a, axis := inputs[i], l.task.batchAxis(spec)
		if axis == 0 {
			continue
		}
		if a.Text != nil || !fitsDims(spec.Shape[:axis], a.Shape[:min(axis, len(a.Shape))]) || len(a.Shape) != len(spec.Shape) {
			return nil, fault.File(l.set.path, "%v does not fit the model's input %v, whose rows lie along axis %d", a, spec, axis)
		}
		var err error
		if inputs[i], err = a.AxisFirst(axis); err != nil {
			return nil, fault.File(l.set.path, "%v: %w", a, err)
		}
		specs[i].Shape, specs[i].DimNames = slices.Concat([]int{tensor.Dynamic}, spec.Shape[:axis], spec.Shape[axis+1:]), nil
	}
	return specs, nil
}

func fitsDims(want, got []int) bool {
	return slices.EqualFunc(want, got, func(want, got int) bool { return want == got || want == tensor.Dynamic })
}

func (l *arrayLoader) countRows(inputs []*array.Array, target *array.Array) (int, error) {
	for _, a := range append([]*array.Array{target}, inputs...) {
		if a != nil && len(a.Shape) > 0 && a.Shape[0] > 0 {
			return a.Shape[0], nil
		}
	}
	return 0, fault.File(l.set.path, "there are no rows of data in %v", inputs[0])
}

func (l *arrayLoader) addInput(spec tensor.Spec, a *array.Array, axis int) error {
	if a.Text != nil {
		return fault.File(l.set.path, "%v holds text, and the model takes %v; a table can have categories, but an array cannot", a, spec)
	}
	if len(a.Shape) == 0 || a.Shape[0] != l.set.stored {
		return l.addConstant(spec, a)
	}
	shape, ok := reshapeRow(spec, a.Shape[1:])
	if !ok {
		return fault.File(l.set.path, "%v does not fit the model's input %v", a, spec)
	}
	f := &field{form: form{name: spec.Name, dtype: spec.DType, shape: shape, axis: axis}}
	if f.stride = f.size(); axis == 0 && a.DType == tensor.Uint8 && spec.DType == tensor.Float32 {
		f.stride, f.expand = product(shape), widenBytes // pixels stay a quarter of the size
	}
	l.set.fields, l.sources = append(l.set.fields, f), append(l.sources, a)
	return nil
}

// addConstant takes an input that has no batch axis, such as a sample rate.
func (l *arrayLoader) addConstant(spec tensor.Spec, a *array.Array) error {
	const maxConstantValues = 1 << 24
	if spec.Shape == nil && len(a.Shape) > 0 || spec.Shape != nil && !slices.Equal(spec.Shape, a.Shape) || product(a.Shape) > maxConstantValues {
		return fault.File(l.set.path, "%v does not have %d rows like the other arrays; the model takes %v", a, l.set.stored, spec)
	}
	t, err := tensor.Zeros(a.DType, a.Shape...)
	if err != nil {
		return fileFault(l.set.path, err)
	}
	r, err := a.Open()
	if err == nil {
		_, err = io.ReadFull(r, t.Bytes())
	}
	if err == nil {
		l.set.constants[spec.Name], err = t.Convert(spec.DType)
	}
	if err != nil {
		return fault.File(l.set.path, "%v: %w", a, err)
	}
	return nil
}

// reshapeRow fits a row to spec where that cannot mix up its axes: one of the two is flat, or they
// differ only in axes of size 1.
func reshapeRow(spec tensor.Spec, row []int) ([]int, bool) {
	if spec.Shape == nil || len(spec.Shape) > 0 && fitsDims(spec.Shape[1:], row) {
		return row, true
	}
	shape, ok := fitShape(spec, product(row))
	from, to := without(row, []int{1}), without(shape, []int{1})
	return shape, ok && (len(from) <= 1 || len(to) <= 1 || slices.Equal(from, to))
}

// addTarget reports whether the target is one label a row.
func (l *arrayLoader) addTarget(a *array.Array) (labelled bool, err error) {
	if len(a.Shape) == 0 || a.Shape[0] != l.set.stored {
		return false, fault.File(l.set.path, "the target %v does not have one entry for each of the %d rows", a, l.set.stored)
	}
	width := product(a.Shape[1:])
	target := form{name: Target, dtype: tensor.Float32, shape: a.Shape[1:]}
	if labelled = width == 1 && l.task.Kind != Values; labelled {
		if fitted, ok := l.task.targetForm(1); ok {
			target = fitted
		} else {
			return false, fault.File(l.set.path, "the target %v does not fit the model's output %v", a, l.task.Output)
		}
	} else if a.Text != nil {
		return false, fault.File(l.set.path, "the target %v holds text, which can only be one label a row", a)
	} else if l.task.Kind == Classes && !a.DType.IsFloat() {
		target.dtype = tensor.Int64
	} else if shape, ok := reshapeRow(l.task.Output, target.shape); ok && l.task.Kind != Classes {
		target.shape = shape
	}
	l.set.fields, l.sources = append(l.set.fields, &field{form: target, stride: target.size()}), append(l.sources, a)
	if l.fitting {
		l.set.schema.Targets = []string{a.Name}
	}
	return labelled, nil
}

func (l *arrayLoader) rowFault(a *array.Array, row int, err error) error {
	return &fault.Error{File: l.set.path, Err: fmt.Errorf("%s[%d]: %w", fault.Printable(a.Name), row, err)}
}
