package vekf_test

import (
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// A plain Go loop learns y = 2x + noise. For a while the slope is 6, and as time passes the filter lets go
// of most of what it learned then.
func Example() {
	slope := optimizer.Parameter{Name: "slope", FanIn: 1, Value: []float32{0}, Gradient: []float32{0}}
	filter, err := vekf.Default().New([]optimizer.Parameter{slope})
	if err != nil {
		log.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 1))
	learn := func(truth float32, examples int) {
		for range examples {
			x := float32(random.NormFloat64())
			y := truth*x + float32(random.NormFloat64())
			residual := slope.Value[0]*x - y
			slope.Gradient[0] = 2 * residual * x
			step := optimizer.Step{Loss: float64(residual * residual), Terms: 1, SquaredError: true, Elapsed: 1}
			if err := filter.Update(step); err != nil {
				log.Fatal(err)
			}
		}
	}

	learn(2, 5000)
	fmt.Printf("at first: %.1f\n", slope.Value[0])
	learn(6, 200)
	fmt.Printf("after the change: %.1f\n", slope.Value[0])
	if err := filter.(optimizer.Clock).Advance(10_000); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("later: %.1f\n", slope.Value[0])
	// Output:
	// at first: 2.0
	// after the change: 5.9
	// later: 2.8
}

func ExampleScalar() {
	filter, err := vekf.NewScalar(vekf.Pink(1, 14), 0.1)
	if err != nil {
		log.Fatal(err)
	}
	if err := filter.Observe(1.1); err != nil {
		log.Fatal(err)
	}
	for _, wait := range []float64{0, 100, 1e6} {
		if err := filter.Advance(wait); err != nil {
			log.Fatal(err)
		}
		mean, variance := filter.Predict()
		fmt.Printf("mean %.2f, variance %.2f\n", mean, variance)
	}
	// Output:
	// mean 1.00, variance 0.19
	// mean 0.50, variance 0.87
	// mean 0.00, variance 1.10
}
