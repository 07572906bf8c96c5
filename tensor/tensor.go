package tensor

import (
	"fmt"
	"math"
	"slices"
	"unsafe"
)

// maxBytes keeps a damaged shape from overflowing an int or from panicking in make.
const maxBytes = min(1<<40, math.MaxInt)

// Tensor is a dense row-major array. An empty shape is a scalar.
type Tensor struct {
	dtype DType
	shape []int
	data  []byte
}

// New returns a tensor that shares data. It fails unless shape has len(data) elements.
func New[T Element](data []T, shape ...int) (*Tensor, error) {
	return FromBytes(dtypeOf[T](), bytesOf(data), shape...)
}

// MustNew is like [New] but panics. It is for shapes that are fixed in the program's text.
func MustNew[T Element](data []T, shape ...int) *Tensor {
	t, err := New(data, shape...)
	if err != nil {
		panic(err)
	}
	return t
}

// Vector returns a tensor of one dimension that shares data.
func Vector[T Element](data ...T) *Tensor {
	return &Tensor{dtype: dtypeOf[T](), shape: []int{len(data)}, data: bytesOf(data)}
}

// Scalar returns a tensor of no dimensions.
func Scalar[T Element](value T) *Tensor {
	return &Tensor{dtype: dtypeOf[T](), data: bytesOf([]T{value})}
}

// Zeros allocates a tensor.
func Zeros(dtype DType, shape ...int) (*Tensor, error) {
	size, err := byteSize(dtype, shape)
	if err != nil {
		return nil, err
	}
	return &Tensor{dtype: dtype, shape: slices.Clone(shape), data: alignedBytes(size)}, nil
}

// FromBytes returns a tensor over little-endian data. It shares data if that is aligned for dtype,
// and copies it otherwise.
func FromBytes(dtype DType, data []byte, shape ...int) (*Tensor, error) {
	size, err := byteSize(dtype, shape)
	if err != nil {
		return nil, err
	}
	if size != len(data) {
		return nil, fmt.Errorf("tensor: shape %v needs %d values of %v, got %.12g",
			shape, size/dtype.Size(), dtype, float64(len(data))/float64(dtype.Size()))
	}
	if uintptr(unsafe.Pointer(unsafe.SliceData(data)))%uintptr(dtype.Size()) != 0 {
		data = append(alignedBytes(size)[:0], data...)
	}
	return &Tensor{dtype: dtype, shape: slices.Clone(shape), data: data}, nil
}

// Data returns the tensor's own memory. It fails if the elements are not of type T.
func Data[T Element](t *Tensor) ([]T, error) {
	if t == nil {
		return nil, fmt.Errorf("tensor: want %v, got no tensor", dtypeOf[T]())
	}
	if want := dtypeOf[T](); t.dtype != want {
		return nil, fmt.Errorf("tensor: want %v, got %v", want, t)
	}
	return view[T](t), nil
}

// Float32s returns the values as float32: the tensor's own memory if that is its type, and a
// converted copy otherwise.
func (t *Tensor) Float32s() []float32 {
	if t.dtype == Float32 {
		return view[float32](t)
	}
	values := make([]float32, t.Len())
	for i := range values {
		values[i] = float32(t.At(i))
	}
	return values
}

// DType returns the element type.
func (t *Tensor) DType() DType { return t.dtype }

// Shape returns the dimensions. The caller must not change them.
func (t *Tensor) Shape() []int { return slices.Clip(t.shape) }

// Len returns the number of elements.
func (t *Tensor) Len() int { return len(t.data) / max(t.dtype.Size(), 1) }

// Bytes returns the tensor's own memory.
func (t *Tensor) Bytes() []byte { return t.data }

// Clone returns a copy with memory of its own.
func (t *Tensor) Clone() *Tensor {
	return &Tensor{dtype: t.dtype, shape: t.shape, data: append(alignedBytes(len(t.data))[:0], t.data...)}
}

// Reshape returns the same memory under another shape.
func (t *Tensor) Reshape(shape ...int) (*Tensor, error) {
	return FromBytes(t.dtype, t.data, shape...)
}

// Slice returns a view of the indices from start up to end along axis 0.
func (t *Tensor) Slice(start, end int) (*Tensor, error) {
	if len(t.shape) == 0 || start < 0 || end < start || end > t.shape[0] {
		return nil, fmt.Errorf("tensor: %v has no rows %d to %d", t, start, end)
	}
	stride := len(t.data) / max(t.shape[0], 1)
	shape := slices.Clone(t.shape)
	shape[0] = end - start
	return &Tensor{dtype: t.dtype, shape: shape, data: t.data[start*stride : end*stride : end*stride]}, nil
}

// String gives the type and shape, as in "float32[32 64]".
func (t *Tensor) String() string { return fmt.Sprintf("%v%v", t.dtype, t.shape) }

func byteSize(dtype DType, shape []int) (int, error) {
	size := dtype.Size()
	if size == 0 {
		return 0, fmt.Errorf("tensor: %v is not supported", dtype)
	}
	for _, dim := range shape {
		if dim < 0 {
			return 0, fmt.Errorf("tensor: shape %v has a negative dimension", shape)
		}
		if dim > 0 && size > maxBytes/dim {
			return 0, fmt.Errorf("tensor: shape %v is too large", shape)
		}
		size *= dim
	}
	return size, nil
}

func alignedBytes(size int) []byte { return bytesOf(make([]uint64, (size+7)/8))[:size:size] }

func bytesOf[T Element](data []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*dtypeOf[T]().Size())
}

func view[T Element](t *Tensor) []T {
	if len(t.data) == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(t.data))), t.Len())
}
