package weights

import (
	"math"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// longAxes counts the dimensions that are above 1. A bias or a gain has at most one.
func longAxes(shape []int) int {
	count := 0
	for _, dim := range shape {
		if dim > 1 {
			count++
		}
	}
	return count
}

// maskFloor is the mildest value that models add to hide a position from Softmax.
const maskFloor = -100

// looksLikeMask reports whether values holds only 0, 1 and what stands for minus infinity, and more
// than one of those.
func looksLikeMask(values []float32) bool {
	varied := false
	for _, v := range values {
		if v != 0 && v != 1 && v > maskFloor {
			return false
		}
		varied = varied || v != values[0]
	}
	return varied
}

// allFinite has no branch for each value, since it reads a whole model.
func allFinite(values []float32) bool {
	const exponent, carryOne, carried = 0x7f800000, 0x00800000, 0x80000000
	var carries uint32
	for _, v := range values {
		carries |= math.Float32bits(v)&exponent + carryOne
	}
	return carries&carried == 0
}

// looksSinusoidal reports whether a table holds sines and cosines of positions: its rows all have
// the norm of paired sines and cosines, or it is all within ±1 and starts, at position 0, with a row
// of zeros and ones.
func looksSinusoidal(table *tensor.Tensor) bool {
	shape, values := table.Shape(), table.Float32s()
	if longAxes(shape) < 2 || len(values) == 0 {
		return false
	}
	width := shape[len(shape)-1]
	paired, startsAtZero, hasOne := true, true, false
	for start := 0; start < len(values) && (paired || startsAtZero); start += width {
		squares := 0.0
		for _, v := range values[start : start+width] {
			if v < -1 || v > 1 {
				return false
			}
			squares += float64(v) * float64(v)
			startsAtZero = startsAtZero && (start > 0 || v == 0 || v == 1)
			hasOne = hasOne || v > 0.99
		}
		paired = paired && math.Abs(2*squares/float64(width)-1) < 2e-3
	}
	return paired || startsAtZero && hasOne && followsCircle(values[width:2*width])
}

// followsCircle reports whether the row of position 1 starts with sin(1) or cos(1). That tells a
// table of sines from an embedding whose first row is padding.
func followsCircle(row []float32) bool {
	first := float64(row[0])
	return math.Abs(first-math.Sin(1)) < 1e-3 || math.Abs(first-math.Cos(1)) < 1e-3
}
