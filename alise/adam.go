package alise

import (
	"cmp"
	"fmt"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

const (
	defaultRate     = 1e-3
	defaultBeta2    = 0.999
	defaultBeta2Max = 0.99999
	beta1Max        = 0.999
)

// Adam is the settings of ALiSE-Adam: AdamW in which each tensor learns its own beta2 and, from
// [Auto], its own rate. Its state is 12 bytes per weight at a fixed rate, and from 9 in a large tensor to 16
// in a small one at a learned rate. With a fixed rate and equal bounds on beta2 it is AdamW exactly.
//
// By default beta2 may only rise. The decay that best predicts a dense network's squared gradient is
// below 0.999, but it trains less steadily.
//
// The default update is one fused pass over memory. SecondBatch, AdaptBeta1, the diagonal weighting
// and turning Lag off each add slower passes.
type Adam struct {
	// LearningRate is 0.001 in [DefaultAdam]. In [Auto] it is 0, which leaves it to the RateRule.
	LearningRate float64
	// RateRule learns each tensor's rate, unless a LearningRate is set. It does best when it is told
	// of epochs, by [optimizer.Step.EpochLength].
	RateRule RateRule
	// Beta1 is the decay of the gradient's average. It defaults to 0.9. At a learned rate that average
	// makes at most 40% of a step, and the newest gradient the rest.
	Beta1 float64
	// Beta2 is the starting decay of the squared gradient's average. It defaults to 0.999, and is
	// moved into the bounds.
	Beta2 float64
	// Beta2Min is the lower bound. Nil, the default, means max(Beta1, min(Beta2, 0.999)), or the upper
	// bound if that is less.
	Beta2Min *float64
	// Beta2Max is the upper bound. Nil, the default, means max(Beta2, 0.99999).
	Beta2Max *float64
	// Epsilon is added to the divisor. It defaults to 1e-8, and must be at least 1e-16.
	Epsilon float64
	// WeightDecay times the learning rate is the share of each weight that a step takes away. It
	// defaults to 0.
	WeightDecay float64
	// AdaptBeta1 also learns beta1, between 0 and 0.999, at 4 more bytes per weight.
	AdaptBeta1 bool
	// SecondBatch learns from the error in predicting [optimizer.Step.SecondGradient]. It is for data
	// whose consecutive batches share their noise. A learned rate is then judged by that gradient too.
	SecondBatch bool
	// Global learns one decay for all tensors together.
	Global bool
	Adaptation
}

// Auto returns settings that need no tuning: each tensor learns its own rate, by [MARTHE].
//
// A state that was saved at a fixed rate continues at the rate of [DefaultAdam].
func Auto() Adam {
	a := DefaultAdam()
	a.LearningRate, a.RateRule = 0, MARTHE
	return a
}

// DefaultAdam returns settings with a fixed rate.
func DefaultAdam() Adam {
	return Adam{LearningRate: defaultRate, Beta1: 0.9, Beta2: defaultBeta2, Epsilon: 1e-8, Adaptation: defaultAdaptation()}
}

// New implements [optimizer.Method]. The optimizer is an [optimizer.Reporter] of "beta2/NAME" for each
// parameter, of "rate/NAME" if it learns its rates, and with AdaptBeta1 of "beta1/NAME".
func (a Adam) New(parameters []optimizer.Parameter) (optimizer.Optimizer, error) {
	if err := cmp.Or(a.check(), contract.CheckParameters(parameters)); err != nil {
		return nil, fmt.Errorf("alise: %w", err)
	}
	return newAdam(a, parameters, a.learnsRate()), nil
}

func (a Adam) learnsRate() bool { return a.LearningRate == 0 && a.RateRule != "" }

// fixedRate is the rate of a run that does not learn it.
func (a Adam) fixedRate() float64 {
	if a.learnsRate() {
		return defaultRate
	}
	return a.LearningRate
}

func (a Adam) check() error {
	low, high := a.beta2Bounds()
	return cmp.Or(
		contract.NotNegative("LearningRate", a.LearningRate),
		a.RateRule.check(),
		contract.Decay("Beta1", a.Beta1),
		contract.Decay("Beta2", a.Beta2),
		contract.Decay("Beta2Max", high),
		contract.Decay("Beta2Min", low),
		checkOrder("Beta2Min", low, "Beta2Max", high),
		contract.Epsilon("Epsilon", a.Epsilon),
		contract.NotNegative("WeightDecay", a.WeightDecay),
		a.Adaptation.check(),
	)
}

func (a Adam) beta2Bounds() (low, high float64) {
	high = max(a.Beta2, defaultBeta2Max)
	if a.Beta2Max != nil {
		high = *a.Beta2Max
	}
	if a.Beta2Min != nil {
		return *a.Beta2Min, high
	}
	return min(max(a.Beta1, min(a.Beta2, defaultBeta2)), high), high
}

// stateName names the options that change what the saved vectors mean.
func (a Adam) stateName() string {
	options := string(a.Weighting)
	if a.AdaptBeta1 {
		options += ", adapt beta1"
	}
	if a.Global {
		options += ", global"
	}
	return "alise-adam(" + options + ")"
}
