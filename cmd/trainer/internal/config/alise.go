package config

import (
	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// ALiSE holds what [alise.Adam] adds to Adam.
type ALiSE struct {
	RateRule    alise.RateRule `key:"rate_rule" choices:"marthe,hypergradient,smd"`
	Beta2Min    *float64       `key:"beta2_min" min:"0" max:"1"`
	Beta2Max    *float64       `key:"beta2_max" min:"0" max:"1"`
	AdaptBeta1  bool           `key:"adapt_beta1"`
	SecondBatch bool           `key:"second_batch"`
	Global      bool           `key:"global"`
	Adaptation
}

// Adaptation is [alise.Adaptation] with keys.
type Adaptation struct {
	Forget       float64         `key:"forget" min:"0" max:"1"`
	MaxGain      float64         `key:"max_gain" min:"0"`
	MaxStep      float64         `key:"max_step" min:"0"`
	Lag          bool            `key:"lag"`
	Weighting    alise.Weighting `key:"weighting" choices:"scalar,diagonal,identity"`
	Discount     alise.Discount  `key:"discount" choices:"one,exp,zero"`
	DiscountRate float64         `key:"discount_rate" min:"0" max:"1"`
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
	Name string `key:"name" choices:"model,fixed,alise"`
	// Beta is the decay: the fixed one, or where ALiSE starts.
	Beta          float64 `key:"beta" min:"0" max:"1"`
	BetaMin       float64 `key:"beta_min" min:"0" max:"1"`
	BetaMax       float64 `key:"beta_max" min:"0" max:"1"`
	Unconstrained bool    `key:"unconstrained"`
	RhoMin        float64 `key:"rho_min" min:"0"`
	RhoMax        float64 `key:"rho_max" min:"0"`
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
