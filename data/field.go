package data

import (
	"fmt"
	"io"
	"slices"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// form is the name, type and shape of one row of a batch's tensor.
type form struct {
	name  string
	dtype tensor.DType
	shape []int
	// axis is where a batch has its rows. It is 0 but for inputs such as a recurrent layer's state.
	axis int
}

func (f form) size() int { return product(f.shape) * f.dtype.Size() }

func (f form) zeros(rows int) (*tensor.Tensor, error) {
	return tensor.Zeros(f.dtype, slices.Insert(slices.Clone(f.shape), f.axis, rows)...)
}

// field holds every row of one of a batch's tensors, in memory or on disk.
type field struct {
	form
	// stride is the size of a stored row, which may be more compact than the form.
	stride int
	memory []byte
	disk   io.ReaderAt
	// expand turns a stored row into the form. It is nil if they are the same.
	expand func(dst, src []byte)

	checksum uint32
}

// read fills dst with stored rows, from the given row on.
func (f *field) read(dst []byte, row int) error {
	if f.disk == nil {
		copy(dst, f.memory[row*f.stride:])
		return nil
	}
	if n, err := f.disk.ReadAt(dst, int64(row)*int64(f.stride)); n < len(dst) {
		return fmt.Errorf("reading %q from disk: %w", f.name, err)
	}
	return nil
}

// gather copies the chosen rows of src into a batch's tensor, from its row first on.
func (f *field) gather(batch []byte, first int, src []byte, rows []int32) {
	size := f.size()
	if f.axis > 0 {
		piece, batchRows := size/product(f.shape[:f.axis]), len(batch)/size
		for i, row := range rows {
			for outer := range size / piece {
				copy(batch[(outer*batchRows+first+i)*piece:], src[int(row)*size+outer*piece:][:piece])
			}
		}
		return
	}
	dst := batch[first*size:]
	for i, row := range rows {
		from, to := src[int(row)*f.stride:][:f.stride], dst[i*size:][:size]
		if f.expand == nil {
			copy(to, from)
		} else {
			f.expand(to, from)
		}
	}
}

func product(shape []int) int {
	n := 1
	for _, dim := range shape {
		n *= dim
	}
	return n
}
