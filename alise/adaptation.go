package alise

import (
	"cmp"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

// Adaptation says how theta is learned. The defaults rarely need changing.
type Adaptation struct {
	// Forget is the decay of the evidence about theta. It defaults to 0.995.
	Forget float64
	// MaxGain bounds the least-squares gain, in theta's units. It defaults to 0.5.
	MaxGain float64
	// MaxStep bounds one change of theta. It defaults to 1. A tighter bound discards rare spikes,
	// which are the evidence for a long memory.
	MaxStep float64
	// Lag, the default, absorbs an observation with the theta from before it, which needs one pass
	// over memory. Without it theta is updated first, as in the paper.
	Lag bool
	// Weighting defaults to [WeightingScalar].
	Weighting Weighting
	// Discount defaults to [DiscountOne].
	Discount Discount
	// DiscountRate is the base of [DiscountExp]. It defaults to 0.99.
	DiscountRate float64
}

// Weighting is how prediction errors are weighed against each other.
type Weighting string

const (
	// WeightingScalar divides by the recent mean squared error, so the data's scale does not matter.
	WeightingScalar Weighting = "scalar"
	// WeightingDiagonal does so for each element, at 8 bytes each. It suits statistics of mixed units.
	WeightingDiagonal Weighting = "diagonal"
	// WeightingIdentity takes errors as they are, so learning stalls on data of a small scale.
	WeightingIdentity Weighting = "identity"
)

// Discount is the paper's mu: the share of the past sensitivity that each step carries forward.
type Discount string

const (
	// DiscountOne carries all of it, which gives the exact derivative.
	DiscountOne Discount = "one"
	// DiscountExp carries 1 - DiscountRate^t at step t.
	DiscountExp Discount = "exp"
	// DiscountZero carries none. It cannot learn a long memory from rare spikes.
	DiscountZero Discount = "zero"
)

func defaultAdaptation() Adaptation {
	return Adaptation{
		Forget: 0.995, MaxGain: 0.5, MaxStep: 1, Lag: true,
		Weighting: WeightingScalar, Discount: DiscountOne, DiscountRate: 0.99,
	}
}

func (a *Adaptation) check() error {
	if a.Weighting != WeightingScalar && a.Weighting != WeightingDiagonal && a.Weighting != WeightingIdentity {
		return fmt.Errorf("the Weighting is %q, want scalar, diagonal or identity", a.Weighting)
	}
	if a.Discount != DiscountOne && a.Discount != DiscountExp && a.Discount != DiscountZero {
		return fmt.Errorf("the Discount is %q, want one, exp or zero", a.Discount)
	}
	return cmp.Or(
		contract.Fraction("Forget", a.Forget),
		contract.Positive("MaxGain", a.MaxGain),
		contract.Positive("MaxStep", a.MaxStep),
		contract.Decay("DiscountRate", a.DiscountRate),
	)
}

// carry returns mu at a step, which counts from 1.
func (a *Adaptation) carry(step float64) float64 {
	switch a.Discount {
	case DiscountExp:
		return 1 - math.Pow(a.DiscountRate, step)
	case DiscountZero:
		return 0
	default:
		return 1
	}
}
