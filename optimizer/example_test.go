package optimizer_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/onnxtrain/onnxtrain/optimizer"
)

// A plain Go loop that minimises (w - 3)².
func Example() {
	w, gradient := []float32{0}, []float32{0}
	settings := optimizer.DefaultAdamW()
	settings.LearningRate, settings.WeightDecay = 0.1, 0
	o, err := settings.New([]optimizer.Parameter{{Name: "w", Value: w, Gradient: gradient}})
	if err != nil {
		log.Fatal(err)
	}
	schedule := optimizer.Cosine(500, 0)
	for number := range int64(500) {
		gradient[0] = 2 * (w[0] - 3)
		if err := o.Update(optimizer.Step{Schedule: schedule, Number: number}); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("%.3f\n", w[0])
	// Output: 3.000
}

// Biases are usually spared from weight decay.
func ExampleGrouped() {
	decayed := optimizer.DefaultAdamW()
	decayed.LearningRate, decayed.WeightDecay = 0.1, 0.5
	spared := decayed
	spared.WeightDecay = 0
	method := optimizer.Grouped(decayed, optimizer.Group{
		Match:  func(name string) bool { return strings.HasSuffix(name, ".bias") },
		Method: spared,
	})

	weight, bias := []float32{1}, []float32{1}
	o, err := method.New([]optimizer.Parameter{
		{Name: "fc.weight", Value: weight, Gradient: []float32{0}},
		{Name: "fc.bias", Value: bias, Gradient: []float32{0}},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := o.Update(optimizer.Step{}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(weight, bias)
	// Output: [0.95] [1]
}

func ExampleWarmup() {
	schedule := optimizer.Warmup(2, optimizer.Linear(4, 0))
	for step := range int64(7) {
		fmt.Print(schedule(step), " ")
	}
	// Output: 0.5 1 1 0.75 0.5 0.25 0
}
