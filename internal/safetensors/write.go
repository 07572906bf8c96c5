package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// Write encodes a file without copying its tensors. The same content always gives the same bytes.
// It refuses, before writing anything, what could not be read back as it was.
func Write(w io.Writer, file File) error {
	if err := checkWritable(file); err != nil {
		return fmt.Errorf("safetensors: %w", err)
	}
	// Wider types go first, so that every tensor is aligned for readers that map the file.
	names := slices.SortedFunc(maps.Keys(file.Tensors), func(a, b string) int {
		return cmp.Or(file.Tensors[b].DType().Size()-file.Tensors[a].DType().Size(), cmp.Compare(a, b))
	})
	header, err := encodeHeader(file, names)
	if err != nil {
		return fmt.Errorf("safetensors: %w", err)
	}
	if _, err := w.Write(header); err != nil {
		return err
	}
	for _, name := range names {
		if _, err := w.Write(file.Tensors[name].Bytes()); err != nil {
			return err
		}
	}
	return nil
}

func checkWritable(file File) error {
	if len(file.Tensors) > MaxTensors {
		return fmt.Errorf("%d tensors are more than the limit of %d", len(file.Tensors), MaxTensors)
	}
	for name, t := range file.Tensors {
		if name == metadataKey || !utf8.ValidString(name) {
			return fmt.Errorf("%q cannot be a tensor's name", name)
		}
		if t == nil || t.DType().Size() == 0 {
			return fmt.Errorf("tensor %q has no value", name)
		}
		if _, err := byteSize(t.DType(), t.Shape()); err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
		if t.DType() == tensor.Bool && t.Len() > 0 && slices.Max(t.Bytes()) > 1 {
			return fmt.Errorf("tensor %q holds a bool that is neither 0 nor 1", name)
		}
	}
	for key, value := range file.Metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return fmt.Errorf("the metadata %q is not UTF-8 text", key)
		}
	}
	return nil
}

func encodeHeader(file File, names []string) ([]byte, error) {
	type encodedEntry struct {
		DType   string `json:"dtype"`
		Shape   []int  `json:"shape"`
		Offsets [2]int `json:"data_offsets"`
	}
	fields := make(map[string]any, len(names)+1)
	if len(file.Metadata) > 0 {
		fields[metadataKey] = file.Metadata
	}
	offset := 0
	for _, name := range names {
		t := file.Tensors[name]
		end := offset + len(t.Bytes())
		fields[name] = encodedEntry{dtypeNames[t.DType()], append([]int{}, t.Shape()...), [2]int{offset, end}}
		offset = end
	}
	text, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	const alignment = 8
	text = append(text, bytes.Repeat([]byte(" "), (alignment-len(text)%alignment)%alignment)...)
	if len(text) > MaxHeaderBytes {
		return nil, fmt.Errorf("the names and metadata take %d bytes, and the limit is %d", len(text), MaxHeaderBytes)
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), nil
}
