package ir

import "github.com/onnxtrain/onnxtrain/tensor"

// Const returns a constant that shares data.
func Const(data *tensor.Tensor) *Value {
	shape := append([]int{}, data.Shape()...)
	return &Value{Const: data, Facts: Facts{DType: data.DType(), Shape: shape, Seen: shape}}
}

// Float returns a float32 constant of no dimensions.
func Float(value float64) *Value { return Const(tensor.Scalar(float32(value))) }

// Floats returns a float32 constant of one dimension.
func Floats(values ...float64) *Value { return Const(tensor.Vector(convert[float32](values)...)) }

// Int returns an int64 constant of no dimensions.
func Int(value int) *Value { return Const(tensor.Scalar(int64(value))) }

// Ints returns an int64 constant of one dimension.
func Ints(values ...int) *Value { return Const(tensor.Vector(convert[int64](values)...)) }

// IntsOf returns the elements of a tensor of integers or booleans.
func IntsOf(data *tensor.Tensor) []int {
	if exact, err := tensor.Data[int64](data); err == nil {
		return convert[int](exact)
	}
	values := make([]int, data.Len())
	for i := range values {
		values[i] = int(data.At(i))
	}
	return values
}

// Span returns the integers from start up to end.
func Span(start, end int) []int {
	values := make([]int, max(end-start, 0))
	for i := range values {
		values[i] = start + i
	}
	return values
}

type number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

func convert[To, From number](values []From) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = To(value)
	}
	return converted
}
