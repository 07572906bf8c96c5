package config

import (
	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// ALiSE holds what [alise.Adam] adds to Adam.
type ALiSE struct {
	// How the rate is learned.
	RateRule alise.RateRule `key:"rate_rule" choices:"marthe,hypergradient,smd"`
	// The learned beta2's lower bound. By default max(beta1, min(beta2, 0.999)).
	Beta2Min *float64 `key:"beta2_min" min:"0" max:"1"`
	// Its upper bound. By default max(beta2, 0.99999).
	Beta2Max *float64 `key:"beta2_max" min:"0" max:"1"`
	// Learn beta1 too.
	AdaptBeta1 bool `key:"adapt_beta1"`
	// Learn beta2 from a second batch's gradient, at twice the cost.
	SecondBatch bool `key:"second_batch"`
	// Learn one beta2 for all tensors.
	Global bool `key:"global"`
	Adaptation
}

// Adaptation is [alise.Adaptation] with keys.
type Adaptation struct {
	// How fast evidence about the decay fades.
	Forget float64 `key:"forget" min:"0" max:"1"`
	// A bound on the least-squares gain.
	MaxGain float64 `key:"max_gain" min:"0"`
	// A bound on one change of log(1 - decay).
	MaxStep float64 `key:"max_step" min:"0"`
	// Update the decay after the average. `false` is the paper's order.
	Lag bool `key:"lag"`
	// How prediction errors are weighed.
	Weighting alise.Weighting `key:"weighting" choices:"scalar,diagonal,identity"`
	// The discount on the sensitivity.
	Discount alise.Discount `key:"discount" choices:"one,exp,zero"`
	// The base of `exp`.
	DiscountRate float64 `key:"discount_rate" min:"0" max:"1"`
}

func (o Optimizer) alise() optimizer.Method {
	method := alise.DefaultAdam()
	method.LearningRate, method.RateRule = 0, o.ALiSE.RateRule
	if o.LearningRate != nil {
		method.LearningRate, method.RateRule = *o.LearningRate, ""
	}
	method.WeightDecay, method.Beta1, method.Beta2, method.Epsilon = o.WeightDecay, o.Beta1, o.Beta2, o.Epsilon
	own := o.ALiSE
	method.Beta2Min, method.Beta2Max = own.Beta2Min, own.Beta2Max
	method.AdaptBeta1, method.SecondBatch, method.Global = own.AdaptBeta1, own.SecondBatch, own.Global
	method.Adaptation = alise.Adaptation(own.Adaptation)
	return method
}

// Estimator says how tracked statistics and BatchNorm's follow their observations.
type Estimator struct {
	// The decay of tracked and BatchNorm statistics: the `model`'s own, a `fixed` one, or one that `alise` learns.
	Name string `key:"name" choices:"model,fixed,alise"`
	// The fixed decay, or where ALiSE starts.
	Beta float64 `key:"beta" min:"0" max:"1"`
	// The learned decay's lower bound.
	BetaMin float64 `key:"beta_min" min:"0" max:"1"`
	// Its upper bound.
	BetaMax float64 `key:"beta_max" min:"0" max:"1"`
	// Also learn a factor rho on each observation.
	Unconstrained bool `key:"unconstrained"`
	// Rho's lower bound.
	RhoMin float64 `key:"rho_min" min:"0"`
	// Its upper bound.
	RhoMax float64 `key:"rho_max" min:"0"`
	Adaptation
}

func defaultEstimator() Estimator {
	d := alise.DefaultEstimator()
	return Estimator{
		Name: "model", Beta: d.Beta, BetaMin: d.BetaMin, BetaMax: d.BetaMax,
		RhoMin: d.RhoMin, RhoMax: d.RhoMax, Adaptation: Adaptation(d.Adaptation),
	}
}

// Factory returns what makes each statistic's estimator, or nil to keep the model's own decay.
func (e Estimator) Factory() func(name string, size int) (optimizer.Estimator, error) {
	if e.Name == "model" {
		return nil
	}
	return func(_ string, size int) (optimizer.Estimator, error) { return e.settings().New(size) }
}

func (e Estimator) settings() alise.Average {
	settings := alise.Average{
		Beta: e.Beta, BetaMin: e.BetaMin, BetaMax: e.BetaMax,
		Unconstrained: e.Unconstrained, RhoMin: e.RhoMin, RhoMax: e.RhoMax,
		Adaptation: alise.Adaptation(e.Adaptation),
	}
	if e.Name == "fixed" {
		settings.BetaMin, settings.BetaMax, settings.Unconstrained = e.Beta, e.Beta, false
	}
	return settings
}

func (e Estimator) validate() error {
	_, err := e.settings().New(1)
	return inConfigTerms(err, "model", "estimator")
}
