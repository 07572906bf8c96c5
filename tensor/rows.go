package tensor

import (
	"fmt"
	"slices"
)

// Slice returns a view of the indices from start up to end along axis 0.
func (t *Tensor) Slice(start, end int) (*Tensor, error) {
	if len(t.shape) == 0 || start < 0 || end < start || end > t.shape[0] {
		return nil, fmt.Errorf("tensor: %v has no rows %d to %d", t, start, end)
	}
	shape := slices.Clone(t.shape)
	shape[0] = end - start
	return &Tensor{dtype: t.dtype, shape: shape, data: rows(t.data, t.shape[0], start, end), text: rows(t.text, t.shape[0], start, end)}, nil
}

func rows[T any](all []T, count, start, end int) []T {
	stride := len(all) / max(count, 1)
	return all[start*stride : end*stride : end*stride]
}

// Take returns a copy of the entries at these indices along an axis.
func (t *Tensor) Take(axis int, indices []int) (*Tensor, error) {
	if axis < 0 || axis >= len(t.shape) {
		return nil, fmt.Errorf("tensor: %v has no axis %d", t, axis)
	}
	if at := slices.IndexFunc(indices, func(index int) bool { return index < 0 || index >= t.shape[axis] }); at >= 0 {
		return nil, fmt.Errorf("tensor: %v has no index %d on axis %d", t, indices[at], axis)
	}
	shape := slices.Clone(t.shape)
	shape[axis] = len(indices)
	taken, err := Zeros(t.dtype, shape...)
	if err != nil || taken.Len() == 0 {
		return taken, err
	}
	blocks, _ := elements(t.dtype, shape[:axis])
	for block := range blocks {
		for i, index := range indices {
			to, from := block*len(indices)+i, block*t.shape[axis]+index
			copy(rows(taken.data, blocks*len(indices), to, to+1), rows(t.data, blocks*t.shape[axis], from, from+1))
			copy(rows(taken.text, blocks*len(indices), to, to+1), rows(t.text, blocks*t.shape[axis], from, from+1))
		}
	}
	return taken, nil
}

// Copy writes src's elements into dst, which must have the same type and as many elements.
func Copy(dst, src *Tensor) error {
	if dst.dtype != src.dtype || dst.Len() != src.Len() {
		return fmt.Errorf("tensor: %v cannot be copied into %v", src, dst)
	}
	copy(dst.data, src.data)
	copy(dst.text, src.text)
	return nil
}
