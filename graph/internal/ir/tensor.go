package ir

import (
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// TensorFromProto returns a stored tensor, sharing its memory where the encoding allows. External
// data must have been loaded into it.
func TensorFromProto(stored *onnxpb.TensorProto) (*tensor.Tensor, error) {
	data, err := storedBytes(stored)
	if err != nil {
		return nil, fmt.Errorf("tensor %q: %w", stored.GetName(), err)
	}
	t, err := tensor.FromBytes(tensor.DType(stored.GetDataType()), data, convert[int](stored.Dims)...)
	if err != nil {
		return nil, fmt.Errorf("tensor %q: %w", stored.GetName(), err)
	}
	return t, nil
}

// TensorToProto returns a stored tensor that shares t's memory.
func TensorToProto(name string, t *tensor.Tensor) *onnxpb.TensorProto {
	return &onnxpb.TensorProto{
		Name:     &name,
		DataType: new(int32(t.DType())),
		Dims:     convert[int64](t.Shape()),
		RawData:  t.Bytes(),
	}
}

func storedBytes(stored *onnxpb.TensorProto) ([]byte, error) {
	if len(stored.RawData) > 0 {
		return stored.RawData, nil
	}
	if stored.GetDataLocation() == onnxpb.TensorProto_EXTERNAL {
		return nil, errors.New("its external data is not loaded")
	}
	switch dtype := tensor.DType(stored.GetDataType()); {
	case dtype == tensor.Float32:
		return tensor.Vector(stored.FloatData...).Bytes(), nil
	case dtype == tensor.Float64:
		return tensor.Vector(stored.DoubleData...).Bytes(), nil
	case dtype == tensor.Int64:
		return tensor.Vector(stored.Int64Data...).Bytes(), nil
	case dtype == tensor.Uint64:
		return tensor.Vector(stored.Uint64Data...).Bytes(), nil
	case dtype == tensor.Uint32:
		return tensor.Vector(convert[uint32](stored.Uint64Data)...).Bytes(), nil
	case dtype.Size() == 2:
		return tensor.Vector(convert[uint16](stored.Int32Data)...).Bytes(), nil
	case dtype.Size() == 1:
		return convert[uint8](stored.Int32Data), nil
	default:
		return tensor.Vector(stored.Int32Data...).Bytes(), nil
	}
}

// constantFromProto keeps the element types that a tensor cannot hold as they are stored.
func constantFromProto(stored *onnxpb.TensorProto) (*Value, error) {
	if dtype := tensor.DType(stored.GetDataType()); dtype.Size() == 0 {
		return &Value{Opaque: stored, Facts: Facts{DType: dtype, Shape: convert[int](stored.Dims)}}, nil
	}
	data, err := TensorFromProto(stored)
	if err != nil {
		return nil, err
	}
	return Const(data), nil
}

// constantFromSparse accepts both index forms: one flat position per value, or one coordinate row.
func constantFromSparse(stored *onnxpb.SparseTensorProto) (*Value, error) {
	if stored.GetValues() == nil || stored.GetIndices() == nil {
		return nil, errors.New("a sparse tensor lacks its values or indices")
	}
	values, err := TensorFromProto(stored.Values)
	if err != nil {
		return nil, err
	}
	indices, err := TensorFromProto(stored.Indices)
	if err != nil {
		return nil, err
	}
	dense, err := tensor.Zeros(values.DType(), convert[int](stored.Dims)...)
	if err != nil {
		return nil, err
	}
	extents := dense.Shape()
	if len(indices.Shape()) == 1 {
		extents = []int{dense.Len()}
	}
	coordinates, size := IntsOf(indices), values.DType().Size()
	if len(coordinates) != values.Len()*len(extents) || dense.Len() < values.Len() {
		return nil, fmt.Errorf("sparse tensor %q: indices %v do not fit values %v", stored.Values.GetName(), indices, values)
	}
	for i := range values.Len() {
		position := 0
		for axis, extent := range extents {
			coordinate := coordinates[i*len(extents)+axis]
			if coordinate < 0 || coordinate >= extent {
				return nil, fmt.Errorf("sparse tensor %q: index %d is out of range", stored.Values.GetName(), coordinate)
			}
			position = position*extent + coordinate
		}
		copy(dense.Bytes()[position*size:], values.Bytes()[i*size:(i+1)*size])
	}
	return Const(dense), nil
}
