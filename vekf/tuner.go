package vekf

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

// These were chosen on the tuning tasks of bench/tuning. docs/vekf.md gives the recursion.
const (
	// A usual step may move the weights of a model of this size by their own scale. A larger model
	// gets less, as its size to the power -sizePower.
	smallModel, sizePower = 300, 0.75
	// defaultVariance is the default's static and drift variances together, to which the allowance applies.
	defaultVariance = 10
	// The static variance starts at so many times its setting, and the drift variances at so many times theirs.
	staticStart, driftStart = 2, 0.5
	// labelRestraint multiplies κ in the damping of a loss that is no squared error. Such a loss flattens as
	// it falls, so the full damping leaves a step short.
	labelRestraint = 0.8

	// levelSpeed moves a level's logarithm. It starts earlySpeed times higher, for about earlySteps.
	levelSpeed, earlySpeed, earlySteps = 0.02, 5, 100
	mostVote                           = 3
	// riseSpeed favours a higher level a little.
	riseSpeed = 1.1
	// These bound the logarithm of a level over its start.
	leastLogLevel, mostLogLevel = -7, 4
	// That logarithm may reach 1 after so many steps. The first steps always ask for more, and a
	// pretrained model would not survive it.
	openingSteps = 200
	// staticHorizon is how many steps ahead the static level is judged. It follows the drift component
	// that remembers about as long, whose mean is a trace of the static one's recent steps.
	staticHorizon = 300

	// For about sharpSteps, the Fisher diagonal counts sharpness times more for each weight of the model. A
	// weight's share of a large model's evidence is otherwise too small to tell touchy weights from the rest.
	sharpness, sharpSteps = 0.003, 20

	// Labels that are at least leastAge steps late lower the timescales under lateTimescales times their age,
	// and every level of a regression.
	leastAge, lateTimescales = 5, 4

	powerDecay, slopeDecay = 0.99, 0.999
	// mostJump bounds a square, as a multiple of its running mean, so that one glitch is soon forgotten.
	mostJump = 100
	// mostDeviations bounds a regression's error, as a multiple of the usual one.
	mostDeviations = 30
)

// tunerState begins the names of the tuner's vectors that are never negative.
const tunerState = contract.Learned + "tuner/"

// tuner learns the prior. The variance of component i of tensor t is its setting, times the
// tensor's unit, times the component's level.
type tuner struct {
	prior
	weights float64
	// unitGains and levelGains are the factors by which the units and the levels changed, until the beliefs follow.
	unitGains, levelGains []float64

	// The rest points into the saved state. These have an entry for each tensor.
	units []float64
	// mostUnits are the units of tensors whose gradients are small.
	mostUnits []float64
	// allowances bound a unit times the norm of the tensor's usual gradient.
	allowances, gradientPowers []float64

	// These have an entry for each component.
	levels, logLevels, slopePowers []float64

	steps, time, powerCount, slopeCount *float64
	// learnedNoise is the recent mean squared error of a regression.
	learnedNoise *float64
	// labelAge is the recent mean age of labels, in steps.
	labelAge *float64
	surprise surprise
}

func newTuner(f *filter) *tuner {
	tensors, components := len(f.parameters), len(f.ladder)
	scalars := func(name string, size int) []float64 { return f.state.Scalars(tunerState+name, size) }
	counts := scalars("counts", 4)
	u := &tuner{
		prior:     f.prior,
		unitGains: make([]float64, tensors), levelGains: make([]float64, components),
		units: scalars("units", tensors), mostUnits: scalars("most_units", tensors),
		allowances: scalars("allowances", tensors), gradientPowers: scalars("gradient_powers", tensors),
		levels: scalars("levels", components), slopePowers: scalars("slope_powers", components),
		logLevels: f.state.Scalars(contract.Learned+"log_levels", components),
		steps:     &counts[0], time: &counts[1], powerCount: &counts[2], slopeCount: &counts[3],
		learnedNoise: &scalars("noise", 1)[0],
		labelAge:     &scalars("label_age", 1)[0],
		surprise:     newSurprise(scalars("surprise", 3)),
	}
	for _, p := range f.parameters {
		u.weights += float64(len(p.Value))
	}
	relativeStep := math.Pow(smallModel/max(u.weights, 1), sizePower)
	for t, p := range f.parameters {
		scale := contract.Scale(p)
		u.units[t] = 1 / f.fanIn(t)
		u.mostUnits[t] = max(u.units[t], scale*scale)
		norm := scale * math.Sqrt(float64(len(p.Value)))
		u.allowances[t] = relativeStep * norm * contract.Tolerance(p) / defaultVariance
	}
	for i := range u.levels {
		u.levels[i] = 1
	}
	u.settle()
	return u
}

// priorOf returns a component's stationary variance, and the factor by which that has just changed.
func (u *tuner) priorOf(t, i int) (variance, gain float64) {
	return min(u.variances[i]*u.units[t]*u.levels[i], maxVariance), u.unitGains[t] * u.levelGains[i]
}

// meanLevel returns the factor that the levels put on a weight's whole prior variance.
func (u *tuner) meanLevel() float64 { return floats.Dot(u.variances, u.levels) / sum(u.variances) }

