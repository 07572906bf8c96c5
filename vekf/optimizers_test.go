package vekf_test

import (
	"errors"
	"math"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// eachPair runs a test on two identical regressions for every method.
func eachPair(t *testing.T, test func(t *testing.T, a, b *regression)) {
	for name, method := range methods {
		t.Run(name, func(t *testing.T) { test(t, newRegression(t, method, 9, 0, 2), newRegression(t, method, 9, 0, 2)) })
	}
}

func identical(t *testing.T, a, b *regression) {
	t.Helper()
	if !slices.Equal(a.values, b.values) || !reflect.DeepEqual(a.Save(), b.Save()) {
		t.Fatalf("the states differ, with weights %.6v and %.6v", a.values[:3], b.values[:3])
	}
}

func TestLearnsARegression(t *testing.T) {
	eachPair(t, func(t *testing.T, r, _ *regression) {
		r.train(t, 0, 400)
		near(t, "weights", r.values, slices.Repeat([]float32{1}, 11), 0.1)
		var total float64
		for name, share := range r.Optimizer.(optimizer.Reporter).Report() {
			if strings.HasPrefix(name, "share/") {
				total += share
			}
		}
		near(t, "sum of shares", []float64{total}, []float64{1}, 1e-9)
	})
}

func TestRestoringIsBitIdentical(t *testing.T) {
	for name, method := range methods {
		t.Run(name, func(t *testing.T) {
			a, b := newRegression(t, method, 9, 2), newRegression(t, method, 9, 2)
			a.train(t, 0, 7)
			b.parameters[0].FanIn = 3 // as when a convolution first sees another size of image
			var err error
			b.Optimizer, err = method.New(b.parameters)
			check(t, err)
			check(t, b.Load(a.Save()))
			copy(b.values, a.values)
			a.train(t, 7, 20)
			b.train(t, 7, 20)
			identical(t, a, b)
		})
	}
}

func TestAnotherLayoutIsNotLoaded(t *testing.T) {
	for _, other := range []*regression{
		newRegression(t, methods["short"], 4), newRegression(t, methods["shared"], 4), newRegression(t, methods["full"], 4),
		newRegression(t, methods["precision"], 4), newRegression(t, methods["stationary"], 4), newRegression(t, vekf.Default(), 5),
	} {
		if err := newRegression(t, vekf.Default(), 4).Load(other.Save()); !errors.Is(err, optimizer.ErrStateMismatch) {
			t.Errorf("%s: got %v", other.Save().Method, err)
		}
	}
}

func TestElapsedIsAnAdvanceAndAdvancesAdd(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *regression) {
		for number := range 10 {
			step := a.step(number, 3)
			step.Elapsed = 7.5
			check(t, a.Update(step))
			step = b.step(number, 3)
			step.Elapsed = 0
			check(t, b.Update(step))
			b.gradient[0] = float32(math.NaN()) // advancing must not read it
			check(t, b.advance(5))
			check(t, b.advance(2.5))
		}
		near(t, "weights", a.values, b.values, 1e-5)
	})
}

func TestRefusedStepsChangeNothing(t *testing.T) {
	nan := math.NaN()
	notFinite := map[string]func(*regression, *optimizer.Step){
		"loss":          func(_ *regression, s *optimizer.Step) { s.Loss = math.Inf(1) },
		"gradient":      func(r *regression, _ *optimizer.Step) { r.gradient[3] = float32(nan) },
		"last gradient": func(r *regression, _ *optimizer.Step) { r.gradient[10] = float32(math.Inf(-1)) },
		"huge gradient": func(r *regression, _ *optimizer.Step) { r.gradient[0] = 1e25 },
	}
	invalid := map[string]func(*optimizer.Step){
		"terms":    func(s *optimizer.Step) { s.Terms = 0 },
		"elapsed":  func(s *optimizer.Step) { s.Elapsed = -1 },
		"schedule": func(s *optimizer.Step) { s.Schedule = func(int64) float64 { return nan } },
	}
	eachPair(t, func(t *testing.T, a, b *regression) {
		a.train(t, 0, 3)
		b.train(t, 0, 3)
		for name, spoil := range notFinite {
			step := a.step(3, 2)
			if spoil(a, &step); !errors.Is(a.Update(step), optimizer.ErrNotFinite) {
				t.Errorf("a bad %s was not refused", name)
			}
		}
		for name, spoil := range invalid {
			step := a.step(3, 2)
			spoil(&step)
			if err := a.Update(step); err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("a bad %s gave %v", name, err)
			}
		}
		if a.advance(-1) == nil || a.advance(nan) == nil || a.advance(math.Inf(1)) == nil {
			t.Error("a bad time was accepted")
		}
		identical(t, a, b)
	})
}

