package vekf

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

const (
	// The static variance starts at so many times its setting, and the drift variances at so many times theirs.
	staticStart, driftStart = 2, 0.5
	// levelSpeed moves a level's logarithm, and riseSpeed favours a higher level a little.
	levelSpeed, riseSpeed = 0.02, 1.15
	// These bound the logarithm of a level over its start.
	leastLogStatic, leastLogDrift, mostLogLevel = -3, -7, 4
	// That logarithm may reach 1 after so many steps. The first steps always ask for more, and a
	// pretrained model would not survive it.
	openingSteps = 200
	// staticHorizon is how many steps ahead the static level is judged. It follows the drift component
	// that remembers about as long, whose mean is a trace of the static one's recent steps.
	staticHorizon = 300
)

// levels holds a factor on the variance of each component, which all tensors share.
type levels struct {
	// changes holds the factors by which the values changed, until the beliefs follow.
	changes []float64
	// ceilings bounds logs at the next move.
	ceilings []float64
	// The rest is saved. logs holds the logarithm of each value over its start.
	values, logs, slopePowers []float64
}

func newLevels(f *filter) levels {
	count := len(f.ladder)
	l := levels{
		changes: slices.Repeat([]float64{1}, count), ceilings: make([]float64, count), values: f.state.Scalars(tunerState+"levels", count),
		logs: f.state.Scalars(contract.Learned+"log_levels", count), slopePowers: f.state.Scalars(tunerState+"slope_powers", count),
	}
	fill(l.values, 1)
	return l
}

// learn takes a row of slopes for each tensor. The static level moves as the guide's does.
func (l *levels) learn(round ballot, slopes []float64, guide int) {
	for i := 1; i < len(l.logs); i++ {
		var slope float64
		for at := i; at < len(slopes); at += len(l.logs) {
			slope += slopes[at]
		}
		move := levelSpeed * round.vote(slope/l.values[i], &l.slopePowers[i])
		if move > 0 {
			move *= riseSpeed
		}
		if l.logs[i] += move; i == guide {
			l.logs[0] += move
		}
	}
}

// restart raises the levels that have fallen below their start.
func (l *levels) restart() {
	for i := range l.logs {
		l.logs[i] = max(l.logs[i], 0)
	}
}

// move sets the values from what has been learned.
func (l *levels) move() {
	start, floor := float64(staticStart), float64(leastLogStatic)
	for i := range l.logs {
		l.logs[i] = clamp(l.logs[i], floor, l.ceilings[i])
		level := start * math.Exp(l.logs[i])
		l.changes[i], l.values[i] = change(l.values[i], level), level
		start, floor = driftStart, leastLogDrift
	}
}
