package onnxfile

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// Changes holds edits that are still to be made to initializers of a model's main graph, by name. Each
// works in place on a copy of the raw data. [Save] makes them one at a time, so it needs no second
// copy of the model.
type Changes map[string]func(data []byte)

// Apply returns the model with the changes made.
func (c Changes) Apply(model *onnxpb.ModelProto) *onnxpb.ModelProto {
	if len(c) == 0 {
		return model
	}
	model = Clone(model)
	for _, t := range model.GetGraph().GetInitializer() {
		if change := c[t.GetName()]; change != nil {
			t.RawData = slices.Clone(t.RawData)
			change(t.RawData)
		}
	}
	return model
}

// dataReader returns a tensor's raw data, which is good until its next call.
type dataReader func(*onnxpb.TensorProto) []byte

// reader serves the tensors of a model as they are after the changes.
func (c Changes) reader(model *onnxpb.ModelProto) dataReader {
	changes := map[*onnxpb.TensorProto]func([]byte){}
	for _, t := range model.GetGraph().GetInitializer() {
		changes[t] = c[t.GetName()]
	}
	var changed []byte
	return func(t *onnxpb.TensorProto) []byte {
		if changes[t] == nil {
			return t.RawData
		}
		changed = append(changed[:0], t.RawData...)
		changes[t](changed)
		return changed
	}
}
