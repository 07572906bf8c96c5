package array

import (
	"errors"
	"io"
	"slices"
)

// AxisFirst loads an array whole, and returns it with one axis moved to the front.
func (a *Array) AxisFirst(axis int) (*Array, error) {
	if a.size > MaxLoadedBytes {
		return nil, errors.New("an array whose rows lie along another axis than the first is limited to 2 GiB")
	}
	r, err := a.Open()
	if err != nil {
		return nil, err
	}
	data := make([]byte, a.size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	moved := &Array{Name: a.Name, DType: a.DType, Shape: slices.Concat(a.Shape[axis:axis+1], a.Shape[:axis], a.Shape[axis+1:])}
	out, rows, piece := make([]byte, len(data)), a.Shape[axis], a.DType.Size()
	for _, dim := range a.Shape[axis+1:] {
		piece *= dim
	}
	for i := 0; i*piece < len(data); i++ {
		copy(out[i%rows*(len(data)/rows)+i/rows*piece:], data[i*piece:][:piece])
	}
	moved.hold(out)
	return moved, nil
}
