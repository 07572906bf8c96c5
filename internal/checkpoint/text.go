package checkpoint

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// textPrefix starts the metadata key that holds the shape of a tensor of strings. Safetensors has
// no such type, so the tensor is stored as its bytes.
const textPrefix = "onnxtrain.strings/"

// packText replaces, in place, each tensor of strings with its bytes.
func packText(file File) {
	for name, t := range file.Tensors {
		if t.DType() == tensor.String {
			shape, _ := json.Marshal(t.Shape()) // integers always encode
			file.Tensors[name], file.Metadata[textPrefix+name] = tensor.Vector(t.Bytes()...), string(shape)
		}
	}
}

// unpackText undoes [packText].
func unpackText(file File) error {
	for key, value := range file.Metadata {
		name, isText := strings.CutPrefix(key, textPrefix)
		if !isText {
			continue
		}
		var shape []int
		data, err := tensor.Data[byte](file.Tensors[name])
		if err == nil {
			err = json.Unmarshal([]byte(value), &shape)
		}
		if err == nil {
			file.Tensors[name], err = tensor.FromBytes(tensor.String, data, shape...)
		}
		if err != nil {
			return fmt.Errorf("%w: the strings %q are unreadable: %w", ErrDamaged, name, err)
		}
		delete(file.Metadata, key)
	}
	return nil
}
