package alise_test

import (
	"fmt"
	"log"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// ALiSE-Adam in a plain Go loop, with no ONNX and no cgo. It fits the line y = 2x - 1.
func ExampleAdam() {
	line, gradient := make([]float32, 2), make([]float32, 2)
	settings := alise.DefaultAdam()
	settings.LearningRate = 0.02
	o, err := settings.New([]optimizer.Parameter{{Name: "line", Value: line, Gradient: gradient}})
	if err != nil {
		log.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		x := float32(random.NormFloat64())
		residual := line[0]*x + line[1] - (2*x - 1)
		gradient[0], gradient[1] = 2*residual*x, 2*residual
		if err := o.Update(optimizer.Step{}); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("%.2f\n", line)
	// Output: [2.00 -1.00]
}

// A hundred sensors drift by 0.1 a step and are read with a noise of 1. The Kalman filter's decay for
// them is 0.905, and the estimator finds it unaided.
func ExampleEstimator() {
	const sensors = 100
	settings := alise.DefaultEstimator()
	settings.Beta = 0.5
	estimator, err := settings.New(sensors)
	if err != nil {
		log.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	levels, readings := make([]float64, sensors), make([]float32, sensors)
	for range 3000 {
		for i := range levels {
			levels[i] += 0.1 * random.NormFloat64()
			readings[i] = float32(levels[i] + random.NormFloat64())
		}
		if err := estimator.Observe(readings); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("beta %.1f\n", estimator.Beta())
	// Output: beta 0.9
}

// The recursion x' = theta·y learns that each observation is about -0.8 times the one before.
func ExampleLinear() {
	scalar := func(x float64) mat.Matrix { return mat.NewDense(1, 1, []float64{x}) }
	settings := alise.DefaultLinear()
	settings.Theta, settings.Min, settings.Max = []float64{0}, []float64{-1}, []float64{1}
	settings.Model = func(theta []float64) (alise.Coefficients, []alise.Coefficients) {
		return alise.Coefficients{B: scalar(theta[0])}, []alise.Coefficients{{B: scalar(1)}}
	}
	y := make([]float32, 10)
	estimator, err := settings.New(len(y))
	if err != nil {
		log.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		for i := range y {
			y[i] = -0.8*y[i] + float32(random.NormFloat64())
		}
		if err := estimator.Observe(y); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("%.1f\n", estimator.Theta())
	// Output: [-0.8]
}
