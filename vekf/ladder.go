package vekf

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

const (
	// maxTimescales is far more than a 1/f spectrum needs: 64 octaves span every length of time.
	maxTimescales = 64
	// maxVariance keeps a variance times a gradient within float32.
	maxVariance = 1e15
)

func defaultLadder() []float64 { return []float64{8, 64, 512, 4096, 32768} }

// ShortLadder returns three timescales that do about as well as the default five, in two thirds
// of the memory.
func ShortLadder() []float64 { return []float64{16, 256, 4096} }

// ladder holds the timescales of a weight's components, slowest first. The first is infinite.
type ladder []float64

func newLadder(timescales []float64) (ladder, error) {
	if len(timescales) > maxTimescales {
		return nil, fmt.Errorf("there are %d timescales, and the limit is %d", len(timescales), maxTimescales)
	}
	for i, tau := range timescales {
		if !(tau > 0) || !contract.Finite(tau) || i > 0 && tau <= timescales[i-1] {
			return nil, fmt.Errorf("timescales must be finite, above 0 and increasing, got %v", timescales)
		}
	}
	l := append(slices.Clone(timescales), math.Inf(1))
	slices.Reverse(l)
	return l, nil
}

// label names component i in reports and saved states.
func (l ladder) label(i int) string {
	if i == 0 {
		return "static"
	}
	return strconv.FormatFloat(l[i], 'f', -1, 64)
}

// shares reports each component's part of the total.
func (l ladder) shares(amounts []float64) map[string]float64 {
	total := sum(amounts)
	report := make(map[string]float64, len(l))
	for i, amount := range amounts {
		if total > 0 {
			amount /= total
		}
		report["share/"+l.label(i)] = amount
	}
	return report
}

// leak returns the part of a component that decays in the given time. Unlike 1-exp(-x), it keeps
// its precision on slow timescales.
func leak(elapsed, tau float64) float64 {
	if math.IsInf(tau, 1) {
		return 0
	}
	return -math.Expm1(-elapsed / tau)
}

// prior is what the Kalman filters believe before they see data.
type prior struct {
	ladder ladder
	// variances holds each component's stationary variance at a fan-in of 1.
	variances []float64
	noise     float64
}

func newPrior(timescales []float64, static, drift, noise float64) (prior, error) {
	l, err := newLadder(timescales)
	err = cmp.Or(err,
		contract.NotNegative("the static variance", static),
		contract.NotNegative("the drift variance", drift),
		contract.Positive("the noise variance", noise),
	)
	switch {
	case err != nil:
		return prior{}, err
	case static+drift == 0:
		return prior{}, errors.New("the static and drift variances are both 0, so nothing could be learned")
	case drift > 0 && len(timescales) == 0:
		return prior{}, fmt.Errorf("a drift variance of %v needs at least one timescale", drift)
	}
	p := prior{ladder: l[:components(timescales, drift)], variances: []float64{static}, noise: noise}
	for range p.ladder[1:] {
		p.variances = append(p.variances, drift/float64(len(timescales)))
	}
	return p, nil
}

// components counts a weight's components. Drift components without variance would stay at 0 for
// ever, so they are not kept.
func components(timescales []float64, drift float64) int {
	if drift == 0 {
		return 1
	}
	return len(timescales) + 1
}

// sum adds in order, so that the result is the same on every processor.
func sum[T float32 | float64](values []T) (total float64) {
	for _, value := range values {
		total += float64(value)
	}
	return total
}
