package pink

import (
	"math"

	"github.com/onnxtrain/onnxtrain/experiments/internal/baseline"
	"github.com/onnxtrain/onnxtrain/experiments/internal/online"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// The claims and plots find their methods by these names.
const (
	nameFull        = "Full EKF"
	nameTuned       = "Variational EKF, tuned"
	nameUndamped    = "Variational EKF, undamped"
	nameFixedRate   = "Fixed-rate multiscale"
	nameDiscounting = "Discounting"
	nameWindow      = "Window"
	nameSGD         = "SGD"
)

// method is an optimizer, or else a baseline that refits to its memory.
type method struct {
	online.Contender
	memory func(values []float64) baseline.Memory
}

func optimizers(contenders ...online.Contender) (methods []method) {
	for _, contender := range contenders {
		methods = append(methods, method{Contender: contender})
	}
	return methods
}

func window(examples, ridge float64) method {
	knobs := []online.Knob{{Name: "examples", Start: examples, Factor: 1.5}, {Name: "ridge", Start: ridge, Factor: 2}}
	return method{online.Contender{Name: nameWindow, Knobs: knobs}, func(values []float64) baseline.Memory {
		return baseline.Window(int(math.Round(values[0])), values[1])
	}}
}

func discounting(exponent, ridge float64) method {
	knobs := []online.Knob{{Name: "exponent", Start: exponent, Factor: 1.15}, {Name: "ridge", Start: ridge, Factor: 2}}
	return method{online.Contender{Name: nameDiscounting, Knobs: knobs}, func(values []float64) baseline.Memory {
		return baseline.Discounting(values[0], values[1])
	}}
}

func fixedRate(rate, exponent float64) online.Contender {
	knobs := []online.Knob{{Name: "rate", Start: rate, Factor: math.Sqrt2}, {Name: "exponent", Start: exponent, Factor: math.Sqrt2}}
	return online.Contender{Name: nameFixedRate, Knobs: knobs, Method: func(values []float64) optimizer.Method {
		r := vekf.DefaultFixedRate()
		r.LearningRate, r.Exponent, r.StaticRate = values[0], values[1], 0
		return r
	}}
}

// The tasks have no lasting part, so the tuned filters put all of their variance into the drift.
func driftKnob(start float64) []online.Knob {
	return []online.Knob{{Name: "drift", Start: start, Factor: 2}}
}

func variational(name string, rule vekf.Rule, fisher optimizer.FisherEstimate, drift float64) online.Contender {
	return online.Contender{Name: name, Knobs: driftKnob(drift), Method: func(values []float64) optimizer.Method {
		v := vekf.FrozenAnchor().Fixed()
		v.DriftVariance, v.Rule, v.Fisher = values[0], rule, fisher
		return v
	}}
}

func tunedFull(drift float64) online.Contender {
	return online.Contender{Name: nameFull, Knobs: driftKnob(drift), Method: func(values []float64) optimizer.Method {
		f := vekf.DefaultFull()
		f.StaticVariance, f.DriftVariance = 0, values[0]
		return f
	}}
}

// optimalFull knows the regression's true process. Its variances are divided by the fan-in.
func optimalFull() online.Contender {
	f := vekf.DefaultFull()
	f.Timescales, f.StaticVariance, f.DriftVariance = vekf.Pink(1, octaves).Timescales, 0, inputs
	return online.Untuned(nameFull, f)
}

func regressionMethods() []method {
	return append(optimizers(
		optimalFull(),
		variational(nameTuned, vekf.Marginal, optimizer.FisherNone, 8),
		online.Untuned("Variational EKF, default", vekf.Default().Fixed()),
		variational(nameUndamped, vekf.Undamped, optimizer.FisherExact, 1),
		fixedRate(0.04, 0.5),
		online.SGD(0.028),
		online.Adam(0.057),
	), discounting(1.2, 0.03), window(40, 10))
}

func classificationMethods() []method {
	return append(optimizers(
		tunedFull(3),
		variational(nameTuned, vekf.Marginal, optimizer.FisherNone, 4),
		online.Untuned("Variational EKF, default", vekf.Default().Fixed()),
		variational(nameUndamped, vekf.Undamped, optimizer.FisherExact, 2),
		fixedRate(0.08, 0.25),
		online.SGD(0.057),
		online.Adam(0.014),
	), discounting(1, 0.1), window(100, 5))
}
