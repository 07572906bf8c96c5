package optimizer_test

import (
	"encoding/json"
	"math"
	"os"
	"testing"

	"github.com/onnxtrain/onnxtrain/optimizer"
)

// The cases and the gradient are those of tools/record_optimizers.py.
func TestFollowsPyTorch(t *testing.T) {
	data, err := os.ReadFile("testdata/pytorch.json")
	must(t, err)
	var recorded struct{ Cases map[string]map[int][]float64 }
	must(t, json.Unmarshal(data, &recorded))

	fasterAdamW := optimizer.DefaultAdamW()
	fasterAdamW.LearningRate = 0.01
	for name, c := range map[string]struct {
		method   optimizer.Method
		schedule optimizer.Schedule
	}{
		"adamw":               {method: optimizer.DefaultAdamW()},
		"adamw_options":       {method: optimizer.AdamW{LearningRate: 0.02, Beta1: 0.8, Beta2: 0.95, Epsilon: 1e-3, WeightDecay: 0.3}},
		"adamw_warmup_cosine": {fasterAdamW, optimizer.Warmup(50, optimizer.Cosine(950, 0.1))},
		"sgd":                 {method: optimizer.DefaultSGD()},
		"sgd_nesterov_linear": {optimizer.SGD{LearningRate: 0.05, Momentum: 0.8, Nesterov: true, WeightDecay: 0.1}, optimizer.Linear(500, 0.2)},
		"sgd_plain_steps":     {optimizer.SGD{LearningRate: 0.1, WeightDecay: 0.1}, optimizer.StepDecay(300, 0.5)},
	} {
		t.Run(name, func(t *testing.T) { followTrajectory(t, c.method, c.schedule, recorded.Cases[name]) })
	}
}

func followTrajectory(t *testing.T, method optimizer.Method, schedule optimizer.Schedule, want map[int][]float64) {
	const steps = 1000
	weights, gradient := make([]float32, len(want[steps])), make([]float32, len(want[steps]))
	if len(weights) == 0 {
		t.Fatal("nothing was recorded for this case")
	}
	for i := range weights {
		weights[i] = float32(math.Cos(float64(i)))
	}
	o, err := method.New([]optimizer.Parameter{{Value: weights, Gradient: gradient}})
	must(t, err)
	for step := range steps {
		for i, w := range weights {
			gradient[i] = float32(float64(i+1) / 8 * (float64(w) - math.Sin(0.7*float64(step)+float64(i))))
		}
		must(t, o.Update(optimizer.Step{Schedule: schedule, Number: int64(step)}))
		for i, value := range want[step+1] {
			if !(math.Abs(float64(weights[i])-value) <= 2e-6) {
				t.Errorf("after %d steps weight %d is %v, and in PyTorch %v", step+1, i, weights[i], value)
			}
		}
	}
}

func TestSchedulesAtTheirEdges(t *testing.T) {
	for name, c := range map[string]struct{ got, want float64 }{
		"no warm-up":         {optimizer.Warmup(0, nil)(0), 1},
		"after the warm-up":  {optimizer.Warmup(4, nil)(9), 1},
		"cosine, past total": {optimizer.Cosine(10, 0.25)(15), 0.25},
		"cosine of no steps": {optimizer.Cosine(0, 0.25)(0), 0.25},
		"linear of no steps": {optimizer.Linear(0, 0.25)(0), 0.25},
		"decay at no period": {optimizer.StepDecay(0, 0.5)(7), 1},
	} {
		if c.got != c.want {
			t.Errorf("%s: the factor is %v, want %v", name, c.got, c.want)
		}
	}
}