func TestAMissingLossIsRefused(t *testing.T) {
	for _, name := range []string{"default", "shared"} {
		a, b := newRegression(t, methods[name], 3), newRegression(t, methods[name], 3)
		step := a.step(0, 2)
		for _, step.Loss = range []float64{0, -1} {
			if err := a.Update(step); err == nil || !strings.Contains(err.Error(), "Step.Loss") {
				t.Errorf("%s with a loss of %v: got %v", name, step.Loss, err)
			}
		}
		identical(t, a, b)
		// A sure and right answer has a loss that float32 rounds to 0, beside a gradient that it does not.
		copy(a.gradient, []float32{3e-8, -1e-7, 0})
		check(t, a.Update(optimizer.Step{Terms: 1}))
	}
}

func TestDemandsMustBeMet(t *testing.T) {
	for _, name := range []string{"fisher", "full"} {
		a, b := newRegression(t, methods[name], 3), newRegression(t, methods[name], 3)
		for _, bad := range [][][]float32{nil, {{1, 2}}, {{1, 2, float32(math.NaN())}}} {
			step := a.step(0, 1)
			step.Fisher, step.FisherFactor = bad, bad
			if err := a.Update(step); err == nil || !strings.Contains(err.Error(), "Fisher") {
				t.Errorf("%s with %v: got %v", name, bad, err)
			}
		}
		identical(t, a, b)
	}
	r := newRegression(t, methods["fisher"], 1)
	if r.Update(optimizer.Step{Terms: 1, Fisher: [][]float32{{-1}}}) == nil {
		t.Error("a negative Fisher diagonal was accepted")
	}
}

// A factor of 1/4 on the evidence is the same as four times the noise variance.
func TestScheduleWeighsTheBatch(t *testing.T) {
	fisher, full, fixed := methods["fisher"].(vekf.Variational).Fixed(), vekf.DefaultFull(), vekf.DefaultFixedRate()
	fisher.NoiseVariance, full.NoiseVariance, fixed.LearningRate = 4, 4, fixed.LearningRate/4
	for _, pair := range [][2]optimizer.Method{{methods["fisher"].(vekf.Variational).Fixed(), fisher}, {vekf.DefaultFull(), full}, {vekf.DefaultFixedRate(), fixed}} {
		a, b := newRegression(t, pair[0], 11), newRegression(t, pair[1], 11)
		for number := range 10 {
			step := a.step(number, 2)
			step.Schedule = func(int64) float64 { return 0.25 }
			check(t, a.Update(step))
		}
		b.train(t, 0, 10)
		near(t, "weights", a.values, b.values, 1e-5)
	}
	eachPair(t, func(t *testing.T, a, b *regression) {
		step := a.step(0, 2)
		step.Schedule = func(int64) float64 { return 0 }
		check(t, a.Update(step))
		near(t, "weights after a factor of 0", a.values, b.values, 0)
	})
}

func TestMinFanInOnlyRaises(t *testing.T) {
	for floor, divisor := range map[float64]float64{4: 1, 32: 4} { // the regression's fan-in is 8
		a := newRegression(t, fixed(func(v *vekf.Variational) { v.MinFanIn = floor }), 8)
		b := newRegression(t, fixed(func(v *vekf.Variational) { v.StaticVariance, v.DriftVariance = 8/divisor, 2/divisor }), 8)
		a.train(t, 0, 5)
		b.train(t, 0, 5)
		identical(t, a, b)
	}
}

func TestFrozenAnchorReturnsExactly(t *testing.T) {
	r := newRegression(t, vekf.FrozenAnchor(), 11)
	initial := slices.Clone(r.values)
	r.train(t, 0, 100)
	check(t, r.advance(1e7))
	near(t, "weights", r.values, initial, 0)
}