// settle notes that the beliefs have followed the prior.
func (u *tuner) settle() {
	for t := range u.unitGains {
		u.unitGains[t] = 1
	}
	for i := range u.levelGains {
		u.levelGains[i] = 1
	}
}

// movePrior sets each tensor's unit from its recent gradients, and each level from what has been learned.
func (u *tuner) movePrior(sums []kernel.Sums, gradientScale float64) {
	*u.steps++
	gain := kernel.NextGain(u.powerCount, powerDecay)
	for t := range sums {
		absorb(&u.gradientPowers[t], gradientScale*gradientScale*sums[t][squaresSum], gain)
		unit := u.mostUnits[t]
		if norm := math.Sqrt(u.gradientPowers[t] / u.excessNoise()); unit*norm > u.allowances[t] {
			unit = u.allowances[t] / norm
		}
		u.unitGains[t], u.units[t] = change(u.units[t], unit), unit
	}
	for i, logLevel := range u.logLevels {
		start := [2]float64{staticStart, driftStart}[min(i, 1)]
		level := start * math.Exp(min(logLevel, mostLogLevel))
		u.levelGains[i], u.levels[i] = change(u.levels[i], level), level
	}
}

// excessNoise is how far a regression's squared errors are above the noise that the settings expect, or 1.
// Gradients and slopes are judged without it, or a stretch of wild targets would hold later steps back.
func (u *tuner) excessNoise() float64 { return max(*u.learnedNoise/u.noise, 1) }

// sharpening is the factor on the Fisher diagonal in the first steps.
func (u *tuner) sharpening() float64 {
	if *u.steps > 50*sharpSteps {
		return 1
	}
	return 1 + sharpness*u.weights*math.Exp(-*u.steps/sharpSteps)
}

// learnNoise takes in a regression's loss. It returns the factor that turns the squared gradient into a
// Fisher diagonal, and one that cuts a lone wild error down to size. The variances count in units of the
// noise, so the means' step does not otherwise depend on it.
func (u *tuner) learnNoise(meanSquare float64) (toFisher, trust float64) {
	trust = 1
	if limit := mostDeviations * mostDeviations * *u.learnedNoise; limit > 0 && meanSquare > limit {
		trust = math.Sqrt(limit / meanSquare)
	}
	*u.learnedNoise += (max(meanSquare, 0) - *u.learnedNoise) / *u.powerCount
	return u.noise / max(*u.learnedNoise, u.noise*1e-20), trust
}

// learnLevels moves each level against the loss's slope in it. A component's mean is about proportional
// to its variance, so that slope is the product of the gradient with the mean.
func (u *tuner) learnLevels(slopes []float64) {
	gain := kernel.NextGain(u.slopeCount, slopeDecay)
	speed := levelSpeed * (1 + earlySpeed/(1+*u.steps/earlySteps))
	guide := u.staticGuide()
	for i := 1; i < len(slopes); i++ {
		slope := slopes[i] / (u.levels[i] * u.excessNoise())
		if slope == 0 || !contract.Finite(slope*slope) {
			continue
		}
		absorb(&u.slopePowers[i], slope*slope, gain)
		if u.slopePowers[i] == 0 {
			continue
		}
		move := -speed * min(max(slope/math.Sqrt(u.slopePowers[i]), -mostVote), mostVote)
		u.moveLevel(i, move)
		if i == guide {
			u.moveLevel(0, move)
		}
	}
}

func (u *tuner) moveLevel(i int, move float64) {
	if move > 0 {
		move *= riseSpeed
	}
	u.logLevels[i] = max(min(u.logLevels[i]+move, mostLogLevel, *u.steps/openingSteps, u.lateCeiling(i)), leastLogLevel)
}

// lateCeiling bounds a level's logarithm when labels come late. The slopes judge a level by the very next
// row, and so ask for more of what is gone by the time that an answer can use it.
func (u *tuner) lateCeiling(i int) float64 {
	age := *u.labelAge
	if age < leastAge {
		return mostLogLevel
	}
	ceiling := 2 * math.Log(u.ladder[i]/(lateTimescales*age*u.timePerStep()))
	if isRegression := *u.learnedNoise > 0; isRegression {
		return min(ceiling, math.Log(leastAge/age))
	}
	return ceiling
}

func (u *tuner) timePerStep() float64 { return *u.time / *u.steps }

// staticGuide returns the drift component whose timescale is nearest to the static horizon, by ratio.
func (u *tuner) staticGuide() int {
	horizon, guide := staticHorizon*u.timePerStep(), 1
	for guide+1 < len(u.ladder) && u.ladder[guide]*u.ladder[guide+1] > horizon*horizon {
		guide++
	}
	return guide
}

// absorb adds a square to its running mean.
func absorb(mean *float64, square, gain float64) {
	if *mean > 0 {
		square = min(square, mostJump**mean)
	}
	*mean += gain * (square - *mean)
}

// change returns the factor from one variance to another. A variance of 0 stays there.
func change(from, to float64) float64 {
	if from == 0 {
		return 1
	}
	return to / from
}
