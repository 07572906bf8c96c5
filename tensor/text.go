package tensor

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// lengthBytes is the size of the length that precedes each string in [Tensor.Bytes].
const lengthBytes = 4

func newText(text []string, shape []int) (*Tensor, error) {
	count, err := elements(String, shape)
	if err != nil {
		return nil, err
	}
	if count != len(text) {
		return nil, fmt.Errorf("tensor: shape %v needs %d values of %v, got %d", shape, count, String, len(text))
	}
	return &Tensor{dtype: String, shape: slices.Clone(shape), text: text}, nil
}

func encodeText(text []string) []byte {
	var data []byte
	for _, s := range text {
		data = append(binary.LittleEndian.AppendUint32(data, uint32(len(s))), s...)
	}
	return data
}

func decodeText(data []byte, shape []int) (*Tensor, error) {
	var text []string
	for len(data) > 0 {
		if len(data) < lengthBytes || uint64(binary.LittleEndian.Uint32(data)) > uint64(len(data)-lengthBytes) {
			return nil, fmt.Errorf("tensor: string %d is cut short", len(text))
		}
		end := lengthBytes + int(binary.LittleEndian.Uint32(data))
		text, data = append(text, string(data[lengthBytes:end])), data[end:]
	}
	return newText(text, shape)
}
