package graph

import (
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Value returns a stored tensor, in its stored type and in the model's own memory, which the
// caller must not change.
func (m *Model) Value(name string) (*tensor.Tensor, error) {
	slot, ok := m.slots()[name]
	if !ok {
		return nil, blame.Input("the model has no weight %q", name)
	}
	value, err := onnxfile.Decode(slot.Tensor)
	if err != nil {
		return nil, blame.Input("weight %q: %w", name, err)
	}
	return value, nil
}

// WithValues returns the model with these weights, converted to the types that it stores. A name
// of one of its inputs makes that input a weight. The model shares the tensors' memory, so the
// caller must not change them afterwards.
func (m *Model) WithValues(values map[string]*tensor.Tensor) (*Model, error) {
	proto := onnxfile.Clone(m.working())
	slots, inputs := onnxfile.SlotsByName(proto), m.Inputs()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		slot, stored := slots[name]
		input := slices.IndexFunc(inputs, func(spec tensor.Spec) bool { return spec.Name == name })
		var want tensor.Spec
		switch {
		case stored:
			want = tensor.Spec{Name: name, DType: tensor.DType(slot.Tensor.GetDataType()), Shape: onnxfile.Shape(slot.Tensor)}
		case input >= 0:
			want = inputs[input]
		default:
			return nil, blame.Input("the model has no weight or input %q", name)
		}
		value, err := conform(values[name], want)
		if err != nil {
			return nil, err
		}
		if stored {
			slot.Set(value)
			continue
		}
		proto.Graph.Input = slices.DeleteFunc(proto.Graph.Input, func(info *onnxpb.ValueInfoProto) bool { return info.GetName() == name })
		onnxfile.AddInitializer(proto, name, value)
	}
	return m.with(proto), nil
}

// conform gives a value the type of a weight. A scalar may come with the shape [1], as in a [Program].
func conform(value *tensor.Tensor, want tensor.Spec) (*tensor.Tensor, error) {
	if value == nil {
		return nil, blame.Input("weight %q has no value", want.Name)
	}
	converted, err := value.Convert(want.DType)
	if err == nil && want.Shape != nil && len(want.Shape) == 0 && value.Len() == 1 {
		converted, err = converted.Reshape()
	}
	if err != nil {
		return nil, blame.Input("weight %q: %w", want.Name, err)
	}
	if !want.Accepts(converted) {
		return nil, blame.Input("the model has the weight %v, got %v", want, value)
	}
	return converted, nil
}
