package alise

import (
	"fmt"
	"math"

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
	// A larger one has most likely been trained before, so that falls as the size's cube root. A smaller one
	// gains up to mostHeadStart times.
	startingRate, usualSize, mostHeadStart = 1e-3, 1e6, 2
	// A rate stays between these multiples of its starting value.
	leastGrowth, mostGrowth = 1e-3, 3e3

	// ownSpeed and sharedSpeed move a rate's logarithm by the tensor's evidence, and by the whole model's.
	ownSpeed, sharedSpeed = 0.12, 0.1
	// fallSpeed discounts evidence for a lower rate. Noise that a high rate adds is undone later, so
	// the rate that is best a hundred steps ahead is too low for the run.
	fallSpeed = 0.55
	// Learning slows after about settlingSteps, down to leastSpeed, which still follows a stream.
	settlingSteps, leastSpeed = 700, 0.1
	// homeward pulls a rate back to its start. It lowers the rate once the evidence has faded.
	homeward = 0.0015
	// usualCosine is the spread of cosines that counts as it is. Smaller ones, as large tensors have, are raised.
	usualCosine = 0.3
	powerDecay  = 0.99
	peakDecay   = 0.9999

	// tracedWeights is how many weights of each block have a trace. A sample gives nearly the same
	// cosine as the whole block, for an eighth of the work.
	tracedWeights = kernel.BlockSize / 8
	// These index the sums of [kernel.TracedALiSE].
	slopeSum, gradientSum, traceSum = 3, 4, 5
)

// rateState begins the names of the rates' vectors that are never negative.
const rateState = contract.Learned + "rate/"

// rates learns each tensor's rate.
type rates struct {
	traceKeep float32
	traces    [][]float32

	// The rest points into the saved state, with an entry for each tensor.
	start, rate []float64
	// gradientPower is the recent mean of the gradient's squared norm.
	gradientPower []float64
	// cosinePower is the recent mean squared cosine. Its last entry is the whole model's.
	cosinePower []float64
	// count is the discounted number of steps in the powers. peak is the model's greatest gradient power of late.
	steps, count, peak *float64

	cosines []float64
}

func newRates(rule RateRule, parameters []optimizer.Parameter, state contract.State) *rates {
	n := len(parameters)
	counts := state.Scalars(rateState+"counts", 3)
	r := &rates{
		traceKeep:     traceKeeps[rule],
		start:         state.Scalars(rateState+"start", n),
		rate:          state.Scalars(rateState+"now", n),
		gradientPower: state.Scalars(rateState+"gradient_power", n),
		cosinePower:   state.Scalars(rateState+"cosine_power", n+1),
		steps:         &counts[0], count: &counts[1], peak: &counts[2],
		cosines: make([]float64, n),
	}
	weights := 0
	for _, p := range parameters {
		weights += len(p.Value)
	}
	start := startingRate * min(math.Cbrt(usualSize/float64(max(weights, 1))), mostHeadStart)
	for t, p := range parameters {
		blocks, rest := len(p.Value)/kernel.BlockSize, len(p.Value)%kernel.BlockSize
		r.traces = append(r.traces, state.Vector(contract.Learned+"trace/"+p.Name, blocks*tracedWeights+min(rest, tracedWeights)))
		r.start[t] = start * contract.Scale(p) * contract.Tolerance(p)
	}
	copy(r.rate, r.start)
	return r
}

// traceOf returns the trace of the first weights in a block.
func (r *rates) traceOf(tensor, start, end int) []float32 {
	return r.traces[tensor][start/kernel.BlockSize*tracedWeights:][:min(end-start, tracedWeights)]
}

func (r *rates) largest() (rate float64) {
	for _, each := range r.rate {
		rate = max(rate, each)
	}
	return rate
}

// adapt moves the rates by a step's sums. A schedule's factor below 1 slows it, or the rates would undo the schedule.
func (r *rates) adapt(sums []kernel.Sums, factor float64) {
	for t := range sums {
		if !contract.Finite(sums[t][slopeSum] + sums[t][gradientSum] + sums[t][traceSum]) {
			return
		}
	}
	gain := kernel.NextGain(r.count, powerDecay)
	var slope, reach, power float64
	for t := range sums {
		// The recent gradients set the scale and not this one, so that a large gradient counts for more.
		r.gradientPower[t] += gain * (sums[t][gradientSum] - r.gradientPower[t])
		ownReach := math.Sqrt(r.gradientPower[t] * sums[t][traceSum])
		r.cosines[t] = ratio(sums[t][slopeSum], ownReach)
		slope, reach, power = slope+sums[t][slopeSum], reach+ownReach, power+r.gradientPower[t]
	}
	*r.steps++
	*r.peak = max(power, peakDecay**r.peak)
	speed := min(factor, 1) * max(1/math.Sqrt(1+*r.steps/settlingSteps), leastSpeed)
	// A model that has fitted its data always asks for more, so rising slows as the gradient fades.
	riseSpeed := fourthRoot(ratio(power, *r.peak))
	shared := sharedSpeed * vote(ratio(slope, reach), &r.cosinePower[len(sums)], gain, riseSpeed)
	for t, cosine := range r.cosines {
		growth := ratio(r.rate[t], r.start[t])
		own := ownSpeed * vote(cosine, &r.cosinePower[t], gain, riseSpeed)
		growth *= math.Exp(speed * (shared + own - homeward*math.Log(max(growth, leastGrowth))))
		r.rate[t] = r.start[t] * min(max(growth, leastGrowth), mostGrowth)
	}
}

// vote turns the cosine of gradient and trace into a change of the rate's logarithm, and adds it to its power.
func vote(cosine float64, power *float64, gain, riseSpeed float64) float64 {
	if cosine == 0 {
		return 0
	}
	*power += gain * (cosine*cosine - *power)
	cosine = min(max(ratio(cosine, fourthRoot(*power/(usualCosine*usualCosine))), -1), 1)
	if cosine < 0 {
		return fallSpeed * cosine
	}
	return riseSpeed * cosine
}

func fourthRoot(x float64) float64 { return math.Sqrt(math.Sqrt(x)) }

// ratio is 0 where there is nothing to divide by.
func ratio(a, b float64) float64 { return a * inverse(b) }
