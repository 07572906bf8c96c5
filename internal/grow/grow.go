// Package grow lengthens one axis of a tensor, as when a classifier gains classes.
package grow

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// Places returns where each element of a tensor lies once an axis has so many more entries at its end.
func Places(shape []int, axis, added int) []int {
	inner := tensor.Elements(shape[axis+1:])
	places, block := make([]int, tensor.Elements(shape)), shape[axis]*inner
	for i := range places {
		places[i] = i + i/block*added*inner
	}
	return places
}

// ByMean returns a float tensor with more entries at the end of an axis, each the mean of those before.
func ByMean(t *tensor.Tensor, axis, added int) (*tensor.Tensor, error) {
	shape := slices.Clone(t.Shape())
	length, inner := shape[axis], tensor.Elements(shape[axis+1:])
	shape[axis] += added
	values, sums := make([]float64, 0, tensor.Elements(shape)), make([]float64, inner)
	for start := 0; start < t.Len(); start += length * inner {
		clear(sums)
		for i := range length * inner {
			values = append(values, t.At(start+i))
			sums[i%inner] += t.At(start + i)
		}
		for i := range added * inner {
			values = append(values, sums[i%inner]/float64(length))
		}
	}
	return tensor.MustNew(values, shape...).Convert(t.DType())
}
