package rewrite

import (
	"encoding/json"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/labels"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// The keys under which an export records its loss, and how its data is read.
const (
	lossKey   = "onnxtrain.loss"
	schemaKey = "onnxtrain.data"
)

// ForgetOutputs drops, in place, the metadata that describes a model's outputs. What describes its
// inputs stays.
func ForgetOutputs(model *onnxpb.ModelProto) {
	model.MetadataProps = slices.DeleteFunc(model.MetadataProps, func(entry *onnxpb.StringStringEntryProto) bool {
		return entry.GetKey() == lossKey || labels.IsKey(entry.GetKey())
	})
	for _, entry := range model.MetadataProps {
		var fields map[string]json.RawMessage
		if entry.GetKey() != schemaKey || json.Unmarshal([]byte(entry.GetValue()), &fields) != nil {
			continue
		}
		delete(fields, "labels")
		delete(fields, "open_labels")
		delete(fields, "classes")
		if text, err := json.Marshal(fields); err == nil {
			entry.Value = new(string(text))
		}
	}
}
