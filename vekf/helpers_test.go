package vekf_test

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// near compares to a tolerance that is absolute below 1 and relative above.
func near[A, B float32 | float64 | int64](t *testing.T, name string, got []A, want []B, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d values, want %d", name, len(got), len(want))
	}
	for i := range want {
		if a, b := float64(got[i]), float64(want[i]); !(math.Abs(a-b) <= tolerance*max(1, math.Abs(b))) {
			t.Fatalf("%s[%d] is %v, want %v", name, i, a, b)
		}
	}
}

func scaled(x []float64, scale float64) []float32 {
	y := make([]float32, len(x))
	for i := range x {
		y[i] = float32(x[i] * scale)
	}
	return y
}

// fixed changes the settings of the filter that does not adapt.
func fixed(change func(*vekf.Variational)) vekf.Variational { return variational(change).Fixed() }

func variational(change func(*vekf.Variational)) vekf.Variational {
	v := vekf.Default()
	change(&v)
	return v
}

// stationary uses the exact Fisher diagonal. Without drift, the squared gradients of the large early
// errors can use up a variance for good.
func stationary() vekf.Variational {
	v := vekf.Stationary()
	v.Fisher = optimizer.FisherExact
	return v
}

var methods = map[string]optimizer.Method{
	"default":    vekf.Default(),
	"fixed":      vekf.Default().Fixed(),
	"anchor":     vekf.FrozenAnchor(),
	"stationary": stationary(),
	"short":      variational(func(v *vekf.Variational) { v.Timescales = vekf.ShortLadder() }),
	"precision":  variational(func(v *vekf.Variational) { v.Rule = vekf.Precision }),
	"shared":     variational(func(v *vekf.Variational) { v.SharedVariances = true }),
	"fisher":     variational(func(v *vekf.Variational) { v.Fisher = optimizer.FisherExact }),
	"fixed rate": vekf.FixedRate{Timescales: []float64{8, 64}, LearningRate: 0.01, Exponent: 0.5, StaticRate: 1},
	"full":       vekf.DefaultFull(),
}

// regression is a linear model that learns weights of 1, split over parameters of the given sizes.
type regression struct {
	optimizer.Optimizer
	values, gradient []float32
	parameters       []optimizer.Parameter
}

func newRegression(t testing.TB, method optimizer.Method, sizes ...int) *regression {
	t.Helper()
	var total int
	for _, size := range sizes {
		total += size
	}
	r := &regression{values: make([]float32, total), gradient: make([]float32, total)}
	for j := range r.values {
		r.values[j] = float32(j%5) / 10
	}
	at := 0
	for i, size := range sizes {
		r.parameters = append(r.parameters, optimizer.Parameter{
			Name: "w" + strconv.Itoa(i), FanIn: float64(total), Value: r.values[at:][:size], Gradient: r.gradient[at:][:size],
		})
		at += size
	}
	var err error
	r.Optimizer, err = method.New(r.parameters)
	check(t, err)
	return r
}

// step draws the numbered batch, fills the gradient and answers the optimizer's demands.
func (r *regression) step(number, examples int) optimizer.Step {
	random := rand.New(rand.NewPCG(uint64(number), 0))
	step := optimizer.Step{Terms: float64(examples), SquaredError: true, Elapsed: float64(examples)}
	fisher := make([]float32, len(r.values))
	clear(r.gradient)
	for range examples {
		x := make([]float32, len(r.values))
		var residual float32
		for j := range x {
			x[j] = float32(random.NormFloat64())
			residual += x[j] * (r.values[j] - 1)
		}
		for j := range x {
			r.gradient[j] += 2 * residual * x[j] / float32(examples)
			fisher[j] += x[j] * x[j]
		}
		step.Loss += float64(residual*residual) / step.Terms
		step.FisherFactor = append(step.FisherFactor, x)
	}
	if d, ok := r.Optimizer.(optimizer.Demander); ok && d.Demands().Fisher != optimizer.FisherNone {
		for _, p := range r.parameters {
			step.Fisher, fisher = append(step.Fisher, fisher[:len(p.Value)]), fisher[len(p.Value):]
		}
	}
	return step
}

func (r *regression) train(t *testing.T, from, to int) {
	t.Helper()
	for number := from; number < to; number++ {
		check(t, r.Update(r.step(number, 2)))
	}
}

func (r *regression) advance(elapsed float64) error {
	return r.Optimizer.(optimizer.Clock).Advance(elapsed)
}
