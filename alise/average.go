package alise

import (
	"cmp"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

// Average is the settings of a moving average, x' = beta·x + (1 - beta)·y, that learns beta. The first
// observation becomes the estimate, so there is no start-up bias to correct.
type Average struct {
	// Beta is the starting decay. It defaults to 0.9, and is moved into the bounds.
	Beta float64
	// BetaMin and BetaMax bound the decay, by default to 0.01 and 0.99999. Equal bounds fix it.
	BetaMin, BetaMax float64
	// Unconstrained also learns a factor rho on y, starting at 1, so the two coefficients need not add
	// up to 1. It helps when the statistic tends to return to zero.
	Unconstrained bool
	// RhoMin and RhoMax bound rho, by default to 0.01 and 2.
	RhoMin, RhoMax float64
	Adaptation
}

// DefaultEstimator returns the default settings.
func DefaultEstimator() Average {
	return Average{Beta: 0.9, BetaMin: 0.01, BetaMax: 0.99999, RhoMin: 0.01, RhoMax: 2, Adaptation: defaultAdaptation()}
}

// New returns an estimator of a statistic with size elements.
func (a Average) New(size int) (*Estimator, error) {
	if err := cmp.Or(checkSize(size), a.check()); err != nil {
		return nil, fmt.Errorf("alise: %w", err)
	}
	bounds := decayBox(a.Beta, a.BetaMin, a.BetaMax)
	if a.Unconstrained {
		bounds.add(0, math.Log(a.RhoMin), math.Log(a.RhoMax))
	}
	e := newEstimator("alise-average", a.Adaptation, bounds, nil, size)
	e.recursion = averaging{lastLogRho: e.state.Scalars("last-log-rho", 1)}
	return e, nil
}

func (a Average) check() error {
	err := cmp.Or(
		contract.Decay("Beta", a.Beta),
		contract.Decay("BetaMin", a.BetaMin),
		contract.Decay("BetaMax", a.BetaMax),
		checkOrder("BetaMin", a.BetaMin, "BetaMax", a.BetaMax),
		a.Adaptation.check(),
	)
	if err != nil || !a.Unconstrained {
		return err
	}
	return cmp.Or(
		contract.Positive("RhoMin", a.RhoMin),
		contract.Positive("RhoMax", a.RhoMax),
		checkOrder("RhoMin", a.RhoMin, "RhoMax", a.RhoMax),
	)
}

func checkSize(size int) error {
	if size < 0 {
		return fmt.Errorf("the size is %d, want at least 0", size)
	}
	return nil
}

func checkOrder(lowName string, low float64, highName string, high float64) error {
	if !(low <= high) {
		return fmt.Errorf("%s is %v, want at most %s, which is %v", lowName, low, highName, high)
	}
	return nil
}

// averaging is the recursion x += gain·(rho·y - x).
type averaging struct {
	// lastLogRho is saved for [Estimator.Gains], because theta has moved on since it was applied.
	lastLogRho []float64
}

func (a averaging) absorb(e *Estimator, theta []float64) error {
	gain, psiKeep, psiGain := e.learner.nextGains(theta[0])
	rho := 1.0
	if len(theta) > 1 {
		a.lastLogRho[0], rho = theta[1], math.Exp(theta[1])
		for i, psi := range e.psi[1] {
			e.psi[1][i] = flush(float64(psiKeep*psi) + float64(psiGain*rho*e.y[i]))
		}
	}
	for i, psi := range e.psi[0] {
		gap := float64(rho*e.y[i]) - e.x[i]
		e.psi[0][i] = flush(float64(psiKeep*psi) + float64(psiGain*gap))
		e.x[i] = flush(e.x[i] + float64(gain*gap))
	}
	return nil
}

// flush keeps an element that is always zero from decaying into slow subnormal products.
func flush(x float64) float64 {
	const farBelowFloat32 = 1e-150
	if math.Abs(x) < farBelowFloat32 {
		return 0
	}
	return x
}
