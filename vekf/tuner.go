package vekf

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// docs/vekf.md describes the tuner. Its constants were chosen on the tasks of bench/tuning.
const (
	// The levels and units move once the steps since their last move hold so many terms. A small
	// model's update would otherwise spend more time on them than on its weights.
	roundTerms = 8
	// The votes of the first earlySteps or so count 1+earlySpeed times.
	earlySpeed, earlySteps = 3, 100
	// For about sharpSteps, the Fisher diagonal counts sharpness times more for each weight of the model. A
	// weight's share of a large model's evidence is otherwise too small to tell touchy weights from the rest.
	sharpness, sharpSteps = 0.003, 20
	// labelRestraint multiplies κ in the damping of a loss that is no squared error. Such a loss flattens as
	// it falls, so the full damping leaves a step short.
	labelRestraint = 0.7
	// recentDecay and slopeDecay are for each step, in the running means of losses and gradients, and of slopes.
	recentDecay, slopeDecay = 0.99, 0.999
)

// tunerState begins the names of the tuner's vectors that are never negative.
const tunerState = contract.Learned + "tuner/"

// tuner learns the prior. The variance of component i of tensor t is its setting, times the
// tensor's unit, times the component's level.
type tuner struct {
	prior
	units    units
	levels   levels
	late     lateness
	surprise surprise
	weights  float64
	// moved says that the beliefs have yet to follow a change in the prior.
	moved bool

	// The rest points into the saved state. slopes sums, over the present round, the product of the
	// gradient with each component's means, tensor by tensor.
	slopes                 []float64
	roundSteps, roundTerms *float64
	steps, time            *float64
	recentCount            *float64
	slopeCount             *float64
	// sharpening is the excess of the factor on the Fisher diagonal over 1.
	sharpening *float64
	// learnedNoise is the recent mean squared error of a regression.
	learnedNoise *float64
}

func newTuner(f *filter) *tuner {
	numbers := f.state.Scalars(tunerState+"numbers", 8)
	u := &tuner{
		prior: f.prior, levels: newLevels(f), late: newLateness(f), surprise: newSurprise(f.state),
		slopes:     f.state.Scalars(contract.Learned+"slopes", len(f.parameters)*len(f.ladder)),
		roundSteps: &numbers[0], roundTerms: &numbers[1], steps: &numbers[2], time: &numbers[3],
		recentCount: &numbers[4], slopeCount: &numbers[5], sharpening: &numbers[6], learnedNoise: &numbers[7],
	}
	for _, p := range f.parameters {
		u.weights += float64(len(p.Value))
	}
	u.units, *u.sharpening = newUnits(f, u.weights), sharpness*u.weights
	return u
}

// priorOf returns a component's stationary variance, and the factor by which that has just changed.
func (u *tuner) priorOf(t, i int) (variance, gain float64) {
	if variance = u.variances[i] * u.units.values[t] * u.levels.values[i]; variance > maxVariance {
		variance = maxVariance
	}
	return variance, u.units.changes[t] * u.levels.changes[i]
}

// meanLevel returns the factor that the levels put on a weight's whole prior variance.
func (u *tuner) meanLevel() float64 {
	return floats.Dot(u.variances, u.levels.values) / sum(u.variances)
}

// settle notes that the beliefs have followed the prior, and that time has passed.
func (u *tuner) settle(elapsed float64) {
	// One long silence must not make every later step seem long.
	if *u.time > 0 && elapsed**u.steps > mostJump**u.time {
		elapsed = mostJump * u.timePerStep()
	}
	*u.time = clamp(*u.time+elapsed, 0, math.MaxFloat64)
	if u.moved {
		fill(u.units.changes, 1)
		fill(u.levels.changes, 1)
	}
	u.moved = false
}

// beginStep takes in a step's gradient sizes and its labels' age, and moves the prior if a round has ended.
func (u *tuner) beginStep(step *optimizer.Step, sums []kernel.Sums, gradientScale float64) {
	*u.steps++
	gain := kernel.NextGain(u.recentCount, recentDecay)
	u.units.observe(sums, gradientScale, gain)
	u.late.observeAge(step, gain)
	ended := *u.roundTerms >= roundTerms
	if ended {
		u.endRound()
	}
	if u.moved = ended || *u.steps <= roundTerms; u.moved {
		u.units.move(u.excessNoise())
		u.setCeilings()
		u.levels.move()
	}
	*u.roundSteps, *u.roundTerms = *u.roundSteps+1, *u.roundTerms+step.Terms
}

