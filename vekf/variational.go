package vekf

import (
	"cmp"
	"fmt"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Variational is the variational extended Kalman filter, which keeps a mean and a variance for each
// component of each weight. It has no learning rate: a component moves in proportion to its
// variance, and one factor for the whole model damps the step so that it cannot overshoot.
//
// An update takes time in proportion to the state, which is 48 bytes per weight by default. Start
// from [Default] or another preset.
type Variational struct {
	// Adapt learns the variances and a regression's noise, so that the settings below only say where they
	// start. It also fits each tensor's variances to its weights and gradients, discounts a short run of very
	// unlikely labels, and with late labels goes by the loss as served. It is on by default. A state that was saved without it continues without it.
	Adapt bool
	// Timescales lists the drift components' timescales in increasing order, in the unit of
	// [optimizer.Step.Elapsed]. Every weight also has a static component. The default is 8, 64, 512,
	// 4096 and 32768. See also [ShortLadder].
	Timescales []float64
	// StaticVariance, divided by the fan-in, is how far a weight's lasting value is thought to lie
	// from its initial one. The default is 8.
	StaticVariance float64
	// DriftVariance, divided by the fan-in, is split equally over the drift components. The default is 2.
	DriftVariance float64
	// MinFanIn raises smaller fan-ins to itself, which calms embedding tables: their fan-in is 1. The
	// default is 0.
	MinFanIn float64
	// NoiseVariance is the variance of a regression target's noise. The default is 1, which suits
	// standardised targets. If in doubt, err low.
	NoiseVariance float64
	// Rule says how an observation changes the variances. The default is [Marginal].
	Rule Rule
	// Fisher is the estimate of the Fisher diagonal that the optimizer demands. The default is none,
	// and the summed gradient's square stands in. A [optimizer.Step.Fisher] that is supplied
	// without being demanded is used too.
	Fisher optimizer.FisherEstimate
	// SharedVariances keeps one set of variances for each tensor, which halves the state.
	SharedVariances bool
}

// Rule is a way to update a [Variational] filter's variances.
type Rule string

const (
	// Marginal matches the marginals of the exact posterior.
	Marginal Rule = "marginal"
	// Precision adds the Fisher diagonal to every component's precision. It is slightly better on
	// short streams and worse on long ones.
	Precision Rule = "precision"
	// Undamped is Precision with the step as first published: the new variance times the gradient.
	// It can diverge, and serves for comparison.
	Undamped Rule = "undamped"
)

// Default returns settings that need no tuning, for a new or a pretrained model.
func Default() Variational {
	return Variational{Adapt: true, Timescales: defaultLadder(), StaticVariance: 8, DriftVariance: 2, NoiseVariance: 1, Rule: Marginal}
}

// Fixed returns v without [Variational.Adapt]: the filter whose variances are as the settings say.
func (v Variational) Fixed() Variational {
	v.Adapt = false
	return v
}

// Transformer returns [Default] with a tenth of the variances, which a transformer needs if they are fixed.
func Transformer() Variational {
	v := Default()
	v.StaticVariance, v.DriftVariance = 0.8, 0.2
	return v
}

// Pretrained returns [Transformer] with a MinFanIn of 384, which every weight of a pretrained transformer
// needs if the variances are fixed.
func Pretrained() Variational {
	v := Transformer()
	v.MinFanIn = 384
	return v
}

// FrozenAnchor returns settings under which nothing is learned for good: as time passes, the model
// returns to its initial weights.
func FrozenAnchor() Variational {
	v := Default()
	v.StaticVariance, v.DriftVariance = 0, 8
	return v
}

// Stationary returns settings without drift, for data that does not change or has noisy labels.
// The state is 8 bytes per weight.
func Stationary() Variational {
	v := Default()
	v.DriftVariance = 0
	return v
}

// StateBytes returns about how much memory the optimizer needs for so many weights.
func (v Variational) StateBytes(weights int) int64 {
	bytes := 4 * int64(components(v.Timescales, v.DriftVariance)) * int64(weights)
	if v.SharedVariances {
		return bytes
	}
	return 2 * bytes
}

// New implements [optimizer.Method]. Every parameter needs its FanIn. The optimizer is also an
// [optimizer.Clock], [optimizer.Demander], [optimizer.Reporter] and [optimizer.Uncertain].
func (v Variational) New(parameters []optimizer.Parameter) (optimizer.Optimizer, error) {
	f, err := v.newFilter(parameters)
	if err != nil {
		return nil, named(err)
	}
	return f, nil
}

func (v Variational) newFilter(parameters []optimizer.Parameter) (*filter, error) {
	p, err := newPrior(v.Timescales, v.StaticVariance, v.DriftVariance, v.NoiseVariance)
	if err = cmp.Or(err, contract.NotNegative("the minimum fan-in", v.MinFanIn)); err != nil {
		return nil, err
	}
	if _, ok := kernelRules[v.Rule]; !ok {
		return nil, fmt.Errorf("the rule is %q, want %q, %q or %q", v.Rule, Marginal, Precision, Undamped)
	}
	if v.Fisher < optimizer.FisherNone || v.Fisher > optimizer.FisherExact {
		return nil, fmt.Errorf("%d is not a way to estimate the Fisher diagonal", v.Fisher)
	}
	method := "vekf " + string(v.Rule)
	if v.SharedVariances {
		method += " shared"
	}
	f := &filter{prior: p, minFanIn: v.MinFanIn, rule: v.Rule, fisher: v.Fisher, shared: v.SharedVariances, decay: newDecay(p.ladder)}
	if f.learner, err = newLearner(method, p.ladder, parameters); err != nil {
		return nil, err
	}
	if f.fanIns, err = f.keepFanIns(p); err != nil {
		return nil, err
	}
	f.kappa = f.state.Scalars("kappa", 1)
	if v.SharedVariances {
		f.beliefs = newPerTensor(f)
	} else {
		f.beliefs = newPerWeight(f)
	}
	if v.Adapt {
		f.tuner, f.tuning = newTuner(f), true
	}
	if f.touched = newTouchedRows(f); f.touched != nil {
		f.chooseBeliefs(optimizer.State{})
	}
	return f, nil
}
