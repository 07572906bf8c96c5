package data

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func (a *Array) reader() (io.Reader, error) {
	if a.At == nil {
		return a.Open()
	}
	return io.NewSectionReader(a.At, 0, int64(tensor.Elements(a.Shape))*int64(a.DType.Size())), nil
}

// whole loads all of an array that holds numbers or text.
func (a *Array) whole() (*tensor.Tensor, error) {
	if a.DType == tensor.String {
		return tensor.New(a.Text, a.Shape...)
	}
	t, err := tensor.Zeros(a.DType, a.Shape...)
	if err != nil {
		return nil, err
	}
	r, err := a.reader()
	if err == nil {
		_, err = io.ReadFull(r, t.Bytes())
	}
	return t, err
}

// chunks returns a function that gives the next few rows, in memory that it reuses, or io.EOF.
func (a *Array) chunks(source string) func() (*tensor.Tensor, error) {
	const chunkBytes = 1 << 20
	var r io.Reader
	var buffer *tensor.Tensor
	left, rowBytes := a.Shape[0], tensor.Elements(a.Shape[1:])*a.DType.Size()
	next := func() (chunk *tensor.Tensor, err error) {
		switch {
		case a.DType == tensor.String:
			return a.whole()
		case rowBytes == 0 || rowBytes > store.MaxRowBytes:
			return nil, fmt.Errorf("one row takes %d bytes; it must be between 1 byte and 1 GiB", rowBytes)
		case r == nil:
			if r, err = a.reader(); err != nil {
				return nil, err
			}
			if buffer, err = tensor.Zeros(a.DType, append([]int{min(max(chunkBytes/rowBytes, 1), left)}, a.Shape[1:]...)...); err != nil {
				return nil, err
			}
		}
		chunk, _ = buffer.Slice(0, min(buffer.Shape()[0], left)) // within the buffer
		if _, err = io.ReadFull(r, chunk.Bytes()); err == nil && chunk.Shape()[0] == left && a.At == nil {
			_, err = io.Copy(io.Discard, io.LimitReader(r, 1)) // an archive compares its checksum at the end
		}
		return chunk, err
	}
	return func() (*tensor.Tensor, error) {
		if left == 0 {
			return nil, io.EOF
		}
		chunk, err := next()
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, fault.File(source, "%v is damaged: %w", a, err)
		}
		left -= chunk.Shape()[0]
		return chunk, nil
	}
}

// rowsFirst loads an array whose rows lie along another axis, and returns it and its input with that axis in front.
func (a *Array) rowsFirst(spec tensor.Spec, axis int) (*Array, tensor.Spec, error) {
	if a.DType.Size() == 0 || len(a.Shape) != len(spec.Shape) || !fitsDims(spec.Shape[:axis], a.Shape[:axis]) {
		return nil, spec, fmt.Errorf("does not fit the model's input %v, whose rows lie along axis %d", spec, axis)
	}
	if float64(tensor.Elements(a.Shape))*float64(a.DType.Size()) > math.MaxInt32 {
		return nil, spec, errors.New("has its rows along another axis than the first, and is beyond the limit of 2 GiB for those")
	}
	whole, err := a.whole()
	if err != nil {
		return nil, spec, fmt.Errorf("is damaged: %w", err)
	}
	data, rows, piece := whole.Bytes(), a.Shape[axis], a.DType.Size()*tensor.Elements(a.Shape[axis+1:])
	moved := make([]byte, len(data))
	for i := 0; i*piece < len(data); i++ {
		copy(moved[i%rows*(len(data)/rows)+i/rows*piece:], data[i*piece:][:piece])
	}
	inFront := func(shape []int) []int { return slices.Concat(shape[axis:axis+1], shape[:axis], shape[axis+1:]) }
	spec.Shape, spec.DimNames = inFront(spec.Shape), nil
	return &Array{Name: a.Name, DType: a.DType, Shape: inFront(a.Shape), At: bytes.NewReader(moved)}, spec, nil
}

func (a *Array) isMatrix() bool {
	const maxColumns = 1 << 19
	return a.Err == nil && a.DType != tensor.String && len(a.Shape) == 2 && 0 < a.Shape[1] && a.Shape[1] <= maxColumns
}

// table reads a matrix as a table without a header.
func (a *Array) table(source string) *Table {
	t, width := &Table{keyed: true}, a.Shape[1]
	for _, position := range pick.Range(1, width+1) {
		t.Columns = append(t.Columns, strconv.Itoa(position))
	}
	t.Start = func() (func() (Line, error), error) {
		var cells []string
		next, number := a.chunks(source), 0
		return func() (line Line, err error) {
			if len(cells) == 0 {
				chunk, err := next()
				if err != nil {
					return Line{}, err
				}
				wide, _ := chunk.Convert(tensor.Float64) // holds every number
				cells = cellsOf(wide)
			}
			number++
			line, cells = Line{Number: number, Cells: cells[:width]}, cells[width:]
			return line, nil
		}, nil
	}
	return t
}

// cellsOf returns a tensor's values as a file would spell them.
func cellsOf(t *tensor.Tensor) (cells []string) {
	words, _ := tensor.Data[string](t) // nil for numbers
	for _, word := range words {
		cells = append(cells, strings.TrimSpace(word))
	}
	for i := 0; words == nil && i < t.Len(); i++ {
		cells = append(cells, formatNumber(t.At(i), t.DType() == tensor.Float32))
	}
	return cells
}

// formatNumber writes the shortest text that reads back as the same number, with an exponent only where JSON has one.
func formatNumber(value float64, single bool) string {
	format, bits := byte('f'), 64
	if size := math.Abs(value); size >= 1e21 || size > 0 && size < 1e-6 {
		format = 'e'
	}
	if single {
		bits = 32
	}
	return strconv.FormatFloat(value, format, -1, bits)
}
