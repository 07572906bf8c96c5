package vekf

import (
	"cmp"
	"math"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// FixedRate is gradient descent on each component at a rate of its own. It behaves like SGD at the
// sum of the rates, and like SGD it needs tuning. The state is 24 bytes per weight by default.
//
// The rates apply to the gradient summed over the batch. A squared error is halved first.
type FixedRate struct {
	// Timescales is as in [Variational].
	Timescales []float64
	// LearningRate is the rate of the fastest component. The default is 0.001.
	LearningRate float64
	// Exponent slows the other components: the rate falls as the timescale to this power. The
	// default is 0.25.
	Exponent float64
	// StaticRate is the static component's rate, as a fraction of LearningRate. The default is
	// 0.125, the same as the slowest drift component's. At 0, nothing is learned for good.
	StaticRate float64
}

// DefaultFixedRate returns the default settings.
func DefaultFixedRate() FixedRate {
	return FixedRate{Timescales: defaultLadder(), LearningRate: 0.001, Exponent: 0.25, StaticRate: 0.125}
}

// StateBytes returns about how much memory the optimizer needs for so many weights.
func (r FixedRate) StateBytes(weights int) int64 {
	return 4 * int64(len(r.Timescales)+1) * int64(weights)
}

// New implements [optimizer.Method]. The optimizer is also an [optimizer.Clock] and
// [optimizer.Reporter].
func (r FixedRate) New(parameters []optimizer.Parameter) (optimizer.Optimizer, error) {
	l, err := newLadder(r.Timescales)
	if err = cmp.Or(err,
		contract.NotNegative("the learning rate", r.LearningRate),
		contract.NotNegative("the exponent", r.Exponent),
		contract.NotNegative("the static rate", r.StaticRate),
	); err != nil {
		return nil, named(err)
	}
	f := &fixedRate{rate: r.LearningRate, factors: []float64{r.StaticRate}, decay: newDecay(l)}
	if f.learner, err = newLearner("multiscale", l, parameters); err != nil {
		return nil, named(err)
	}
	for _, tau := range l[1:] {
		f.factors = append(f.factors, math.Pow(tau/r.Timescales[0], -r.Exponent))
	}
	f.means = newDescent(&f.learner)
	return f, nil
}

type fixedRate struct {
	learner
	rate float64
	// factors holds each component's rate as a fraction of rate.
	factors []float64
	decay   decay
	means   *descent
}

func (f *fixedRate) Update(step optimizer.Step) error {
	e, err := readStep(step, 1)
	if err != nil {
		return named(err)
	}
	rate, err := contract.Rate(f.rate*e.scale, e.weight)
	if err = cmp.Or(err, contract.CheckFinite(f.parameters, step.Loss, step.GradientNorm)); err != nil {
		return named(err)
	}
	f.move(rate, step.Elapsed)
	return nil
}

func (f *fixedRate) Advance(elapsed float64) error {
	if err := checkElapsed(elapsed); err != nil || elapsed == 0 {
		return named(err)
	}
	f.move(0, elapsed)
	return nil
}

func (f *fixedRate) move(rate, elapsed float64) {
	f.decay.set(elapsed)
	for _, tensor := range f.means.tensors {
		for i, factor := range f.factors {
			tensor.Components[i] = kernel.Component{Leak: float32(f.decay.leaks[i]), Gain: float32(rate * factor)}
		}
	}
	f.means.run(rate != 0)
}

// Report gives each timescale's share of an update.
func (f *fixedRate) Report() map[string]float64 { return f.ladder.shares(f.factors) }
