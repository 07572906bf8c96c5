package vekf

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

const (
	// A usual step may move the weights of a model of this size by their own scale. A larger model
	// gets less, as its size to the power -sizePower.
	smallModel, sizePower = 300, 0.75
	// defaultVariance is the default's static and drift variances together, to which the allowance applies.
	defaultVariance = 10
	// A layer with fewer inputs than leastFanIn starts with less variance, or its first steps would switch its units off.
	leastFanIn = 12
	// shareSpeed moves the logarithm of a tensor's share, which stays within mostLogShare of the others' mean.
	shareSpeed, mostLogShare = 0.01, 3
	// tensorHorizon is how many steps ahead a tensor's share is judged.
	tensorHorizon = 50
)

// units holds the factor on each tensor's variances that takes the place of 1/fan-in. It is the tensor's
// base times its learned share, or less if its gradients are large.
type units struct {
	// changes holds the factors by which the values changed, until the beliefs follow.
	changes []float64
	// The rest is saved.
	values, bases                  []float64
	shares, logShares, slopePowers []float64
	// allowances bound a unit times the norm of the tensor's usual gradient.
	allowances, gradientPowers []float64
}

func newUnits(f *filter, weights float64) units {
	count := len(f.parameters)
	scalars := func(name string) []float64 { return f.state.Scalars(tunerState+name, count) }
	u := units{
		changes: slices.Repeat([]float64{1}, count), values: scalars("units"), bases: scalars("bases"),
		shares: scalars("shares"), logShares: f.state.Scalars(contract.Learned+"log_shares", count), slopePowers: scalars("share_powers"),
		allowances: scalars("allowances"), gradientPowers: scalars("gradient_powers"),
	}
	relativeStep := math.Pow(smallModel/max(weights, 1), sizePower)
	for t, p := range f.parameters {
		scale := contract.Scale(p)
		u.values[t], u.shares[t] = 1/f.fanIn(t), 1
		u.bases[t] = max(u.values[t], scale*scale) * min(f.fanIn(t)/leastFanIn, 1)
		norm := scale * math.Sqrt(float64(len(p.Value)))
		u.allowances[t] = relativeStep * norm * contract.Tolerance(p) / defaultVariance
	}
	return u
}

// observe takes in the size of each tensor's gradient.
func (u *units) observe(sums []kernel.Sums, gradientScale, gain float64) {
	for t := range sums {
		absorb(&u.gradientPowers[t], gradientScale*gradientScale*sums[t][squaresSum], gain)
	}
}

// learn moves variance towards the tensors that have gained most from theirs. The levels decide on the total.
func (u *units) learn(round ballot, slopeOf func(tensor int) float64) {
	for t := range u.logShares {
		move := shareSpeed * round.vote(slopeOf(t)/u.shares[t], &u.slopePowers[t])
		u.logShares[t] = clamp(u.logShares[t]+move, -mostLogShare, mostLogShare)
	}
	mean := sum(u.logShares) / float64(len(u.logShares))
	for t := range u.logShares {
		u.logShares[t] -= mean
		u.shares[t] = math.Exp(u.logShares[t])
	}
}

// move sets the values from what has been learned. The gradients' powers count as so many times less.
func (u *units) move(excessNoise float64) {
	for t := range u.values {
		unit := u.bases[t] * u.shares[t]
		if norm := math.Sqrt(u.gradientPowers[t] / excessNoise); unit*norm > u.allowances[t] {
			unit = u.allowances[t] / norm
		}
		u.changes[t], u.values[t] = change(u.values[t], unit), unit
	}
}
