package config

import (
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// VEKF sets up [vekf.Variational]. What is not set comes from the preset.
type VEKF struct {
	Preset string `key:"preset" choices:"default,transformer,pretrained,frozen_anchor,stationary"`
	Adapt  bool   `key:"adapt"`
	Prior
	MinFanIn        *float64  `key:"min_fan_in" min:"0"`
	Rule            vekf.Rule `key:"rule" choices:"marginal,precision,undamped"`
	Fisher          string    `key:"fisher" choices:"gradient,sampled,exact"`
	SharedVariances bool      `key:"shared_variances"`
}

// Prior is what both Kalman filters assume about the weights and the targets.
type Prior struct {
	Timescales     *[]float64 `key:"timescales" min:"0"`
	StaticVariance *float64   `key:"static_variance" min:"0"`
	DriftVariance  *float64   `key:"drift_variance" min:"0"`
	NoiseVariance  *float64   `key:"noise_variance" min:"0"`
}

// FullEKF sets up [vekf.Full].
type FullEKF struct {
	Prior
	MaxBytes int64 `key:"max_bytes" min:"1" resume:"free"`
}

// Multiscale sets up [vekf.FixedRate].
type Multiscale struct {
	Timescales []float64 `key:"timescales" min:"0"`
	Exponent   float64   `key:"exponent"`
	StaticRate float64   `key:"static_rate" min:"0"`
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
