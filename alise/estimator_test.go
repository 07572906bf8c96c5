package alise

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/onnxtrain/onnxtrain/optimizer"
)

const processSize = 20

// process is a state that keeps a share of itself, seen through noise of variance 1 that does too.
type process struct {
	keep, drift, noiseKeep float64
}

// feed gives e 8,000 observations, and returns the mean of its Gains over the second half.
func (p process) feed(t *testing.T, e *Estimator, secondBatch bool) (keep, take float64) {
	const steps = 8000
	random := rand.New(rand.NewPCG(7, 8))
	state, noise := make([]float64, processSize), make([]float64, processSize)
	y, target := make([]float32, processSize), make([]float32, processSize)
	for step := range steps {
		for i := range state {
			state[i] = p.keep*state[i] + math.Sqrt(p.drift)*random.NormFloat64()
			noise[i] = p.noiseKeep*noise[i] + math.Sqrt(1-p.noiseKeep*p.noiseKeep)*random.NormFloat64()
			y[i] = float32(state[i] + noise[i])
			if target[i] = y[i]; secondBatch {
				target[i] = float32(state[i] + random.NormFloat64())
			}
		}
		must(t, e.ObserveWithTarget(y, target))
		if a, b := e.Gains(); step >= steps/2 {
			keep, take = keep+a/(steps/2), take+b/(steps/2)
		}
	}
	return keep, take
}

func newAverage(t *testing.T, unconstrained bool) *Estimator {
	settings := DefaultEstimator()
	settings.Beta, settings.Unconstrained = 0.5, unconstrained
	e, err := settings.New(processSize)
	must(t, err)
	return e
}

func scalar(x float64) mat.Matrix { return mat.NewDense(1, 1, []float64{x}) }

// pair is the recursion x' = theta[0]·x + theta[1]·y.
func pair() Linear {
	l := DefaultLinear()
	l.Theta, l.Min, l.Max = []float64{0.5, 0.5}, []float64{0, 0}, []float64{0.999, 2}
	l.Model = func(theta []float64) (Coefficients, []Coefficients) {
		return Coefficients{A: scalar(theta[0]), B: scalar(theta[1])}, []Coefficients{{A: scalar(1)}, {B: scalar(1)}}
	}
	return l
}

func TestFindsTheKalmanPredictor(t *testing.T) {
	keep, take := process{keep: 1, drift: 0.01}.feed(t, newAverage(t, false), false)
	checkClose(t, "a random walk's gains", []float64{keep, take}, []float64{0.90488, 0.09512}, tolerance{absolute: 0.003})

	reverting, kalman := process{keep: 0.9, drift: 0.1}, []float64{0.706, 0.194}
	keep, take = reverting.feed(t, newAverage(t, true), false)
	checkClose(t, "the unconstrained gains", []float64{keep, take}, kalman, tolerance{absolute: 0.01})

	general, err := pair().New(processSize)
	must(t, err)
	reverting.feed(t, general, false)
	checkClose(t, "the general model's theta", general.Theta(), kalman, tolerance{absolute: 0.03})
}

func TestSecondBatchSeesThroughSharedNoise(t *testing.T) {
	p := process{keep: 1, drift: 0.01, noiseKeep: 0.8}
	fooled, _ := p.feed(t, newAverage(t, false), false)
	informed, _ := p.feed(t, newAverage(t, false), true)
	if fooled > 0.2 || informed < 0.95 {
		t.Errorf("beta is %v from one batch and %v from two, want below 0.2 and above 0.95", fooled, informed)
	}
}

func TestGainsReproduceTheEstimate(t *testing.T) {
	e, random := newAverage(t, true), rand.New(rand.NewPCG(9, 10))
	y, shadow := make([]float32, processSize), make([]float64, processSize)
	for step := range 50 {
		drawGradient(random, y, step, 1)
		must(t, e.Observe(y))
		keep, take := e.Gains()
		for i := range shadow {
			shadow[i] = keep*shadow[i] + take*float64(y[i])
		}
		checkClose(t, "the estimate", e.x, shadow, float64Tolerance)
	}
}

func TestEstimatorContinuesBitForBit(t *testing.T) {
	for _, c := range readVectors(t).Estimator {
		first, err := c.newEstimator()
		must(t, err)
		second, err := c.newEstimator()
		must(t, err)
		for step, y := range c.Y {
			if step == 8 {
				must(t, second.Load(first.Save()))
				if !slices.Equal(second.Estimate(), first.Estimate()) {
					t.Errorf("%s: the estimate was not restored", c.Name)
				}
			}
			must(t, errors.Join(first.Observe(narrow(y)), second.Observe(narrow(y))))
		}
		if !reflect.DeepEqual(first.Save(), second.Save()) {
			t.Errorf("%s: the restored run differs", c.Name)
		}
	}
	if err := newAverage(t, true).Load(newAverage(t, false).Save()); !errors.Is(err, optimizer.ErrStateMismatch) {
		t.Errorf("loading another model's state: got %v", err)
	}
}

func TestRefusedObservationChangesNothing(t *testing.T) {
	e, good := newAverage(t, false), slices.Repeat([]float32{1}, processSize)
	must(t, e.Observe(good))
	before, bad := e.state.Clone(), append(slices.Clone(good[1:]), float32(math.Inf(1)))
	for _, err := range []error{e.Observe(bad), e.ObserveWithTarget(good, bad)} {
		if !errors.Is(err, optimizer.ErrNotFinite) {
			t.Errorf("got %v, want ErrNotFinite", err)
		}
	}
	if e.Observe(good[1:]) == nil || !reflect.DeepEqual(e.state, before) {
		t.Error("a short observation was accepted, or the state changed")
	}
}

func TestUnstableRecursionIsRefused(t *testing.T) {
	unstable := pair()
	unstable.Min[0], unstable.Max[0] = 2, 3
	e, err := unstable.New(1)
	must(t, err)
	for range 200 {
		before := e.state.Clone()
		if err := e.Observe([]float32{1}); err != nil {
			if !strings.Contains(err.Error(), "stable") || !reflect.DeepEqual(e.state, before) {
				t.Errorf("got %v; want it to name stability and change nothing", err)
			}
			return
		}
	}
	t.Error("the recursion overflowed without an error")
}

func TestLinearRefusesBadSettings(t *testing.T) {
	giving := func(value Coefficients, derivatives int) func([]float64) (Coefficients, []Coefficients) {
		return func([]float64) (Coefficients, []Coefficients) { return value, make([]Coefficients, derivatives) }
	}
	for want, spoil := range map[string]func(*Linear){
		"no Model":        func(l *Linear) { l.Model = nil },
		"2, 1 and 2":      func(l *Linear) { l.Min = l.Min[:1] },
		"ordered bounds":  func(l *Linear) { l.Min[1] = 5 },
		"1 derivatives":   func(l *Linear) { l.Model = giving(Coefficients{}, 1) },
		"a 2 by 2 matrix": func(l *Linear) { l.Model = giving(Coefficients{B: mat.NewDense(2, 2, nil)}, 2) },
	} {
		l := pair()
		spoil(&l)
		if _, err := l.New(3); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %s", err, want)
		}
	}
}
