package ir

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// Dims returns v's shape as an int64 vector: a constant if it is static, or else read at run time.
func (v *Value) Dims() *Value {
	if v.Static() {
		return Ints(v.Shape...)
	}
	return Op("Shape", v)
}

// DimRange returns the dimensions from start up to end, counted from 0, as an int64 vector.
func (v *Value) DimRange(start, end int) *Value {
	if start >= end {
		return Ints()
	}
	if v.Shape != nil && !slices.Contains(v.Shape[start:end], tensor.Dynamic) {
		return Ints(v.Shape[start:end]...)
	}
	return Op("Shape", v).With("start", start).With("end", end)
}

// Dim returns the size of an axis as an int64 vector of one element.
func (v *Value) Dim(axis int) *Value {
	if v.Shape != nil {
		axis = v.Axis(axis)
	}
	if axis == -1 {
		return Op("Shape", v).With("start", -1)
	}
	return v.DimRange(axis, axis+1)
}

// Count returns the product of the sizes of some axes as an int64 vector of one element.
func (v *Value) Count(axes ...int) *Value {
	count := Ints(1)
	for i, axis := range axes {
		if i == 0 {
			count = v.Dim(axis)
		} else {
			count = count.Mul(v.Dim(axis))
		}
	}
	return count
}

// Scalar returns a value of one element with no dimensions.
func (v *Value) Scalar() *Value {
	if data := v.Constant(); data != nil {
		if scalar, err := data.Reshape(); err == nil {
			return Const(scalar)
		}
	}
	return v.Reshape(Ints())
}

// Reshape returns v under a shape in which -1 is inferred, and 0 is a size like any other.
func (v *Value) Reshape(shape *Value) *Value {
	if dims, ok := shape.ConstInts(); ok && !slices.Contains(dims, 0) {
		return v.ReshapeTo(dims...)
	}
	return Op("Reshape", v, shape).With("allowzero", 1)
}

// ReshapeTo returns v under a shape in which -1 is inferred, and 0 keeps v's size on that axis.
func (v *Value) ReshapeTo(dims ...int) *Value {
	if v.Static() && slices.Equal(v.Shape, dims) {
		return v
	}
	return Op("Reshape", v, Ints(dims...))
}

// ReshapeLike returns v under the shape of w.
func (v *Value) ReshapeLike(w *Value) *Value {
	dynamic := 0
	for _, dim := range w.Shape {
		if dim == tensor.Dynamic {
			dynamic++
		}
	}
	if dynamic == 1 && !slices.Contains(w.Shape, 0) {
		return v.ReshapeTo(w.Shape...)
	}
	return v.Reshape(w.Dims())
}

// After returns v, but only once w has been computed. It copies nothing.
func (v *Value) After(w *Value) *Value {
	nothing := w.ReshapeTo(-1).Slice(0, 0, 0).Cast(tensor.Int64)
	return v.Reshape(Concat(0, v.Dims(), nothing))
}

// Flatten returns v as a matrix whose rows are the axes before the given one.
func (v *Value) Flatten(axis int) *Value {
	if v.Rank() == 2 && v.Axis(axis) == 1 {
		return v
	}
	return Op("Flatten", v).With("axis", axis)
}

// Expand broadcasts v against a shape.
func (v *Value) Expand(shape *Value) *Value { return Op("Expand", v, shape) }

// Unsqueeze inserts axes of size 1.
func (v *Value) Unsqueeze(axes ...int) *Value { return v.alongAxes("Unsqueeze", axes) }

// Squeeze removes axes of size 1.
func (v *Value) Squeeze(axes ...int) *Value { return v.alongAxes("Squeeze", axes) }

// Sum adds along axes and drops them. With no axes it returns v.
func (v *Value) Sum(axes ...int) *Value { return v.Reduce("ReduceSum", false, axes...) }

// SumKeep adds along axes and keeps them with size 1. With no axes it returns v.
func (v *Value) SumKeep(axes ...int) *Value { return v.Reduce("ReduceSum", true, axes...) }

// MeanKeep averages along axes and keeps them with size 1. With no axes it returns v.
func (v *Value) MeanKeep(axes ...int) *Value { return v.Reduce("ReduceMean", true, axes...) }

// SumAll adds every element, and returns a value of no dimensions.
func (v *Value) SumAll() *Value { return Op("ReduceSum", v).With("keepdims", 0) }

// Reduce applies a reduction, such as ReduceMax, along axes. With no axes it returns v.
func (v *Value) Reduce(op string, keep bool, axes ...int) *Value {
	reduced := v.alongAxes(op, axes)
	if len(axes) > 0 && !keep {
		reduced.With("keepdims", 0)
	}
	return reduced
}

func (v *Value) alongAxes(op string, axes []int) *Value {
	if len(axes) == 0 {
		return v
	}
	return Op(op, v, Ints(axes...))
}

// Transpose returns a value whose axis i is v's axis order[i].
func (v *Value) Transpose(order ...int) *Value {
	if inner := v.From("Transpose"); inner != nil && len(inner.Ints("perm")) == len(order) {
		v, order = inner.In(0), Permuted(inner.Ints("perm"), order)
	}
	if slices.IsSorted(order) {
		return v
	}
	return Op("Transpose", v).With("perm", slices.Clone(order))
}

// Slice returns the indices from start up to end along an axis. Negative ones count from the end.
func (v *Value) Slice(axis, start, end int) *Value {
	return Op("Slice", v, Ints(start), Ints(end), Ints(axis))
}

// Gather returns the entries at indices along an axis.
func (v *Value) Gather(axis int, indices *Value) *Value {
	return Op("Gather", v, indices).With("axis", axis)
}

// Split cuts v along an axis into parts of the given sizes.
func (v *Value) Split(axis int, sizes ...int) []*Value {
	return NewNode("Split", v, Ints(sizes...)).With("axis", axis).Outs(len(sizes))
}

// Concat joins values along an axis. Constant int64 vectors give a constant.
func Concat(axis int, values ...*Value) *Value {
	if len(values) == 1 {
		return values[0]
	}
	var joined []int
	for _, v := range values {
		if v.DType != tensor.Int64 || v.Rank() != 1 || v.Constant() == nil {
			return Op("Concat", values...).With("axis", axis)
		}
		joined = append(joined, IntsOf(v.Constant())...)
	}
	return Ints(joined...)
}

// Full returns a float32 value of the given shape that holds one number throughout.
func Full(shape *Value, fill float64) *Value {
	return Op("ConstantOfShape", shape).With("value", tensor.Vector(float32(fill)))
}

// ZerosLike returns float32 zeros in the shape of v.
func ZerosLike(v *Value) *Value { return Full(v.Dims(), 0) }

// Iota returns the int64 vector from 0 up to count, which has one element.
func Iota(count *Value) *Value { return Op("Range", Int(0), count.Scalar(), Int(1)) }
