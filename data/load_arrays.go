package data

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// filler checks an array's values and adds them to its field.
type filler func(ctx context.Context) error

// loadArrays gives each input and the target a field, and then fills one after the other.
func (l *loader) loadArrays(ctx context.Context) error {
	m := &matcher{loader: l, free: l.content.Arrays}
	target, err := m.takeTarget()
	if err != nil {
		return err
	}
	if all := l.content.Arrays; len(all) == 1 && all[0].isMatrix() && all[0].Shape[1] != Width(l.task.Inputs[0]) && (l.labelled() || len(l.schema.Inputs) > 0) {
		l.content.Table = all[0].table(l.name)
		return l.loadTable(ctx)
	}
	if !l.labelled() {
		target = nil
	} else if target == nil {
		return l.faultf("there is no target among %s; name its array in data.Options.Target, or keep it in a file beside this one, as y.npy beside x.npy", m.held())
	}
	inputs, err := m.takeInputs(target)
	if err != nil {
		return err
	}
	fillers, err := l.addFields(inputs, target)
	if err == nil {
		err = l.reserve(l.set.rows.Stored)
	}
	for i := 0; err == nil && i < len(fillers); i++ {
		err = fillers[i](ctx)
	}
	if err != nil {
		return err
	}
	if l.fitting && target == nil && l.task.classifies() && l.options.Unlabelled {
		err = fileFault(l.name, l.fitLabels(nil, nil))
	}
	stored := l.set.rows
	for row := range stored.Stored {
		if !stored.Has(row) {
			l.skip(row)
		}
	}
	if i := slices.IndexFunc(stored.Fields, func(f *store.Field) bool { return f.Name == l.schema.TargetInput }); i >= 0 && !l.options.Unlabelled {
		stored.Fields = append(stored.Fields, l.task.mirror(stored.Fields[i]))
	}
	return err
}

func (l *loader) addFields(inputs []*Array, target *Array) (fillers []filler, err error) {
	stored, specs := l.set.rows, slices.Clone(l.task.Inputs)
	for i, a := range append(slices.Clip(inputs), target) {
		if a != nil && a.Err != nil && a.Target && l.content.Files != nil {
			return nil, l.faultf("%w", a.Err)
		} else if a != nil && a.Err != nil {
			return nil, l.faultf("the array %s cannot be read: %w", fault.Quote(a.Name), a.Err)
		}
		if i < len(inputs) && l.task.batchAxis(specs[i]) > 0 {
			if inputs[i], specs[i], err = a.rowsFirst(specs[i], l.task.batchAxis(specs[i])); err != nil {
				return nil, l.faultf("%v %w", a, err)
			}
		}
	}
	for _, a := range append([]*Array{target}, inputs...) {
		if a != nil && len(a.Shape) > 0 && stored.Stored == 0 {
			stored.Stored = a.Shape[0]
		}
	}
	if stored.Stored == 0 {
		return nil, l.faultf("there are no rows of data in %v", inputs[0])
	}
	l.set.constants = Batch{}
	add := func(field *store.Field, fill filler, problem error) {
		if err = cmp.Or(err, problem); field != nil {
			stored.Fields, fillers = append(stored.Fields, field), append(fillers, fill)
		}
	}
	for i, a := range inputs {
		switch {
		case len(a.Shape) == 0 || a.Shape[0] != stored.Stored:
			add(nil, nil, l.addConstant(specs[i], a))
		case a.Picture != nil:
			add(l.pictureField(specs[i], a))
		default:
			add(l.inputField(specs[i], a, l.task.batchAxis(l.task.Inputs[i])))
		}
	}
	if target != nil {
		add(l.arrayTarget(target))
	}
	return fillers, err
}

// addConstant takes an input that has no batch axis, such as a sample rate.
func (l *loader) addConstant(spec tensor.Spec, a *Array) error {
	const maxValues = 1 << 24
	if spec.Shape == nil && len(a.Shape) > 0 || spec.Shape != nil && !slices.Equal(spec.Shape, a.Shape) || tensor.Elements(a.Shape) > maxValues || a.Picture != nil {
		return l.faultf("%v does not have %d rows like the other arrays; the model takes %v", a, l.set.rows.Stored, spec)
	}
	whole, err := a.whole()
	if err == nil {
		l.set.constants[spec.Name], err = whole.Convert(spec.DType)
	}
	if err != nil {
		return l.faultf("%v: %w", a, err)
	}
	return nil
}

func (l *loader) inputField(spec tensor.Spec, a *Array, axis int) (*store.Field, filler, error) {
	shape, ok := reshapeRow(spec, a.Shape[1:])
	if !ok && l.schema.firstRelease() {
		shape, ok = fitShape(spec, tensor.Elements(a.Shape[1:]))
		ok = ok && len(shape) == 1
	}
	if a.DType == tensor.String && spec.DType != tensor.String {
		return nil, nil, l.faultf("%v holds text, and the model takes %v; a table can have categories, but an array cannot", a, spec)
	} else if !ok || spec.DType == tensor.String && a.DType != tensor.String {
		return nil, nil, l.faultf("%v does not fit the model's input %v", a, spec)
	}
	field := &store.Field{Name: spec.Name, DType: spec.DType, Shape: shape, Axis: axis}
	if a.DType == tensor.String {
		return field, func(context.Context) error {
			words := make([]byte, field.Size()*a.Shape[0])
			for i, word := range a.Text {
				field.PutWord(words, i, word)
			}
			return field.Add(words)
		}, nil
	}
	storedAs := spec.DType
	if axis == 0 && a.DType == tensor.Uint8 && spec.DType == tensor.Float32 { // pixels stay a quarter of the size
		storedAs, field.Packed, field.Expand = tensor.Uint8, tensor.Elements(shape), func(dst, src []byte) {
			for i, b := range src {
				binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(float32(b)))
			}
		}
	}
	return field, l.copyValues(a, field, storedAs), nil
}

func (l *loader) arrayTarget(a *Array) (*store.Field, filler, error) {
	if len(a.Shape) == 0 || a.Shape[0] != l.set.rows.Stored {
		return nil, nil, l.faultf("the target %v does not have one entry for each of the %d rows", a, l.set.rows.Stored)
	}
	if l.fitting && l.content.Files == nil {
		l.schema.Targets = []string{a.Name}
	}
	width := tensor.Elements(a.Shape[1:])
	field, fits := l.targetField(width)
	switch labels := width == 1 && l.task.classifies(); {
	case labels && fits:
		return field, func(ctx context.Context) error { return l.copyLabels(ctx, a, field) }, nil
	case l.content.Files != nil:
		return nil, nil, l.faultf("folders give each picture one class, which does not suit graph.Loss.Kind and the output %v; "+
			"to reconstruct the pictures, set data.Options.Target to %q", l.task.Output, l.task.Inputs[0].Name)
	case labels || a.Picture != nil:
		return nil, nil, l.faultf("the target %v does not fit the model's output %v", a, l.task.Output)
	case a.DType == tensor.String:
		return nil, nil, l.faultf("the target %v holds text, which can only be one label a row", a)
	case l.task.Kind == graph.TargetClasses:
		if field.DType, field.Shape = tensor.Int64, a.Shape[1:]; a.DType.IsFloat() {
			field.DType = tensor.Float32
		}
	default:
		if field.Shape, fits = reshapeRow(l.task.Output, a.Shape[1:]); !fits {
			field.Shape = a.Shape[1:]
		}
	}
	return field, l.copyValues(a, field, field.DType), nil
}
