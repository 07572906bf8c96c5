package contract

import (
	"math"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
)

// Scale returns the size of a parameter's weights, against which a step is large or small: their root
// mean square, within limits. The lower limit stands in for a tensor that starts at 0.
func Scale[P ~parameter](each P) float64 {
	const largest, leastFanIn = 10, 16
	p := parameter(each)
	scale := math.Sqrt(kernel.SumSquares(p.Value) / float64(max(len(p.Value), 1)))
	if !(scale < largest) {
		return largest
	}
	fanIn := float64(leastFanIn)
	if p.FanIn > fanIn && Finite(p.FanIn) {
		fanIn = p.FanIn
	}
	return max(scale, 0.3/math.Sqrt(fanIn))
}

// Tolerance says how many times larger a step the parameter bears, relative to its [Scale], than a
// pretrained transformer's matrices do. Convolutions bear more. So do narrow matrices, which are heads
// and low-rank adapters.
func Tolerance[P ~parameter](each P) float64 {
	const convolution, narrow, leastWidth = 4, 48, 4
	p := parameter(each)
	switch isTable := p.FanIn == 1; {
	case len(p.Shape) < 2 || isTable:
		return 1
	case len(p.Shape) > 2:
		return convolution
	default:
		return 1 + narrow/float64(max(leastWidth, min(p.Shape[0], p.Shape[1])))
	}
}
