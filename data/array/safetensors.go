package array

import (
	"bytes"
	"io"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
)

func readSafetensors(_ string, file *io.SectionReader) ([]*data.Array, error) {
	r, err := safetensors.NewReader(file, file.Size())
	if err != nil {
		return nil, err
	}
	var arrays []*data.Array
	for _, spec := range r.Specs() {
		a := &data.Array{Name: spec.Name, DType: spec.DType, Shape: spec.Shape}
		size, err := byteSize(a.Shape, a.DType.Size())
		if err != nil {
			return nil, err
		}
		if len(a.Shape) > 0 && size > 0 {
			a.At = rowsAt{r, a.Name, size / int64(a.Shape[0])}
		} else if t, err := r.Tensor(a.Name); err == nil {
			a.At = bytes.NewReader(t.Bytes())
		} else {
			return nil, err
		}
		arrays = append(arrays, a)
	}
	return arrays, nil
}

type rowsAt struct {
	file     *safetensors.Reader
	name     string
	rowBytes int64
}

func (r rowsAt) ReadAt(dst []byte, offset int64) (int, error) {
	if err := r.file.ReadRows(r.name, int(offset/r.rowBytes), dst); err != nil {
		return 0, err
	}
	return len(dst), nil
}
