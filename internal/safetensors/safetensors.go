// Package safetensors reads and writes the safetensors format: eight bytes that give the length of
// a JSON header, that header, and the tensors' little-endian data.
//
// Every size in a header is checked against the file before anything is allocated.
package safetensors

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// Limits on a file. The data is limited only by the file's own size.
const (
	MaxHeaderBytes = 32 << 20
	MaxTensors     = 100_000
	MaxRank        = 32
)

// ErrInvalid marks content that breaks the format or its limits, as opposed to a failure to read.
var ErrInvalid = errors.New("not a valid safetensors file")

// File is a whole file's content.
type File struct {
	Tensors  map[string]*tensor.Tensor
	Metadata map[string]string
}

// Read loads a file. Each tensor has memory of its own.
func Read(path string) (File, error) {
	r, err := Open(path)
	if err != nil {
		return File{}, err
	}
	defer r.Close()
	return r.readAll()
}

// Parse decodes a file that is in memory. The tensors are copies.
func Parse(data []byte) (File, error) {
	r, err := NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return File{}, err
	}
	return r.readAll()
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

var dtypeNames = map[tensor.DType]string{
	tensor.Float16: "F16", tensor.BFloat16: "BF16", tensor.Float32: "F32", tensor.Float64: "F64",
	tensor.Int8: "I8", tensor.Int16: "I16", tensor.Int32: "I32", tensor.Int64: "I64",
	tensor.Uint8: "U8", tensor.Uint16: "U16", tensor.Uint32: "U32", tensor.Uint64: "U64",
	tensor.Bool: "BOOL",
}

func dtypeNamed(name string) (tensor.DType, bool) {
	for dtype, known := range dtypeNames {
		if name == known {
			return dtype, true
		}
	}
	return 0, false
}
