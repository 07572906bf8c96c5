package config

import (
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// VEKF sets up [vekf.Variational]. What is not set comes from the preset.
type VEKF struct {
	// Starting values for the next keys.
	Preset string `key:"preset" choices:"default,transformer,pretrained,frozen_anchor,stationary"`
	// Learn the variances and the noise. `false` keeps them at their starting values.
	Adapt bool `key:"adapt"`
	Prior
	// Smaller fan-ins count as this one.
	MinFanIn *float64 `key:"min_fan_in" min:"0"`
	// How a batch changes the variances.
	Rule vekf.Rule `key:"rule" choices:"marginal,precision,undamped"`
	// The Fisher diagonal: the squared `gradient`, `sampled` (one more backward pass) or `exact` (one for each output of
	// each row).
	Fisher string `key:"fisher" choices:"gradient,sampled,exact"`
	// One set of variances for each tensor, which halves the state.
	SharedVariances bool `key:"shared_variances"`
}

// Prior is what both Kalman filters assume about the weights and the targets.
type Prior struct {
	// The drift's timescales, in examples. By default 8, 64, 512, 4096 and 32768.
	Timescales *[]float64 `key:"timescales" min:"0"`
	// The variance of a weight's lasting part, times the fan-in. By default 8.
	StaticVariance *float64 `key:"static_variance" min:"0"`
	// The same for all its drifting parts together. By default 2.
	DriftVariance *float64 `key:"drift_variance" min:"0"`
	// The variance of a regression target's noise. By default 1.
	NoiseVariance *float64 `key:"noise_variance" min:"0"`
}

// FullEKF sets up [vekf.Full].
type FullEKF struct {
	Prior
	// A model whose covariance needs more, or more than 64 GiB, is refused.
	MaxBytes int64 `key:"max_bytes" min:"1" resume:"free"`
}

// Multiscale sets up [vekf.FixedRate].
type Multiscale struct {
	// The drift's timescales. `optimizer.learning_rate` is the fastest one's rate.
	Timescales []float64 `key:"timescales" min:"0"`
	// Rates fall as the timescale to this power.
	Exponent float64 `key:"exponent"`
	// The lasting part's rate, as a share of the learning rate.
	StaticRate float64 `key:"static_rate" min:"0"`
}

var presets = map[string]func() vekf.Variational{
	"default":       vekf.Default,
	"transformer":   vekf.Transformer,
	"pretrained":    vekf.Pretrained,
	"frozen_anchor": vekf.FrozenAnchor,
	"stationary":    vekf.Stationary,
}

var fisherEstimates = map[string]optimizer.FisherEstimate{
	"gradient": optimizer.FisherNone,
	"sampled":  optimizer.FisherSampled,
	"exact":    optimizer.FisherExact,
}

func defaultVEKF() VEKF {
	return VEKF{Preset: "default", Adapt: true, Rule: vekf.Default().Rule, Fisher: "gradient"}
}

func defaultFullEKF() FullEKF { return FullEKF{MaxBytes: vekf.DefaultFull().MaxBytes} }

func defaultMultiscale() Multiscale {
	d := vekf.DefaultFixedRate()
	return Multiscale{Timescales: d.Timescales, Exponent: d.Exponent, StaticRate: d.StaticRate}
}

func (p Prior) override(timescales *[]float64, static, drift, noise *float64) {
	override(timescales, p.Timescales)
	override(static, p.StaticVariance)
	override(drift, p.DriftVariance)
	override(noise, p.NoiseVariance)
}

func (o Optimizer) vekf() optimizer.Method {
	own := o.VEKF
	method := presets[own.Preset]()
	own.override(&method.Timescales, &method.StaticVariance, &method.DriftVariance, &method.NoiseVariance)
	method.Adapt = own.Adapt
	override(&method.MinFanIn, own.MinFanIn)
	method.Rule, method.Fisher, method.SharedVariances = own.Rule, fisherEstimates[own.Fisher], own.SharedVariances
	return method
}

func (o Optimizer) fullEKF() optimizer.Method {
	method := vekf.DefaultFull()
	o.FullEKF.override(&method.Timescales, &method.StaticVariance, &method.DriftVariance, &method.NoiseVariance)
	method.MaxBytes = o.FullEKF.MaxBytes
	return method
}

func (o Optimizer) multiscale() optimizer.Method {
	own := o.Multiscale
	method := vekf.DefaultFixedRate()
	override(&method.LearningRate, o.LearningRate)
	method.Timescales, method.Exponent, method.StaticRate = own.Timescales, own.Exponent, own.StaticRate
	return method
}
