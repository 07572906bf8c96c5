package alise

import (
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Estimator tracks a vector from noisy observations, and learns how best to average them. Build one
// with [Average.New] or [Linear.New]. It is an [optimizer.Estimator], and not safe for concurrent use.
//
// All elements share one theta. Its state is float64, because a long memory takes steps that are too
// small for a float32: 8·(d + 1) bytes per element for d parameters.
type Estimator struct {
	learner   *learner
	recursion recursion
	state     contract.State

	x []float64
	// psi holds the derivative of x by each parameter.
	psi [][]float64
	// variances is Lambda under the diagonal weighting, and otherwise nil.
	variances []float64

	// These are reused from call to call.
	y, residual, oldTheta []float64
	estimate              []float32
}

// recursion is the model x' = A(theta)·x + B(theta)·y.
type recursion interface {
	// absorb updates the estimator's x and psi from its y.
	absorb(e *Estimator, theta []float64) error
}

var _ optimizer.Estimator = (*Estimator)(nil)

func newEstimator(method string, a Adaptation, bounds box, r recursion, size int) *Estimator {
	state := contract.NewState(fmt.Sprintf("%s(%s)", method, a.Weighting))
	e := &Estimator{
		learner:   newLearner(&a, bounds, size, state, ""),
		recursion: r,
		state:     state,
		x:         state.Scalars("estimate", size),
		y:         make([]float64, size),
		residual:  make([]float64, size),
		estimate:  make([]float32, size),
	}
	for j := range bounds.start {
		e.psi = append(e.psi, state.Scalars(fmt.Sprint("psi", j), size))
	}
	if a.Weighting == WeightingDiagonal {
		e.variances = state.Scalars("variances", size)
	}
	return e
}

// Observe absorbs y and learns from the error in predicting it. A value that is not finite is refused
// with [optimizer.ErrNotFinite]. After any error, nothing has changed.
func (e *Estimator) Observe(y []float32) error { return e.ObserveWithTarget(y, y) }

// ObserveWithTarget absorbs y, but learns from the error in predicting target, which is the same
// statistic measured on a second batch. Use it when consecutive observations share their noise:
// Observe would mistake that noise for signal, and learn too short a memory.
func (e *Estimator) ObserveWithTarget(y, target []float32) error {
	if err := widen(e.y, y, "observation"); err != nil {
		return err
	}
	if err := widen(e.residual, target, "target"); err != nil {
		return err
	}
	return e.update()
}

func widen(to []float64, from []float32, what string) error {
	if len(from) != len(to) {
		return fmt.Errorf("alise: the %s has %d values, want %d", what, len(from), len(to))
	}
	for i, value := range from {
		if to[i] = float64(value); !contract.Finite(to[i]) {
			return fmt.Errorf("alise: %w: element %d of the %s is %v", optimizer.ErrNotFinite, i, what, value)
		}
	}
	return nil
}

// update starts with the observation in e.y and the target in e.residual.
func (e *Estimator) update() error {
	if e.isAverage() {
		return e.advance()
	}
	// The caller's own recursion may fail after theta has moved.
	before := e.state.Clone()
	err := e.advance()
	if err != nil {
		e.state.Copy(before)
	}
	return err
}

func (e *Estimator) advance() error {
	l := e.learner
	*l.steps++
	theta := l.theta
	if l.Lag {
		e.oldTheta = append(e.oldTheta[:0], l.theta...)
		theta = e.oldTheta
	}
	// An average has made no prediction before its first observation.
	if *l.steps > 1 || !e.isAverage() {
		e.learn()
	}
	if err := e.recursion.absorb(e, theta); err != nil {
		return err
	}
	e.publish()
	return nil
}

func (e *Estimator) learn() {
	l, ev, d := e.learner, &e.learner.evidence, len(e.psi)
	for i, x := range e.x {
		e.residual[i] -= x
	}
	for j, psi := range e.psi {
		ev.slope[j] = weightedDot(psi, e.residual, e.variances)
		for k := range j + 1 {
			product := weightedDot(psi, e.psi[k], e.variances)
			ev.curvature[j*d+k], ev.curvature[k*d+j] = product, product
		}
	}
	ev.squaredError = weightedDot(e.residual, e.residual, nil)
	if l.adapt() {
		for i, variance := range e.variances {
			e.variances[i] += (float64(e.residual[i]*e.residual[i]) - variance) / *l.errorCount
		}
	}
}

// weightedDot weighs each product by the inverse of its variance, if there are any.
func weightedDot(a, b, variances []float64) (sum float64) {
	for i := range a {
		product := float64(a[i] * b[i])
		if variances != nil {
			product = float64(product * inverse(variances[i]))
		}
		sum += product
	}
	return sum
}

func (e *Estimator) publish() {
	for i, x := range e.x {
		e.estimate[i] = float32(min(max(x, -math.MaxFloat32), math.MaxFloat32))
	}
}

func (e *Estimator) isAverage() bool {
	_, ok := e.recursion.(averaging)
	return ok
}

// Estimate returns the current estimate, which is zero before the first observation. The caller must
// not change it, and it is good only until the next observation or Load.
func (e *Estimator) Estimate() []float32 { return e.estimate }

// Theta returns a copy of the learned parameters. For an [Average] they are log(1 - beta) and, if it
// is unconstrained, log(rho).
func (e *Estimator) Theta() []float64 { return slices.Clone(e.learner.theta) }

// Beta returns the decay that an [Average] has learned. For a [Linear] recursion it is NaN.
func (e *Estimator) Beta() float64 {
	if !e.isAverage() {
		return math.NaN()
	}
	return e.learner.beta()
}

// Gains returns the coefficients with which an [Average] absorbed its last observation:
// x' = keep·x + take·y. With them, a much larger statistic can share this one's learned decay at no
// cost in state. They are NaN for a [Linear] recursion, and before the first observation.
func (e *Estimator) Gains() (keep, take float64) {
	if a, ok := e.recursion.(averaging); ok && *e.learner.steps > 0 {
		gain := 1 / *e.learner.count
		return 1 - gain, gain * math.Exp(a.lastLogRho[0])
	}
	return math.NaN(), math.NaN()
}

// Report implements [optimizer.Reporter]. It holds an [Average]'s "beta" and, if learned, its "rho",
// or a [Linear] recursion's "theta0", "theta1" and so on.
func (e *Estimator) Report() map[string]float64 {
	report := map[string]float64{}
	for j, theta := range e.learner.theta {
		switch {
		case !e.isAverage():
			report[fmt.Sprint("theta", j)] = theta
		case j == 0:
			report["beta"] = e.Beta()
		default:
			report["rho"] = math.Exp(theta)
		}
	}
	return report
}

// Save implements [optimizer.Estimator].
func (e *Estimator) Save() optimizer.State { return optimizer.State(e.state.Save()) }

// Load implements [optimizer.Estimator]. A theta outside this estimator's bounds is moved into them.
func (e *Estimator) Load(state optimizer.State) error {
	if err := e.state.Load(contract.State(state), positiveState...); err != nil {
		return fmt.Errorf("alise: %w", err)
	}
	e.learner.project()
	e.publish()
	return nil
}
