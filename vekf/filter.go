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
	shared   bool
	fanIns   []float64
	minFanIn float64
	// kappa holds the last step's κ, for reports.
	kappa   []float64
	decay   decay
	beliefs beliefs
	// tuner is nil unless the settings adapt. tuning is off too after loading a run with fixed variances.
	tuner  *tuner
	tuning bool
	// touched is nil unless the filter has tables whose rows it may skip. It then stands in for the beliefs while tuning.
	touched *touchedRows
}

// These index the sums of a measure.
const weightedSum, squaresSum = 0, 1

// beliefs are the means and variances, with the variances kept per weight or per tensor.
type beliefs interface {
	// measure returns each tensor's sums of V·g² and of g², where V is a weight's whole variance and
	// g its mean gradient.
	measure() []kernel.Sums
	// update takes in an observation, and then applies the filter's decay.
	update(o observation)
	// addSlopes adds factor times the product of the last observation's damped gradient with each
	// component's means from before it. sums has a row for each tensor.
	addSlopes(sums []float64, factor float64)
	// variances returns each component's variance, summed over the weights.
	variances() []float64
}

// safeFisher leaves room in float32 for the product with a variance.
const safeFisher = 1e22

// observation is a step that has passed its checks. The zero value observes nothing.
type observation struct {
	gradientScale float64
	// fisher is nil if the square of the scaled gradient stands in for it.
	fisher      [][]float32
	fisherScale float64
	// mostFisherScale keeps the scaled Fisher diagonal within float32.
	mostFisherScale float64
	kappa           float64
	// The means' step is multiplied by weight and divided by restraint.
	weight, restraint float64
}

func (o observation) damping() float64 { return o.weight / max(o.restraint, 1) }

func (f *filter) Update(step optimizer.Step) error {
	sums := f.beliefs.measure()
	o, err := f.observation(step, sums)
	if err != nil {
		return named(err)
	}
	if f.tuning {
		f.tune(&step, sums, &o)
	}
	f.kappa[0] = o.kappa
	f.pass(o, step.Elapsed)
	if f.tuning {
		f.beliefs.addSlopes(f.tuner.slopes, o.restraint)
	}
	return nil
}

// tune moves the prior, and weighs an observation by what has been learned about the data.
func (f *filter) tune(step *optimizer.Step, sums []kernel.Sums, o *observation) {
	u := f.tuner
	u.beginStep(step, sums, o.gradientScale)
	if *u.steps == 1 {
		// The first gradient sets the starting variances, so they must change before the means do.
		var before, after float64
		for t := range sums {
			before, after = before+sums[t][weightedSum], after+sums[t][weightedSum]*u.units.changes[t]
		}
		o.kappa *= change(before, after*u.meanLevel())
		o.restraint = f.restraint(o.kappa)
		f.pass(observation{}, 0)
	}
	if !step.SquaredError {
		o.restraint = f.restraint(labelRestraint * o.kappa)
	}
	trust, factor := u.weigh(step)
	if o.fisher != nil {
		factor = 1
	}
	if !f.shared {
		factor *= u.sharpen()
	}
	o.weight *= trust
	o.fisherScale = clamp(o.fisherScale*factor*trust, 0, o.mostFisherScale)
	u.judgeServed(o.gradientScale * o.weight * (1 + step.ServedExcess))
}

// pass takes in an observation, and lets time go by.
func (f *filter) pass(o observation, elapsed float64) {
	f.decay.set(elapsed)
	f.beliefs.update(o)
	if f.tuning {
		f.tuner.settle(elapsed)
	}
}

// restraint is what the means' step is divided by.
func (f *filter) restraint(kappa float64) float64 {
	if f.rule == Undamped {
		return 1
	}
	return 1 + kappa
}

func (f *filter) observation(step optimizer.Step, sums []kernel.Sums) (observation, error) {
	e, err := readStep(step, f.prior.noise)
	if err != nil {
		return observation{}, err
	}
	var weighted, squares float64
	for t := range sums {
		if err := e.checkSquares(f.parameters[t].Name, sums[t][squaresSum]); err != nil {
			return observation{}, err
		}
		weighted, squares = weighted+sums[t][weightedSum], max(squares, sums[t][squaresSum])
	}
	if err := checkLoss(step.Loss, weighted); err != nil {
		return observation{}, err
	}
	o := observation{gradientScale: e.scale, fisherScale: e.weight, weight: e.weight}
	o.kappa = e.weight * e.scale * e.scale * weighted / (float64(2*e.scale*max(step.Loss, 0)) + 1e-12)
	o.restraint = f.restraint(o.kappa)
	o.mostFisherScale = max(o.fisherScale, safeFisher/max(e.scale*e.scale*squares, 1))
	if step.Fisher != nil || f.fisher != optimizer.FisherNone {
		o.fisher, o.fisherScale = step.Fisher, e.weight*e.fisherScale
		o.mostFisherScale = o.fisherScale // only that much is checked
		err = f.checkFisher(o)
	}
	if err == nil && !(contract.Finite(o.kappa) && max(o.fisherScale, o.damping()) <= math.MaxFloat32) {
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
	f.pass(observation{}, elapsed)
	return nil
}

// Variance implements [optimizer.Uncertain].
func (f *filter) Variance() (variance float64) {
	for _, sums := range f.beliefs.measure() {
		variance += sums[weightedSum]
	}
	return variance / f.prior.noise
}

func (f *filter) Demands() optimizer.Demands { return optimizer.Demands{Fisher: f.fisher} }

// Report gives each timescale's share of the variance, which is its share of an update, and κ. A filter
// that adapts adds each timescale's learned variance, in the units of the settings, a regression's noise,
// and with late labels the ceiling on the variances, as a multiple of their start.
func (f *filter) Report() map[string]float64 {
	report := f.ladder.shares(f.beliefs.variances())
	report["kappa"] = f.kappa[0]
	if !f.tuning {
		return report
	}
	for i, level := range f.tuner.levels.values {
		if f.prior.variances[i] > 0 {
			report["variance/"+f.ladder.label(i)] = f.prior.variances[i] * level
		}
	}
	if noise := *f.tuner.learnedNoise; noise > 0 {
		report["noise"] = noise
	}
	if late := &f.tuner.late; late.isLate() {
		report["ceiling"] = math.Exp(*late.logCeiling)
	}
	return report
}

func (f *filter) Save() optimizer.State {
	if f.tuning {
		return f.learner.Save()
	}
	return optimizer.State(f.state.Fixed())
}

func (f *filter) Load(state optimizer.State) error {
	tuning, err := f.load(state)
	if err == nil {
		f.tuning = tuning
		f.chooseBeliefs(state)
	}
	return err
}

// priorOf returns the stationary variance of component i of tensor t, and the factor by which the
// beliefs have yet to follow a change in it.
func (f *filter) priorOf(t, i int) (variance, gain float64) {
	if f.tuning {
		return f.tuner.priorOf(t, i)
	}
	return f.prior.variances[i] / f.fanIn(t), 1
}

func (f *filter) fanIn(t int) float64 { return max(f.fanIns[t], f.minFanIn) }
