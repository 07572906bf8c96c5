package store

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/x448/float16"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// Put stores a value as element i of row. It fails if the type cannot hold the value.
func Put(row []byte, dtype tensor.DType, i int, value float64) error {
	var bits uint64
	var fits bool
	switch dtype {
	case tensor.Float32:
		bits, fits = uint64(math.Float32bits(float32(value))), !(math.Abs(value) > math.MaxFloat32)
	case tensor.Float64:
		bits, fits = math.Float64bits(value), true
	case tensor.Float16:
		half := float16.Fromfloat32(float32(value))
		bits, fits = uint64(half.Bits()), !half.IsInf(0)
	case tensor.BFloat16:
		rounded, err := tensor.Scalar(value).Convert(dtype)
		if fits = err == nil; fits {
			bits = uint64(binary.LittleEndian.Uint16(rounded.Bytes()))
		}
	default:
		low, high := integerRange(dtype)
		bits, fits = uint64(int64(value)), value == math.Trunc(value) && low <= value && value <= high
	}
	if !fits {
		return fmt.Errorf("%v does not fit the type %v that the model takes", value, dtype)
	}
	switch size := dtype.Size(); size {
	case 1:
		row[i] = byte(bits)
	case 2:
		binary.LittleEndian.PutUint16(row[i*size:], uint16(bits))
	case 4:
		binary.LittleEndian.PutUint32(row[i*size:], uint32(bits))
	default:
		binary.LittleEndian.PutUint64(row[i*size:], bits)
	}
	return nil
}

// integerRange stops where a float64 can no longer tell neighbouring integers apart.
func integerRange(dtype tensor.DType) (low, high float64) {
	const exactBits = 53
	switch bits := 8 * dtype.Size(); dtype {
	case tensor.Bool:
		return 0, 1
	case tensor.Uint8, tensor.Uint16, tensor.Uint32, tensor.Uint64:
		return 0, float64(uint64(1)<<min(bits, exactBits) - 1)
	case tensor.Int64:
		return 1 - 1<<exactBits, 1<<exactBits - 1
	default:
		return -float64(uint64(1) << (bits - 1)), float64(uint64(1)<<(bits-1) - 1)
	}
}
