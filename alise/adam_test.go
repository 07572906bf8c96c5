package alise

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/optimizer"
)

func newParameters(sizes ...int) (parameters []optimizer.Parameter, values, gradient []float32) {
	total := 0
	for _, size := range sizes {
		total += size
	}
	values, gradient = slices.Repeat([]float32{1}, total), make([]float32, total)
	start := 0
	for i, size := range sizes {
		parameters = append(parameters, optimizer.Parameter{
			Name: fmt.Sprint(i), Value: values[start : start+size], Gradient: gradient[start : start+size],
		})
		start += size
	}
	return parameters, values, gradient
}

// drawGradient has a scale that comes and goes, so that the decays have something to learn.
func drawGradient(random *rand.Rand, gradient []float32, step int, scale float64) {
	for i := range gradient {
		gradient[i] = float32(scale * (1.5 + math.Sin(float64(step)/15)) * (0.5 + random.NormFloat64()))
	}
}

// descend returns the weights and the report after 300 steps.
func descend(t *testing.T, method optimizer.Method, scale float64, sizes ...int) ([]float32, map[string]float64) {
	parameters, values, gradient := newParameters(sizes...)
	o, err := method.New(parameters)
	must(t, err)
	random := rand.New(rand.NewPCG(3, 4))
	for step := range 300 {
		drawGradient(random, gradient, step, scale)
		must(t, o.Update(optimizer.Step{}))
	}
	if reporter, ok := o.(optimizer.Reporter); ok {
		return values, reporter.Report()
	}
	return values, nil
}

func freeAdam() Adam {
	a := DefaultAdam()
	a.Beta2, a.Beta2Min = 0.95, new(0.5)
	return a
}

func TestPinnedBeta2IsAdamW(t *testing.T) {
	pinned := DefaultAdam()
	pinned.Beta2Max, pinned.WeightDecay = new(0.999), 0.01
	got, _ := descend(t, pinned, 1, 21)
	want, _ := descend(t, optimizer.DefaultAdamW(), 1, 21)
	if !slices.Equal(got, want) {
		t.Errorf("the weights are %v, and with AdamW %v", got, want)
	}
}

func TestGlobalJoinsTheTensors(t *testing.T) {
	global := freeAdam()
	global.Global, global.AdaptBeta1 = true, true
	got, _ := descend(t, global, 1, 5, 16)
	global.Global = false
	want, _ := descend(t, global, 1, 21)
	checkClose(t, "the weights", got, want, tolerance{absolute: 1e-6})
	if _, report := descend(t, global, 1, 5, 16); report["beta2/0"] == report["beta2/1"] {
		t.Error("separate tensors learned the same decay")
	}
}

func TestBeta2IgnoresTheGradientsScale(t *testing.T) {
	_, want := descend(t, freeAdam(), 1, 21)
	for _, scale := range []float64{1e-12, 1e17} {
		_, got := descend(t, freeAdam(), scale, 21)
		checkClose(t, fmt.Sprint("beta2 at a scale of ", scale), []float64{got["beta2/0"]}, []float64{want["beta2/0"]}, float32Tolerance)
	}
}

// The reference vectors check the Estimator's options one by one. Here every combination in Adam is
// checked against a pair of Estimators.
func TestEveryCombinationMatchesEstimators(t *testing.T) {
	for _, weighting := range []Weighting{WeightingScalar, WeightingDiagonal, WeightingIdentity} {
		for _, discount := range []Discount{DiscountOne, DiscountExp, DiscountZero} {
			for flags := range 8 {
				a := freeAdam()
				a.Weighting, a.Discount = weighting, discount
				a.Lag, a.SecondBatch, a.AdaptBeta1 = flags&1 != 0, flags&2 != 0, flags&4 != 0
				t.Run(fmt.Sprint(weighting, "/", discount, "/", flags), func(t *testing.T) { compareWithEstimators(t, a) })
			}
		}
	}
}

func compareWithEstimators(t *testing.T, a Adam) {
	const size = 19
	first := Average{Beta: a.Beta1, BetaMin: a.Beta1, BetaMax: a.Beta1, Adaptation: a.Adaptation}
	if a.AdaptBeta1 {
		first.BetaMin, first.BetaMax = 0, 0.999
	}
	m, err := first.New(size)
	must(t, err)
	v, err := Average{Beta: a.Beta2, BetaMin: *a.Beta2Min, BetaMax: 0.99999, Adaptation: a.Adaptation}.New(size)
	must(t, err)
	parameters, got, g := newParameters(size)
	o, err := a.New(parameters)
	must(t, err)

	want, target, random := slices.Repeat([]float64{1}, size), g, rand.New(rand.NewPCG(5, 6))
	for step := range 60 {
		drawGradient(random, g, step, 1)
		if a.SecondBatch {
			target = make([]float32, size)
			drawGradient(random, target, step, 1)
		}
		must(t, o.Update(optimizer.Step{SecondGradient: [][]float32{target}}))
		must(t, errors.Join(m.ObserveWithTarget(g, target), v.ObserveWithTarget(squares(g), squares(target))))
		for i := range want {
			want[i] -= a.LearningRate * m.x[i] / (math.Sqrt(v.x[i]) + a.Epsilon)
		}
	}
	checkClose(t, "the weights", got, want, tolerance{absolute: 2e-6})
	checkClose(t, "theta", o.Save().Float64["theta/v/0"], v.Theta(), float32Tolerance)
}

func squares(x []float32) (y []float32) {
	for _, value := range x {
		y = append(y, value*value)
	}
	return y
}

func TestDerivedBeta2Bounds(t *testing.T) {
	for _, c := range []struct {
		beta2     float64
		max       *float64
		low, high float64
	}{
		{0.999, nil, 0.999, 0.99999}, {0.99, nil, 0.99, 0.99999}, {0.5, nil, 0.9, 0.99999},
		{0.999999, nil, 0.999, 0.999999}, {0.999, new(0.99), 0.99, 0.99},
	} {
		a := DefaultAdam()
		a.Beta2, a.Beta2Max = c.beta2, c.max
		if low, high := a.beta2Bounds(); low != c.low || high != c.high {
			t.Errorf("from %v: the bounds are %v and %v, want %v and %v", c.beta2, low, high, c.low, c.high)
		}
	}
}

func TestAdamRefusesBadSettings(t *testing.T) {
	for want, spoil := range map[string]func(*Adam){
		"Beta2Max is 1":         func(a *Adam) { a.Beta2Max = new(1.0) },
		"want at most Beta2Max": func(a *Adam) { a.Beta2Min, a.Beta2Max = new(0.9), new(0.8) },
		"Forget is 1":           func(a *Adam) { a.Forget = 1 },
		"MaxGain is 0":          func(a *Adam) { a.MaxGain = 0 },
		"MaxStep is NaN":        func(a *Adam) { a.MaxStep = math.NaN() },
		`Weighting is "full"`:   func(a *Adam) { a.Weighting = "full" },
		`Discount is ""`:        func(a *Adam) { a.Discount = "" },
	} {
		a := DefaultAdam()
		spoil(&a)
		if _, err := a.New(nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %s", err, want)
		}
	}
}
