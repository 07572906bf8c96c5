// Package array reads the tensors in NumPy, safetensors and ONNX .pb files, without loading them whole
// where the format allows it.
package array

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// Limits on what is read.
const (
	MaxRank   = 32
	MaxArrays = 10_000
	MaxBytes  = 1 << 40
	// MaxLoadedBytes applies to arrays that must be loaded whole: .pb files, text, and NumPy arrays
	// that are big-endian or in Fortran order.
	MaxLoadedBytes = 1<<31 - 1
)

// Array is a named tensor in a file.
type Array struct {
	Name string
	// Loose says that the array has a file to itself, so that its name may mean nothing.
	Loose bool
	DType tensor.DType
	Shape []int
	// Text holds the values of an array of strings, whose DType is 0.
	Text []string
	// Err says why this array cannot be read. The file's other arrays may be of use all the same.
	Err error
	// At reads whole rows of the little-endian, row-major values. It is nil for a compressed array.
	At io.ReaderAt

	size int64
	open func() (io.Reader, error)
}

// Open returns the values in order. Each read must be of whole rows.
func (a *Array) Open() (io.Reader, error) {
	if a.At == nil {
		return a.open()
	}
	return io.NewSectionReader(a.At, 0, a.size), nil
}

func (a *Array) String() string {
	if a.Text != nil {
		return fmt.Sprintf("%q text%v", a.Name, a.Shape)
	}
	return fmt.Sprintf("%q %v%v", a.Name, a.DType, a.Shape)
}

func (a *Array) hold(data []byte) { a.At, a.size = bytes.NewReader(data), int64(len(data)) }

type reader func(name string, file *io.SectionReader) ([]*Array, error)

var byExtension = map[string]reader{".npy": readNPY, ".npz": readNPZ, ".safetensors": readSafetensors, ".pb": readPB}

// HasExtension reports whether a file is named like an array file.
func HasExtension(path string) bool { return byExtension[strings.ToLower(filepath.Ext(path))] != nil }

// Is reports whether a file holds arrays.
func Is(path string, file *io.SectionReader) bool { return readerFor(path, file) != nil }

// Read lists the arrays in a file for which [Is] holds. An array without a name takes the file's.
func Read(path string, file *io.SectionReader) ([]*Array, error) {
	return readerFor(path, file)(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), file)
}

func readerFor(path string, file *io.SectionReader) reader {
	var head [128]byte
	n, _ := file.ReadAt(head[:], 0)
	switch start := head[:n]; {
	case bytes.HasPrefix(start, []byte(npyMagic)):
		return readNPY
	case bytes.HasPrefix(start, []byte("PK\x03\x04")) && bytes.Contains(start, []byte(".npy")):
		return readNPZ
	case string(head[4:9]) == "\x00\x00\x00\x00{":
		return readSafetensors
	}
	return byExtension[strings.ToLower(filepath.Ext(path))]
}

// byteSize refuses a shape beyond the limits, before anything is allocated for it.
func byteSize(shape []int, itemSize int) (int64, error) {
	if len(shape) > MaxRank {
		return 0, fmt.Errorf("it has %d dimensions, and the limit is %d", len(shape), MaxRank)
	}
	size, bound := int64(itemSize), int64(max(itemSize, 1))
	for _, dim := range shape {
		if dim < 0 || int64(dim) > MaxBytes/bound {
			return 0, fmt.Errorf("its shape %v is beyond the limit of 1 TiB", shape)
		}
		size, bound = size*int64(dim), bound*int64(max(dim, 1))
	}
	return size, nil
}
