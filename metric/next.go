package metric

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/tensor"
)

const (
	// The errors' present size is a mix of their means over about recentRows and usualRows.
	recentRows, usualRows, recentShare = 15, 300, 0.6
	// A margin is at most reach times the largest of the latest errors, of which it takes reachRows
	// times as many as its level needs. After a jump, the size and the ratios would otherwise both count it.
	reach, reachRows = 1.5, 11
	// A miss widens the margin by about missSpeed, and hits narrow it. Labels that are slowAge rows late halve that.
	missSpeed, slowAge = 0.1, 20
	// ageRows is about how many rows the mean age of labels covers.
	ageRows = 100
	// minSpread keeps an error finite when it is divided by its spread.
	minSpread = 1e-30
)

// AddServed is [Errors.Add] for a stream. Age is how many targets came between this answer and its own.
// Spread is the deviation that the model gave its answer, in any unit, or 0 if it gave none.
func (e *Errors) AddServed(predictions, target *tensor.Tensor, age int64, spread float64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.add(predictions, target) == 0 {
		return
	}
	rows := len(e.columns[0])
	e.age += (float64(max(age, 0)) - e.age) / float64(max(min(rows, ageRows), 1))
	if len(e.columns) != 1 || target.Len() != 1 {
		e.spreads = nil
		return
	}
	if !(spread >= minSpread && spread <= math.MaxFloat32) {
		if len(e.spreads) == 0 {
			return
		}
		spread = float64(e.spreads[len(e.spreads)-1])
	}
	e.spreads = append(e.spreads[max(len(e.spreads)+1-rows, 0):], float32(spread))
}

// HasSpreads reports whether [Errors.NextMargins] needs the next answer's spread.
func (e *Errors) HasSpreads() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.spreads) > 0
}

// NextMargins is [Errors.Margins] for the very next answer of a stream, whose spread may be 0 if it is unknown.
//
// It follows the errors' size from row to row. Each error counts as a multiple of the size that was known
// when its answer was given, so the margin also allows for how fast that size has been changing.
func (e *Errors) NextMargins(level, spread float64) ([]float64, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	needed, err := e.check(level)
	if err != nil {
		return nil, err
	}
	margins, age := make([]float64, len(e.columns)), int(min(math.Round(e.age), KeptErrors))
	for i, column := range e.columns {
		sizes, unit := make([]float64, len(column)), 1.0
		for row, size := range column {
			sizes[row] = float64(size)
		}
		if first := len(sizes) - len(e.spreads); spread > 0 && len(e.spreads) >= needed && first >= 0 {
			sizes, unit = sizes[first:], spread
			for row := range sizes {
				sizes[row] /= float64(e.spreads[row])
			}
		}
		ratios, present := againstRecent(sizes, age)
		largest := slices.Max(sizes[max(len(sizes)-reachRows*max(needed, 9), 0):])
		margins[i] = unit * min(present*trackedQuantile(ratios, level, age), reach*largest)
	}
	return margins, nil
}

// againstRecent divides each size by the mean size as it was known age rows before. It also returns the present mean.
func againstRecent(sizes []float64, age int) (ratios []float64, present float64) {
	const least = 1e-100 // keeps the ratios finite after errors of 0
	means, ratios := make([]float64, len(sizes)), make([]float64, len(sizes))
	var recent, usual float64
	for row, size := range sizes {
		recent += (size - recent) / float64(min(row+1, recentRows))
		usual += (size - usual) / float64(min(row+1, usualRows))
		means[row] = max(recentShare*recent+(1-recentShare)*usual, least)
		known := row - 1 - age
		if known < 0 {
			known = max(row-1, 0)
		}
		ratios[row] = size / means[known]
	}
	return ratios, means[len(means)-1]
}

// trackedQuantile starts from the ratios' quantile, and goes through them in order. It rises at each one
// that it would have missed as it was age rows before, and falls at the others, so that the misses keep to their share.
func trackedQuantile(ratios []float64, level float64, age int) float64 {
	start, speed := slices.Sorted(slices.Values(ratios))[rankOf(level, len(ratios))], missSpeed/(1+float64(age)/slowAge)
	rise, fall := math.Exp(speed*level), math.Exp(speed*(level-1))
	bounds := append(make([]float64, 0, len(ratios)+1), start)
	for row, ratio := range ratios {
		change := fall
		if ratio > bounds[max(row-age, 0)] {
			change = rise
		}
		bounds = append(bounds, change*bounds[row])
	}
	return bounds[len(ratios)]
}
