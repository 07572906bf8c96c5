package ir

import "github.com/onnxtrain/onnxtrain/tensor"

// The sizes that dynamic axes are taken to have where a rule chooses among equivalent forms. The
// sizes of the first batch would be better guesses, but forms round differently, and a resumed
// run must compute the same bits whichever batch it starts on.
const (
	typicalBatch  = 16
	typicalLength = 64
)

// Typical returns the product of the sizes of the axes from start up to end, for choosing a form.
func (v *Value) Typical(start, end int) int {
	count := 1
	for axis := start; axis < end; axis++ {
		switch {
		case v.Shape[axis] != tensor.Dynamic:
			count *= v.Shape[axis]
		case axis == 0:
			count *= typicalBatch
		default:
			count *= typicalLength
		}
	}
	return count
}
