package alise

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// RateRule is a way to learn the rate. Each keeps a trace of a tensor's past steps, which is the
// weights' sensitivity to the rate, and raises the rate while the new gradient asks for more of those
// steps. They differ in how long the trace remembers, as in Table 1 of the paper.
type RateRule string

const (
	// HypergradientDescent remembers the last step alone. It is short-sighted, and lowers the rate early.
	HypergradientDescent RateRule = "hypergradient"
	// MARTHE remembers about a hundred steps.
	MARTHE RateRule = "marthe"
	// SMD is stochastic meta-descent, which remembers every step. It is slow to lower the rate.
	SMD RateRule = "smd"
)

// traceKeeps holds the paper's mu for each rule.
var traceKeeps = map[RateRule]float32{HypergradientDescent: 0, MARTHE: 0.99, SMD: 1}

func (r RateRule) check() error {
	if _, known := traceKeeps[r]; !known && r != "" {
		return fmt.Errorf("the RateRule is %q, want %q, %q or %q", r, MARTHE, HypergradientDescent, SMD)
	}
	return nil
}

// These were chosen on the tuning tasks of bench/tuning. docs/alise.md gives the recursion.
const (
	// startingRate times a tensor's scale and tolerance is where its rate starts, in a model of usualSize weights.
	// A larger one has most likely been trained before, so its rates start lower and move more slowly, by the
	// size's cube root. A smaller one starts up to mostHeadStart times higher.
	startingRate, usualSize, mostHeadStart = 1e-3, 1e6, 2
	// A rate's growth is the logarithm of its multiple of the start, and stays between these.
	leastGrowth, mostGrowth = -7, 8

	// ownSpeed and sharedSpeed move the growth by the tensor's vote, and by the whole model's.
	ownSpeed, sharedSpeed, largestVote = 0.15, 0.27, 3
	// Learning slows after about settlingSteps, down to leastSpeed, which still follows a stream.
	settlingSteps, leastSpeed = 150, 0.15
	// homeward pulls a rate back to its start. It lowers the rate once the evidence has faded.
	homeward = 0.001
	// usualVote is the root mean square of votes. Small cosines, as large or noisy tensors have, so count in full.
	usualVote = 0.3
	// memorising scales the part of a slope that is put down to examples seen before.
	memorising = 3
	// chasingDoubt is the most that [rates.chasing] returns.
	chasingDoubt = 3

	lossDecay, powerDecay, peakDecay = 0.95, 0.998, 0.9999

	// sampledWeights is how many weights of each block have a trace and a psi. A sample gives nearly the
	// same evidence as the whole block, for an eighth of the memory.
	sampledWeights = kernel.BlockSize / 8
	// These index the sums of [kernel.TracedALiSE].
	slopeSum, gradientSum, traceSum = 3, 4, 5
)

// rateState begins the names of the rates' vectors that are never negative.
const rateState = contract.Learned + "rate/"

const growthState = contract.Learned + "growth"

// rates learns each tensor's rate.
type rates struct {
	traceKeep float32
	// speed is below 1 in a large model.
	speed                float64
	rate, sizes, cosines []float64

	// The rest points into the saved state. The vectors have an entry for each tensor.
	start, growth []float64
	// path is the sum of the rates that the trace remembers.
	path []float64
	// gradientPower is the recent mean of the gradient's squared norm.
	gradientPower []float64
	// cosinePower is the recent mean squared cosine. Its last entry is the whole model's.
	cosinePower []float64
	// count and lossCount are the discounted numbers of steps in the powers and in the recent loss.
	steps, count, loss, lossCount *float64
	// These are the greatest that the recent loss and the model's gradient power have been of late.
	peakLoss, peakPower *float64
	// These are the means of the pace's excess and loss, over as many steps as the powers.
	lateExcess, lateLoss *float64
}

func newRates(rule RateRule, parameters []optimizer.Parameter, state contract.State) *rates {
	n := len(parameters)
	model, late := state.Scalars(rateState+"model", 6), state.Scalars(contract.Learned+"late", 2)
	r := &rates{
		traceKeep: traceKeeps[rule],
		rate:      make([]float64, n), sizes: make([]float64, n), cosines: make([]float64, n),
		start:         state.Scalars(rateState+"start", n),
		growth:        state.Scalars(growthState, n),
		path:          state.Scalars(rateState+"path", n),
		gradientPower: state.Scalars(rateState+"gradient_power", n),
		cosinePower:   state.Scalars(rateState+"cosine_power", n+1),
		steps:         &model[0], count: &model[1], loss: &model[2], lossCount: &model[3], peakLoss: &model[4], peakPower: &model[5],
		lateExcess: &late[0], lateLoss: &late[1],
	}
	for t, p := range parameters {
		r.sizes[t] = float64(len(p.Value))
	}
	boldness := min(math.Cbrt(usualSize/max(floats.Sum(r.sizes), 1)), mostHeadStart)
	r.speed = min(boldness, 1)
	for t, p := range parameters {
		r.start[t] = startingRate * boldness * contract.Scale(p) * contract.Tolerance(p)
	}
	r.project()
	return r
}

