package alise

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

// minVariance separates "no error seen yet" from a small error. It is not an epsilon in the divisor,
// which would make the result depend on the data's scale.
const minVariance = 1e-300

// box holds theta's starting values and bounds.
type box struct{ start, low, high []float64 }

func (b *box) add(start, low, high float64) {
	b.start, b.low, b.high = append(b.start, start), append(b.low, low), append(b.high, high)
}

// decayBox is the box of theta = log(1 - beta), which falls as beta rises.
func decayBox(beta, betaMin, betaMax float64) box {
	var b box
	b.add(math.Log1p(-beta), math.Log1p(-betaMax), math.Log1p(-betaMin))
	return b
}

// learner is the recursive least-squares fit of theta, which every estimator here shares. Its owner
// keeps the estimate and psi, and reduces them to the evidence.
type learner struct {
	*Adaptation
	box
	// size is the number of elements that are tracked.
	size int

	// These point into the saved state.
	theta []float64
	// precision is R, d by d: the inverse of the least-squares gain.
	precision []float64
	// variance is Lambda under the scalar weighting: the recent mean squared error.
	variance *float64
	// steps counts observations. errorCount and count are the discounted numbers of them in the
	// variance and in a moving average.
	steps, errorCount, count *float64

	evidence evidence
	delta    []float64
	factor   mat.Cholesky
}

// evidence is what one observation says about theta. With e the prediction error, slope is psi·e,
// curvature is psi·psiᵀ and squaredError is e·e. A diagonal weighting is applied inside the first two.
type evidence struct {
	slope, curvature []float64
	squaredError     float64
}

// positiveState begins the names of the learner's vectors that are never negative.
var positiveState = []string{"counts", "variance"}

// newLearner adds the learner's vectors to state, with suffix after their names.
func newLearner(a *Adaptation, bounds box, size int, state contract.State, suffix string) *learner {
	d := len(bounds.start)
	counts := state.Scalars("counts"+suffix, 3)
	l := &learner{
		Adaptation: a, box: bounds, size: size,
		theta:     state.Scalars("theta"+suffix, d),
		precision: state.Scalars("precision"+suffix, d*d),
		variance:  &state.Scalars("variance"+suffix, 1)[0],
		steps:     &counts[0], errorCount: &counts[1], count: &counts[2],
		evidence: evidence{slope: make([]float64, d), curvature: make([]float64, d*d)},
		delta:    make([]float64, d),
	}
	copy(l.theta, bounds.start)
	l.project()
	for j := range d {
		l.precision[j*d+j] = 1 / a.MaxGain
	}
	return l
}

// project moves theta into its box.
func (l *learner) project() {
	for j := range l.theta {
		l.theta[j] = min(max(l.theta[j], l.low[j]), l.high[j])
	}
}

// beta is the decay of a moving average.
func (l *learner) beta() float64 { return -math.Expm1(l.theta[0]) }

// nextGains counts one more observation in a moving average, and returns the coefficients at theta
// of x += gain·e and psi = psiKeep·psi + psiGain·e.
func (l *learner) nextGains(theta float64) (gain, psiKeep, psiGain float64) {
	gain = kernel.NextGain(l.count, -math.Expm1(theta))
	if *l.steps == 1 {
		// The first observation is copied whatever theta is.
		return gain, 0, 0
	}
	return gain, l.carry(*l.steps) * (1 - gain), gain
}

// adapt moves theta by the evidence. It reports false, and changes nothing, if that has overflowed.
func (l *learner) adapt() bool {
	// The variance is from before this error. Otherwise each spike would lower its own weight.
	weight, ev := 1.0, &l.evidence
	if l.Weighting == WeightingScalar {
		weight = inverse(*l.variance)
	}
	if !allFinite(ev.slope, weight) || !allFinite(ev.curvature, weight) || !contract.Finite(ev.squaredError) {
		return false
	}
	d := len(l.theta)
	for i := range l.precision {
		l.precision[i] = float64(l.Forget*l.precision[i]) + float64(weight*ev.curvature[i])
	}
	for j := range d {
		l.precision[j*d+j] += (1 - l.Forget) / l.MaxGain
		l.delta[j] = weight * ev.slope[j]
	}
	if l.solve() {
		excess := max(1, floats.Norm(l.delta, math.Inf(1))/l.MaxStep)
		for j := range d {
			l.theta[j] += l.delta[j] / excess
		}
		l.project()
	}
	*l.errorCount = float64(l.Forget**l.errorCount) + 1
	*l.variance += (ev.squaredError/float64(max(l.size, 1)) - *l.variance) / *l.errorCount
	return true
}

// solve divides delta by the precision. It fails only when a spike has left that singular to working
// precision, and forgetting then restores it.
func (l *learner) solve() bool {
	d := len(l.delta)
	if d == 1 {
		l.delta[0] /= l.precision[0]
		return contract.Finite(l.delta[0])
	}
	if !l.factor.Factorize(mat.NewSymDense(d, l.precision)) {
		return false
	}
	delta := mat.NewVecDense(d, l.delta)
	return l.factor.SolveVecTo(delta, delta) == nil && allFinite(l.delta, 1)
}

// inverse is the weight of an error, which is 0 until there has been one.
func inverse(variance float64) float64 {
	if variance > minVariance {
		return 1 / variance
	}
	return 0
}

func allFinite(values []float64, scale float64) bool {
	for _, value := range values {
		if !contract.Finite(scale * value) {
			return false
		}
	}
	return true
}