// The step is damped, so even absurd variances cannot make one example's error grow.
func TestHugeVariancesDoNotOvershoot(t *testing.T) {
	r := newRegression(t, fixed(func(v *vekf.Variational) { v.StaticVariance, v.DriftVariance = 8e9, 2e9 }), 11)
	for number := range 30 {
		step := r.step(number, 1)
		check(t, r.Update(step))
		if after := r.step(number, 1).Loss; after > step.Loss {
			t.Fatalf("step %d took the loss from %v to %v", number, step.Loss, after)
		}
	}
}

// A batch with more rows than weights takes another route through the full filter.
func TestFullBatchEqualsItsExamplesOneByOne(t *testing.T) {
	a, b := newRegression(t, vekf.DefaultFull(), 3), newRegression(t, vekf.DefaultFull(), 3)
	batch := a.step(0, 8)
	batch.Elapsed = 0
	check(t, a.Update(batch))
	for _, x := range batch.FisherFactor {
		var residual float32
		for j := range x {
			residual += x[j] * (b.values[j] - 1)
		}
		for j := range x {
			b.gradient[j] = 2 * residual * x[j]
		}
		check(t, b.Update(optimizer.Step{Terms: 1, SquaredError: true, FisherFactor: [][]float32{x}}))
	}
	near(t, "weights", a.values, b.values, 1e-5)
	near(t, "covariance", a.Save().Float64["covariance"], b.Save().Float64["covariance"], 1e-12)
}

func TestResultsDoNotDependOnGoroutines(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, name := range []string{"default", "shared"} {
		var runs []*regression
		for _, threads := range []int{1, 3} {
			runtime.GOMAXPROCS(threads)
			runs = append(runs, newRegression(t, methods[name], 400_003, 5))
			runs[len(runs)-1].train(t, 0, 2)
		}
		identical(t, runs[0], runs[1])
	}
}

func TestUpdatesAllocateNothing(t *testing.T) {
	for _, name := range []string{"default", "shared", "fixed rate"} {
		r := newRegression(t, methods[name], 256, 32, 64, 2)
		step := r.step(0, 1)
		if allocations := testing.AllocsPerRun(10, func() { check(t, r.Update(step)) }); allocations > 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func TestStateBytesIsWhatIsSaved(t *testing.T) {
	for name, method := range methods {
		var saved float64
		state := newRegression(t, method, 200).Save()
		state = optimizer.State(contract.State(state).Fixed()) // what is learned does not grow with the weights
		for _, vector := range state.Float32 {
			saved += 4 * float64(len(vector))
		}
		for _, vector := range state.Float64 {
			saved += 8 * float64(len(vector))
		}
		near(t, name, []int64{method.(interface{ StateBytes(int) int64 }).StateBytes(200)}, []float64{saved}, 0.02)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	weights := func(size int, fanIn float64) []optimizer.Parameter {
		return []optimizer.Parameter{{Name: "w", FanIn: fanIn, Value: make([]float32, size), Gradient: make([]float32, size)}}
	}
	for want, c := range map[string]struct {
		method     optimizer.Method
		parameters []optimizer.Parameter
	}{
		"noise variance":     {vekf.Variational{}, nil},
		"increasing":         {variational(func(v *vekf.Variational) { v.Timescales = []float64{8, 8} }), nil},
		"one timescale":      {variational(func(v *vekf.Variational) { v.Timescales = nil }), nil},
		"both 0":             {variational(func(v *vekf.Variational) { v.StaticVariance, v.DriftVariance = 0, 0 }), nil},
		"drift variance is":  {variational(func(v *vekf.Variational) { v.DriftVariance = math.NaN() }), nil},
		`"poster", want`:     {variational(func(v *vekf.Variational) { v.Rule = "poster" }), nil},
		"minimum fan-in":     {variational(func(v *vekf.Variational) { v.MinFanIn = -1 }), nil},
		"learning rate":      {vekf.FixedRate{LearningRate: -1}, nil},
		`fan-in of "w"`:      {vekf.Default(), weights(1, 0)},
		"variance of 8e+20":  {vekf.Default(), weights(1, 1e-20)},
		"its limit is 64":    {vekf.Full{Timescales: []float64{8}, StaticVariance: 1, DriftVariance: 1, NoiseVariance: 1, MaxBytes: 1 << 62}, weights(1_000_000, 1)},
		"26.82 GiB for 1000": {vekf.DefaultFull(), weights(10_000, 1)},
	} {
		if _, err := c.method.New(c.parameters); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
