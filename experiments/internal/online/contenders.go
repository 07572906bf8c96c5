package online

import (
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Contender is an optimizer and the settings of it that are tuned.
type Contender struct {
	Name   string
	Knobs  []Knob
	Method func(values []float64) optimizer.Method
}

// Label gives the name with the tuned values.
func (c Contender) Label(values []float64) string {
	if len(c.Knobs) == 0 {
		return c.Name
	}
	return c.Name + " (" + Describe(c.Knobs, values) + ")"
}

// Untuned is a contender with nothing to tune.
func Untuned(name string, method optimizer.Method) Contender {
	return Contender{Name: name, Method: func([]float64) optimizer.Method { return method }}
}

// SGD is plain gradient descent. Momentum only hurts on a stream that drifts.
func SGD(rate float64) Contender {
	return Contender{"SGD", []Knob{{"rate", rate, 2}}, func(values []float64) optimizer.Method {
		return optimizer.SGD{LearningRate: values[0]}
	}}
}

// Adam is Adam with its usual betas.
func Adam(rate float64) Contender { return adam("Adam", rate, 0.9) }

// AdamWithoutMomentum is often the stronger rival on a stream.
func AdamWithoutMomentum(rate float64) Contender { return adam("Adam without momentum", rate, 0) }

func adam(name string, rate, beta1 float64) Contender {
	return Contender{name, []Knob{{"rate", rate, 2}}, func(values []float64) optimizer.Method {
		method := optimizer.DefaultAdamW()
		method.LearningRate, method.Beta1, method.WeightDecay = values[0], beta1, 0
		return method
	}}
}