// sampleSize returns how many of a tensor's first weights are sampled.
func sampleSize(size int) int {
	return size/kernel.BlockSize*sampledWeights + min(size%kernel.BlockSize, sampledWeights)
}

// project moves each growth into its bounds, and sets the rates from them.
func (r *rates) project() {
	for t, growth := range r.growth {
		r.growth[t] = clamp(growth, leastGrowth, mostGrowth)
		r.rate[t] = r.start[t] * math.Exp(r.growth[t])
	}
}

func (r *rates) largest() (rate float64) {
	for _, each := range r.rate {
		rate = max(rate, each)
	}
	return rate
}

// adapt moves the rates by a step's sums.
func (r *rates) adapt(sums []kernel.Sums, p *pace) {
	for t := range sums {
		if !contract.Finite(sums[t][slopeSum] + sums[t][gradientSum] + sums[t][traceSum]) {
			return
		}
	}
	gain, memorised := kernel.NextGain(r.count, powerDecay), 0.0
	if p.byEpochs {
		memorised = memorising * p.repeats * r.noiseShare(p.loss)
	}
	var slope, reach, power float64
	for t := range sums {
		ownSlope, gradient := sums[t][slopeSum], sums[t][gradientSum]
		if memorised > 0 {
			// A batch always agrees with its own earlier steps, which says nothing of new data. This estimate
			// of that agreement is rough, so it never takes a rate below its start.
			ownSlope -= memorised * r.path[t] * math.Sqrt(r.sizes[t]*gradient) * clamp(r.growth[t], 0, 1)
		}
		r.path[t] = float64(r.traceKeep)*r.path[t] + p.factor*r.rate[t]
		// The recent gradients set the scale and not this one, so that a large gradient counts for more.
		r.gradientPower[t] += gain * (gradient - r.gradientPower[t])
		ownReach := math.Sqrt(r.gradientPower[t] * sums[t][traceSum])
		r.cosines[t] = ratio(ownSlope, ownReach)
		slope, reach, power = slope+ownSlope, reach+ownReach, power+r.gradientPower[t]
	}
	rise := 1 / (1 + p.doubt + r.chasing(p, gain))
	if p.byEpochs {
		// A model that has fitted its data always asks for more, so rising slows as the gradient fades.
		*r.peakPower = max(power, peakDecay**r.peakPower)
		rise *= math.Sqrt(math.Sqrt(ratio(power, *r.peakPower)))
	}
	*r.steps++
	speed := r.speed * p.speed * max(1/math.Sqrt(1+*r.steps/settlingSteps), leastSpeed)
	shared := sharedSpeed * vote(ratio(slope, reach), &r.cosinePower[len(sums)], gain, rise, p.fall)
	for t, cosine := range r.cosines {
		r.growth[t] += speed * (shared + ownSpeed*vote(cosine, &r.cosinePower[t], gain, rise, p.fall) - homeward*r.growth[t])
	}
	r.project()
}

// noiseShare takes in a loss, and returns a guess from 0 to 1 at how much of the data is noise: a loss
// that stays near its peak has much that can only be memorised.
func (r *rates) noiseShare(loss float64) float64 {
	*r.loss += kernel.NextGain(r.lossCount, lossDecay) * (loss - *r.loss)
	*r.peakLoss = max(*r.loss, peakDecay**r.peakLoss)
	left := ratio(*r.loss, *r.peakLoss)
	return left * left
}

// chasing takes in a step's late answers, and returns a doubt of votes for a higher rate. Rows that fit better
// now than when they were answered share something with their neighbours, which has passed before it is learned.
func (r *rates) chasing(p *pace, gain float64) float64 {
	*r.lateExcess += gain * (p.excess - *r.lateExcess)
	*r.lateLoss += gain * (p.loss - *r.lateLoss)
	return chasingDoubt * clamp(ratio(*r.lateExcess, *r.lateLoss), 0, 1)
}

// vote turns the cosine of gradient and trace into a change of the growth, and adds it to its power.
func vote(cosine float64, power *float64, gain, rise, fall float64) float64 {
	if cosine == 0 {
		return 0
	}
	*power += gain * (cosine*cosine - *power)
	cosine = clamp(usualVote*ratio(cosine, math.Sqrt(*power)), -largestVote, largestVote)
	if cosine < 0 {
		return fall * cosine
	}
	return rise * cosine
}

func clamp(x, low, high float64) float64 { return min(max(x, low), high) }

// ratio is 0 where there is nothing to divide by.
func ratio(a, b float64) float64 { return a * inverse(b) }
