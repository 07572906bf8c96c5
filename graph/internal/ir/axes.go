package ir

// Between slices as ONNX does: bounds may count from the end, or lie beyond it.
func Between[T any](values []T, start, end int) []T {
	bound := func(i int) int {
		if i < 0 {
			i += len(values)
		}
		return max(0, min(i, len(values)))
	}
	return values[bound(start):max(bound(start), bound(end))]
}

// Inverse returns the order of the transpose that undoes another.
func Inverse(order []int) []int {
	inverted := make([]int, len(order))
	for i, axis := range order {
		inverted[axis] = i
	}
	return inverted
}

// Permuted returns the values for the axes of a transpose, given those for its source's. For an
// order, that is the order of the two transposes in a row. If either list is nil, it returns values.
func Permuted[T any](values []T, order []int) []T {
	if values == nil || order == nil {
		return values
	}
	permuted := make([]T, len(order))
	for i, axis := range order {
		permuted[i] = values[axis]
	}
	return permuted
}