// endRound moves the levels and the units against the loss's slopes in them. A component's mean is about
// proportional to its variance, so that slope is the product of the gradient with the mean.
func (u *tuner) endRound() {
	if len(u.ladder) > 1 {
		floats.Scale(1/u.excessNoise(), u.slopes)
		round := ballot{
			gain:  kernel.NextGain(u.slopeCount, 1-min(*u.roundSteps*(1-slopeDecay), 1)),
			speed: math.Sqrt(*u.roundSteps) * (1 + earlySpeed/(1+*u.steps/earlySteps)),
		}
		guide := u.remembering(tensorHorizon)
		u.units.learn(round, func(t int) float64 { return u.slopes[t*len(u.ladder)+guide] / u.levels.values[guide] })
		u.levels.learn(round, u.slopes, u.remembering(staticHorizon))
	}
	clear(u.slopes)
	*u.roundSteps, *u.roundTerms = 0, 0
}

// setCeilings bounds the logarithm of each component's level.
func (u *tuner) setCeilings() {
	opening := min(mostLogLevel, *u.steps/openingSteps)
	if fill(u.levels.ceilings, opening); !u.late.isLate() || len(u.ladder) == 1 {
		return
	}
	timePerStep := u.timePerStep()
	for i, timescale := range u.ladder {
		if ceiling := u.late.ceiling(timescale / timePerStep); ceiling < opening {
			u.levels.ceilings[i] = ceiling
		}
	}
}

// weigh takes in a step's loss. It returns how much of a batch the step counts as, and the factor that
// turns its squared gradient into a Fisher diagonal.
func (u *tuner) weigh(step *optimizer.Step) (trust, toFisher float64) {
	if step.SquaredError {
		// The variances count in units of the noise, so the means' step does not depend on it.
		trust = tamed(step.Loss, *u.learnedNoise)
		*u.learnedNoise += (max(step.Loss, 0) - *u.learnedNoise) / *u.recentCount
		return trust, u.noise / max(*u.learnedNoise, u.noise*1e-20)
	}
	trust, changed := u.surprise.trust(step.Loss, step.Terms)
	if changed {
		u.levels.restart()
	}
	return trust, 1
}

// sharpen returns the factor on this step's Fisher diagonal.
func (u *tuner) sharpen() float64 {
	const negligible = 1e-9
	if *u.sharpening > negligible {
		*u.sharpening *= 1 - 1.0/sharpSteps
	}
	return 1 + *u.sharpening
}

// excessNoise is how far a regression's squared errors are above the noise that the settings expect, or 1.
// Gradients and slopes are judged without it, or a stretch of wild targets would hold later steps back.
func (u *tuner) excessNoise() float64 {
	if *u.learnedNoise <= u.noise {
		return 1
	}
	return *u.learnedNoise / u.noise
}

// timePerStep is 1 until time has passed.
func (u *tuner) timePerStep() float64 {
	if *u.time == 0 {
		return 1
	}
	return *u.time / *u.steps
}

// remembering returns the drift component whose timescale is nearest to so many steps, by ratio.
func (u *tuner) remembering(steps float64) int {
	horizon, i := steps*u.timePerStep(), 1
	for i+1 < len(u.ladder) && u.ladder[i]*u.ladder[i+1] > horizon*horizon {
		i++
	}
	return i
}

// judgeServed moves the ceiling for late labels by the served loss. Its gradient is the parameters' times scale.
func (u *tuner) judgeServed(scale float64) {
	if u.late.isLate() && len(u.ladder) > 1 && u.late.observe(scale/u.excessNoise()) {
		u.late.renew(u.remembering(probeAges**u.late.age), floats.Max(u.levels.logs))
	}
}

func fill(values []float64, value float64) {
	for i := range values {
		values[i] = value
	}
}

// change returns the factor from one variance to another. A variance of 0 stays there.
func change(from, to float64) float64 {
	if from == 0 {
		return 1
	}
	return to / from
}
