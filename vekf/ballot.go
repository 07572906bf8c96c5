package vekf

import (
	"math"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

const (
	// mostVote bounds a slope, as a multiple of its usual size.
	mostVote = 5
	// mostJump bounds a square, as a multiple of its running mean, so that one glitch is soon forgotten.
	mostJump = 100
)

// ballot turns the slopes of the loss in some settings into moves of their logarithms. Only a slope's
// size relative to its own past counts, so no unit of the loss or the weights matters.
type ballot struct {
	// gain is the weight of the newest slope in the running mean of their squares.
	gain  float64
	speed float64
}

// vote adds a slope to power, the running mean of its squares, and returns the move against it.
func (b ballot) vote(slope float64, power *float64) float64 {
	if slope == 0 || !contract.Finite(slope*slope) {
		return 0
	}
	if absorb(power, slope*slope, b.gain); *power == 0 {
		return 0
	}
	return -b.speed * clamp(slope/math.Sqrt(*power), -mostVote, mostVote)
}

// absorb adds a square to its running mean.
func absorb(mean *float64, square, gain float64) {
	if limit := mostJump * *mean; limit > 0 && square > limit {
		square = limit
	}
	*mean += gain * (square - *mean)
}

// clamp lets high win over low. It is faster than min and max, which must also order NaN and -0.
func clamp(x, low, high float64) float64 {
	if x < low {
		x = low
	}
	if x > high {
		return high
	}
	return x
}
