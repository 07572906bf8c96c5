package goengine

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// maxElements bounds one value at 2 GiB, so that a damaged model is an error and not the end of the
// process.
const maxElements = 1 << 28

// value is a tensor of any type, held as float64. Its data is never changed once it is computed.
type value struct {
	dtype tensor.DType
	shape []int
	data  []float64
}

func newValue(dtype tensor.DType, shape ...int) (value, error) {
	elements := 1.0
	for _, dim := range shape {
		elements *= float64(dim)
	}
	if elements > maxElements {
		return value{}, fmt.Errorf("a result of shape %v is over the limit of %d elements", shape, maxElements)
	}
	return value{dtype, shape, make([]float64, int(elements))}, nil
}

func fromTensor(t *tensor.Tensor) value {
	v := value{t.DType(), t.Shape(), make([]float64, t.Len())}
	for i := range v.data {
		v.data[i] = t.At(i)
	}
	return v
}

func (v value) tensor() (*tensor.Tensor, error) {
	if v.dtype == tensor.Float32 { // where too large a number is infinite, and not an error
		data := make([]float32, len(v.data))
		for i, x := range v.data {
			data[i] = float32(x)
		}
		return tensor.New(data, v.shape...)
	}
	t, err := tensor.New(slices.Clone(v.data), v.shape...)
	if err != nil {
		return nil, err
	}
	return t.Convert(v.dtype)
}

// rows returns count rows from start on, and repeats the last row if they run out.
func (v value) rows(start, count int) value {
	width := tensor.Elements(v.shape[1:])
	part := value{dtype: v.dtype, shape: slices.Concat([]int{count}, v.shape[1:])}
	for row := start; row < start+count; row++ {
		part.data = append(part.data, v.data[min(row, v.shape[0]-1)*width:][:width]...)
	}
	return part
}

func (v value) mapped(f func(float64) float64) value {
	result := value{v.dtype, v.shape, make([]float64, len(v.data))}
	for i, x := range v.data {
		result.data[i] = f(x)
	}
	return result
}

func (v value) integers() []int {
	list := make([]int, len(v.data))
	for i, x := range v.data {
		list[i] = int(x)
	}
	return list
}

// strides returns the steps with which v is read as a tensor of the given rank. An axis of length 1
// has the step 0, so it broadcasts.
func (v value) strides(rank int) []int {
	strides := make([]int, rank)
	for axis, dim := range v.shape {
		if dim != 1 {
			strides[rank-len(v.shape)+axis] = tensor.Elements(v.shape[axis+1:])
		}
	}
	return strides
}

// offset returns where strides lead for element i of a tensor of the given shape.
func offset(i int, shape, strides []int) (at int) {
	for axis, dim := range slices.Backward(shape) {
		at += i % dim * strides[axis]
		i /= dim
	}
	return at
}

// combine applies f to two values that broadcast.
func combine(a, b value, f func(x, y float64) float64) (value, error) {
	shape := slices.Repeat([]int{1}, max(len(a.shape), len(b.shape)))
	for _, v := range []value{a, b} {
		for axis, dim := range v.shape {
			switch common := &shape[len(shape)-len(v.shape)+axis]; {
			case *common == 1:
				*common = dim
			case dim != 1 && dim != *common:
				return value{}, fmt.Errorf("the shapes %v and %v do not broadcast", a.shape, b.shape)
			}
		}
	}
	result, err := newValue(a.dtype, shape...)
	aStrides, bStrides := a.strides(len(shape)), b.strides(len(shape))
	for i := range result.data {
		result.data[i] = f(a.data[offset(i, shape, aStrides)], b.data[offset(i, shape, bStrides)])
	}
	return result, err
}

// normalAxis counts an axis from the front.
func normalAxis(axis, rank int) (int, error) {
	if axis < -rank || axis >= rank {
		return 0, fmt.Errorf("axis %d is out of range for %d dimensions", axis, rank)
	}
	return (axis + rank) % rank, nil
}
