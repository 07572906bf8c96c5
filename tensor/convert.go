package tensor

import (
	"fmt"
	"math"

	"github.com/x448/float16"
)

// At returns element i, counted in row-major order, as a float64. True is 1, and a string is NaN.
// Like indexing a slice, it panics if i is out of range.
func (t *Tensor) At(i int) float64 {
	switch t.dtype {
	case Float32:
		return float64(view[float32](t)[i])
	case Float64:
		return view[float64](t)[i]
	case Float16:
		return float64(float16.Frombits(view[uint16](t)[i]).Float32())
	case BFloat16:
		return float64(math.Float32frombits(uint32(view[uint16](t)[i]) << 16))
	case String:
		_ = t.text[i]
		return math.NaN()
	case Uint64:
		return float64(view[uint64](t)[i])
	default:
		return float64(t.integerAt(i))
	}
}

// Convert returns the values as another type, or t itself if it has that type. Floats are rounded
// to nearest. A value that does not fit, such as 1.5 as an integer or 1e6 as a float16, is an error.
func (t *Tensor) Convert(dtype DType) (*Tensor, error) {
	if dtype == t.dtype {
		return t, nil
	}
	if dtype == String || t.dtype == String {
		return nil, fmt.Errorf("tensor: %v cannot be converted to %v", t, dtype)
	}
	out, err := Zeros(dtype, t.shape...)
	if err != nil {
		return nil, err
	}
	for i := range t.Len() {
		value := t.At(i)
		switch {
		case dtype.IsFloat():
			out.setFloat(i, value)
		case t.dtype.IsFloat():
			out.setInteger(i, value, int64(value))
		default:
			out.setInteger(i, value, t.integerAt(i))
		}
		got := out.At(i)
		overflowed := math.IsInf(got, 0) && !math.IsInf(value, 0)
		if overflowed || !dtype.IsFloat() && got != value {
			return nil, fmt.Errorf("tensor: element %d is %v, which does not fit %v", i, value, dtype)
		}
	}
	return out, nil
}

func (t *Tensor) integerAt(i int) int64 {
	switch t.dtype {
	case Int8:
		return int64(view[int8](t)[i])
	case Int16:
		return int64(view[int16](t)[i])
	case Int32:
		return int64(view[int32](t)[i])
	case Int64, Uint64:
		return view[int64](t)[i]
	case Uint16:
		return int64(view[uint16](t)[i])
	case Uint32:
		return int64(view[uint32](t)[i])
	case Bool:
		return int64(min(t.data[i], 1))
	default:
		return int64(t.data[i])
	}
}

// setInteger takes the value twice because a float64 cannot hold every int64.
func (t *Tensor) setInteger(i int, value float64, exact int64) {
	switch {
	case t.dtype == Bool:
		if value != 0 {
			t.data[i] = 1
		}
	case t.dtype.Size() == 1:
		t.data[i] = byte(exact)
	case t.dtype.Size() == 2:
		view[int16](t)[i] = int16(exact)
	case t.dtype.Size() == 4:
		view[int32](t)[i] = int32(exact)
	default:
		view[int64](t)[i] = exact
	}
}

func (t *Tensor) setFloat(i int, value float64) {
	switch t.dtype {
	case Float32:
		view[float32](t)[i] = float32(value)
	case Float16:
		view[uint16](t)[i] = float16.Fromfloat32(float32(value)).Bits()
	case BFloat16:
		view[uint16](t)[i] = bfloat16Bits(float32(value))
	default:
		view[float64](t)[i] = value
	}
}

func bfloat16Bits(value float32) uint16 {
	bits := math.Float32bits(value)
	if math.IsNaN(float64(value)) {
		return uint16(bits>>16) | 0x40
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16) // ties go to even
}
