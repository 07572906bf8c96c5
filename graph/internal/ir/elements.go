package ir

// Elements returns the product of a shape.
func Elements(shape []int) int {
	count := 1
	for _, dim := range shape {
		count *= dim
	}
	return count
}
