package kernel

import "math"

// The state of a dead unit decays towards zero, and arithmetic on subnormal numbers is many times
// slower. The updates therefore store 0 for anything below tinyState, which is high enough that its
// product with a gain of 1e-5 is still normal. The assembly files repeat both limits.
const (
	tinyState = 0x1p-108
	// tinyGradient is the smallest gradient whose square reaches tinyState.
	tinyGradient = 0x1p-54
)

// Flush returns x, or 0 if x is too small to keep as an optimizer's state.
func Flush(x float32) float32 { return flush(x, tinyState) }

// FlushGradient returns g, or 0 if the square of g is too small to keep.
func FlushGradient(g float32) float32 { return flush(g, tinyGradient) }

func flush(x, limit float32) float32 {
	const signBit = 1 << 31
	if math.Float32bits(x)&^signBit < math.Float32bits(limit) {
		return 0
	}
	return x
}
