package vekf

import (
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// filter is a running variational EKF. It checks a step and works out the damping, and leaves the
// passes over the weights to its beliefs.
type filter struct {
	learner
	prior    prior
	rule     Rule
	fisher   optimizer.FisherEstimate
	fanIns   []float64
	minFanIn float64
	// kappa holds the last step's κ, for reports.
	kappa   []float64
	decay   decay
	beliefs beliefs
}

// beliefs are the means and variances, with the variances kept per weight or per tensor.
type beliefs interface {
	// measure returns each tensor's sums of V·g² and of g², where V is a weight's whole variance and
	// g its mean gradient.
	measure() []kernel.Sums
	// update takes in an observation, and then applies the filter's decay.
	update(o observation)
	// variances returns each component's variance, summed over the weights.
	variances() []float64
}

// observation is a step that has passed its checks. The zero value observes nothing.
type observation struct {
	gradientScale float64
	// fisher is nil if the square of the scaled gradient stands in for it.
	fisher      [][]float32
	fisherScale float64
	kappa       float64
	// damping multiplies the means' step.
	damping float64
}

func (f *filter) Update(step optimizer.Step) error {
	o, err := f.observation(step)
	if err != nil {
		return named(err)
	}
	f.kappa[0] = o.kappa
	f.decay.set(step.Elapsed)
	f.beliefs.update(o)
	return nil
}

func (f *filter) observation(step optimizer.Step) (observation, error) {
	e, err := readStep(step, f.prior.noise)
	if err != nil {
		return observation{}, err
	}
	var weighted float64
	for t, sums := range f.beliefs.measure() {
		if err := e.checkSquares(f.parameters[t].Name, sums[1]); err != nil {
			return observation{}, err
		}
		weighted += sums[0]
	}
	if err := checkLoss(step.Loss, weighted); err != nil {
		return observation{}, err
	}
	o := observation{gradientScale: e.scale, fisherScale: e.weight, damping: e.weight}
	o.kappa = e.weight * e.scale * e.scale * weighted / (float64(2*e.scale*max(step.Loss, 0)) + 1e-12)
	if f.rule != Undamped {
		o.damping /= 1 + o.kappa
	}
	if step.Fisher != nil || f.fisher != optimizer.FisherNone {
		o.fisher, o.fisherScale = step.Fisher, e.weight*e.fisherScale
		err = f.checkFisher(o)
	}
	if err == nil && !(contract.Finite(o.kappa) && max(o.fisherScale, o.damping) <= math.MaxFloat32) {
		err = fmt.Errorf("%w: the step's scale is out of range", optimizer.ErrNotFinite)
	}
	return o, err
}

func (f *filter) checkFisher(o observation) error {
	if err := contract.CheckPerParameter(f.parameters, "Fisher", o.fisher); err != nil {
		return err
	}
	for t, diagonal := range o.fisher {
		limit := math.MaxFloat32 / 2 / o.fisherScale
		if j := slices.IndexFunc(diagonal, func(x float32) bool { return x < 0 || float64(x) > limit }); j >= 0 {
			return fmt.Errorf("element %d of the step's Fisher for %q is %v, want 0 to %.3g",
				j, f.parameters[t].Name, diagonal[j], limit)
		}
	}
	return nil
}

func (f *filter) Advance(elapsed float64) error {
	if err := checkElapsed(elapsed); err != nil || elapsed == 0 {
		return named(err)
	}
	f.decay.set(elapsed)
	f.beliefs.update(observation{})
	return nil
}

func (f *filter) Demands() optimizer.Demands { return optimizer.Demands{Fisher: f.fisher} }

// Report gives each timescale's share of the variance, which is its share of an update, and κ.
func (f *filter) Report() map[string]float64 {
	report := f.ladder.shares(f.beliefs.variances())
	report["kappa"] = f.kappa[0]
	return report
}

// priorVariance returns the stationary variance of component i of tensor t.
func (f *filter) priorVariance(t, i int) float64 {
	return f.prior.variances[i] / max(f.fanIns[t], f.minFanIn)
}
