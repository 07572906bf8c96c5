package tensor

import (
	"cmp"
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
	// text holds the elements of a String tensor, which has no data.
	text []string
}

// New returns a tensor that shares data. It fails unless shape has len(data) elements.
func New[T Element](data []T, shape ...int) (*Tensor, error) {
	if text, ok := any(data).([]string); ok {
		return newText(text, shape)
	}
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
func Vector[T Element](data ...T) *Tensor { return MustNew(data, len(data)) }

// Scalar returns a tensor of no dimensions.
func Scalar[T Element](value T) *Tensor { return MustNew([]T{value}) }

// Zeros allocates a tensor.
func Zeros(dtype DType, shape ...int) (*Tensor, error) {
	count, err := elements(dtype, shape)
	if err != nil {
		return nil, err
	}
	if dtype == String {
		return newText(make([]string, count), shape)
	}
	return &Tensor{dtype: dtype, shape: slices.Clone(shape), data: alignedBytes(count * dtype.Size())}, nil
}

// FromBytes returns a tensor over little-endian data. It shares data if that is aligned for dtype,
// and copies it otherwise. Strings are copied, from the form that [Tensor.Bytes] gives.
func FromBytes(dtype DType, data []byte, shape ...int) (*Tensor, error) {
	if dtype == String {
		return decodeText(data, shape)
	}
	count, err := elements(dtype, shape)
	if err != nil {
		return nil, err
	}
	size := count * dtype.Size()
	if size != len(data) {
		return nil, fmt.Errorf("tensor: shape %v needs %d values of %v, got %.12g",
			shape, count, dtype, float64(len(data))/float64(dtype.Size()))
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
	if text, ok := any(t.text).([]T); ok {
		return text, nil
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
func (t *Tensor) Len() int { return len(t.data)/max(t.dtype.Size(), 1) + len(t.text) }

// Bytes returns the tensor's own memory. For strings it is a copy, in which each follows its
// length as a little-endian uint32.
func (t *Tensor) Bytes() []byte {
	if t.dtype == String {
		return encodeText(t.text)
	}
	return t.data
}

// Clone returns a copy with memory of its own.
func (t *Tensor) Clone() *Tensor {
	return &Tensor{dtype: t.dtype, shape: t.shape, data: append(alignedBytes(len(t.data))[:0], t.data...), text: slices.Clone(t.text)}
}

// Reshape returns the same memory under another shape.
func (t *Tensor) Reshape(shape ...int) (*Tensor, error) {
	if t.dtype == String {
		return newText(t.text, shape)
	}
	return FromBytes(t.dtype, t.data, shape...)
}

// String gives the type and shape, as in "float32[32 64]".
func (t *Tensor) String() string { return fmt.Sprintf("%v%v", t.dtype, t.shape) }

// Elements returns the product of a shape's dimensions. It checks neither their signs nor for overflow.
func Elements(shape []int) int {
	count := 1
	for _, dim := range shape {
		count *= dim
	}
	return count
}

// elements returns how many elements a shape has, if a tensor of that shape and type can exist.
func elements(dtype DType, shape []int) (int, error) {
	if !dtype.Supported() {
		return 0, fmt.Errorf("tensor: %v is not supported", dtype)
	}
	count, most := 1, maxBytes/cmp.Or(dtype.Size(), int(unsafe.Sizeof("")))
	for _, dim := range shape {
		if dim < 0 {
			return 0, fmt.Errorf("tensor: shape %v has a negative dimension", shape)
		}
		if dim > 0 && count > most/dim {
			return 0, fmt.Errorf("tensor: shape %v is too large", shape)
		}
		count *= dim
	}
	return count, nil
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
