package optimizer_test

import (
	"fmt"
	"log"
	"math"

	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Adagrad holds the settings. It is an optimizer.Method, so train.Config accepts it.
type Adagrad struct{ LearningRate float64 }

func (a Adagrad) New(parameters []optimizer.Parameter) (optimizer.Optimizer, error) {
	o := &adagrad{rate: a.LearningRate, parameters: parameters, squares: map[string][]float64{}}
	for _, p := range parameters {
		o.squares[p.Name] = make([]float64, len(p.Value))
	}
	return o, nil
}

// adagrad holds the running state.
type adagrad struct {
	rate       float64
	parameters []optimizer.Parameter
	squares    map[string][]float64
}

func (o *adagrad) Update(step optimizer.Step) error {
	// Check everything first: after an error, nothing may have changed.
	for _, p := range o.parameters {
		for _, g := range p.Gradient {
			if math.IsNaN(float64(g)) || math.IsInf(float64(g), 0) {
				return optimizer.ErrNotFinite
			}
		}
	}
	rate := o.rate * step.RateFactor()
	for _, p := range o.parameters {
		squares := o.squares[p.Name]
		for i, g := range p.Gradient {
			squares[i] += float64(g) * float64(g)
			p.Value[i] -= float32(rate * float64(g) / (math.Sqrt(squares[i]) + 1e-10))
		}
	}
	return nil
}

func (o *adagrad) Save() optimizer.State {
	return optimizer.State{Method: "adagrad", Float64: o.squares}
}

func (o *adagrad) Load(state optimizer.State) error {
	if state.Method != "adagrad" {
		return optimizer.ErrStateMismatch
	}
	for name, squares := range o.squares {
		if len(state.Float64[name]) != len(squares) {
			return optimizer.ErrStateMismatch
		}
	}
	for name, squares := range o.squares {
		copy(squares, state.Float64[name])
	}
	return nil
}

// An optimizer of your own needs a settings type with New, and a running type with three methods.
func ExampleMethod() {
	w, gradient := []float32{0}, []float32{0}
	o, err := Adagrad{LearningRate: 1}.New([]optimizer.Parameter{{Name: "w", Value: w, Gradient: gradient}})
	if err != nil {
		log.Fatal(err)
	}
	for range 100 {
		gradient[0] = 2 * (w[0] - 3)
		if err := o.Update(optimizer.Step{}); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("%.3f\n", w[0])
	// Output: 3.000
}
