package ir

import (
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func decode(stored *onnxpb.TensorProto) (*tensor.Tensor, error) {
	data, err := onnxfile.Decode(stored)
	if err != nil {
		return nil, fmt.Errorf("tensor %q: %w", stored.GetName(), err)
	}
	return data, nil
}

// constantFromProto keeps the element types that a tensor cannot hold as they are stored.
func constantFromProto(stored *onnxpb.TensorProto) (*Value, error) {
	if dtype := tensor.DType(stored.GetDataType()); dtype.Size() == 0 {
		return &Value{Opaque: stored, Facts: Facts{DType: dtype, Shape: convert[int](stored.Dims)}}, nil
	}
	data, err := decode(stored)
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
	values, err := decode(stored.Values)
	if err != nil {
		return nil, err
	}
	indices, err := decode(stored.Indices)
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
