package alise

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// valley is a noisy quadratic problem. Its weights start at 1, and each tensor has an optimum of its own.
type valley struct {
	optimizer.Optimizer
	parameters []optimizer.Parameter
	values     []float32
	optima     []float32
}

func newValley(t *testing.T, method Adam, size int, optima ...float32) *valley {
	v := &valley{optima: optima}
	v.parameters, v.values, _ = newParameters(slices.Repeat([]int{size}, len(optima))...)
	var err error
	v.Optimizer, err = method.New(v.parameters)
	must(t, err)
	return v
}

func (v *valley) run(t *testing.T, from, to int, schedule optimizer.Schedule) {
	for step := from; step < to; step++ {
		random := rand.New(rand.NewPCG(5, uint64(step)))
		for j, p := range v.parameters {
			for i, w := range p.Value {
				p.Gradient[i] = w - v.optima[j] + random.Float32() - 0.5
			}
		}
		must(t, v.Update(optimizer.Step{Schedule: schedule, Number: int64(step)}))
	}
}

func (v *valley) rate(name string) float64 {
	return v.Optimizer.(optimizer.Reporter).Report()["rate/"+name]
}

// A fixed rate of 0.001 would move a weight by 1.5 at most.
func TestEachTensorFindsItsOwnRate(t *testing.T) {
	for _, size := range []int{50, sampledWeights + 50} {
		v := newValley(t, Auto(), size, 21, 1)
		v.run(t, 0, 40, nil)
		far, near := v.rate("0"), v.rate("1")
		if far < 0.03 || near > far/10 {
			t.Errorf("size %d: the tensor far from its optimum has the rate %.2g, and the one at it %.2g", size, far, near)
		}
		v.run(t, 40, 1500, nil)
		for i, w := range v.values {
			if want := v.optima[i/size]; math.Abs(float64(w-want)) > 0.3 {
				t.Fatalf("size %d: weight %d ended at %v, want %v", size, i, w, want)
			}
		}
		if end := v.rate("0"); end > far/2 {
			t.Errorf("size %d: at the optimum the rate is still %.2g", size, end)
		}
	}
}

func TestWeightsAtTheirOptimumStayThere(t *testing.T) {
	v := newValley(t, Auto(), 200, 1)
	v.run(t, 0, 3000, nil)
	if worst := max(slices.Max(v.values)-1, 1-slices.Min(v.values)); worst > 0.05 {
		t.Errorf("a weight strayed by %v", worst)
	}
}

func TestTheTraceIsTheDiscountedDescent(t *testing.T) {
	for rule, keep := range map[RateRule]float64{HypergradientDescent: 0, MARTHE: 0.99, SMD: 1} {
		method := Auto()
		method.RateRule = rule
		v, want := newValley(t, method, 20, 3), 0.0
		for step := range 30 {
			before := v.values[7]
			v.run(t, step, step+1, nil)
			want = keep*want + float64(before-v.values[7])
		}
		if got := float64(v.Save().Float32["learned/trace/0"][7]); math.Abs(got-want) > 1e-5 {
			t.Errorf("%s: the trace is %v, want %v", rule, got, want)
		}
	}
}

func TestANewHeadStartsFasterThanItsBody(t *testing.T) {
	matrix := func(name string, rows int, fanIn float64) optimizer.Parameter {
		values := slices.Repeat([]float32{0.05}, rows*384)
		return optimizer.Parameter{Name: name, Shape: []int{rows, 384}, FanIn: fanIn, Value: values, Gradient: slices.Clone(values)}
	}
	o, err := Auto().New([]optimizer.Parameter{matrix("table", 2, 1), matrix("body", 3072, 384), matrix("head", 3, 384)})
	must(t, err)
	rates := o.(optimizer.Reporter).Report()
	if max(rates["rate/table"], rates["rate/body"]) > 1e-4 || rates["rate/head"] < 10*rates["rate/body"] {
		t.Errorf("the rates start at %v", rates)
	}
}

func TestAScheduleScalesTheLearnedRate(t *testing.T) {
	v := newValley(t, Auto(), 20, 3)
	v.run(t, 0, 10, nil)
	values, rate := slices.Clone(v.values), v.rate("0")
	v.run(t, 10, 20, func(int64) float64 { return 0 })
	if !slices.Equal(v.values, values) || math.Abs(v.rate("0")/rate-1) > 1e-12 {
		t.Errorf("at a factor of 0 the weights moved, or the rate went from %v to %v", rate, v.rate("0"))
	}
}

func TestAGivenRateOutranksTheRule(t *testing.T) {
	given := Auto()
	given.LearningRate = defaultRate
	a, b := newValley(t, given, 20, 3), newValley(t, DefaultAdam(), 20, 3)
	a.run(t, 0, 20, nil)
	b.run(t, 0, 20, nil)
	if !slices.Equal(a.values, b.values) || !reflect.DeepEqual(a.Save(), b.Save()) {
		t.Error("the runs differ")
	}
}

func TestARunAtAFixedRateStaysAtIt(t *testing.T) {
	fixed, auto := newValley(t, DefaultAdam(), sampledWeights+20, 3), newValley(t, Auto(), sampledWeights+20, 3)
	fixed.run(t, 0, 10, nil)
	must(t, auto.Load(fixed.Save()))
	copy(auto.values, fixed.values)
	fixed.run(t, 10, 30, nil)
	auto.run(t, 10, 30, nil)
	if !slices.Equal(auto.values, fixed.values) || !reflect.DeepEqual(auto.Save(), fixed.Save()) {
		t.Error("the continued run differs")
	}
}

func TestALearnedRateCanBeReplacedByAGivenOne(t *testing.T) {
	auto, fixed := newValley(t, Auto(), sampledWeights+20, 3), newValley(t, DefaultAdam(), sampledWeights+20, 3)
	auto.run(t, 0, 10, nil)
	must(t, fixed.Load(auto.Save()))
	if !slices.Equal(fixed.Save().Float32["m/0"], auto.Save().Float32["m/0"]) || fixed.rate("0") != 0 {
		t.Error("the moments were not taken over, or the rate is still learned")
	}
}

func TestARefusedStateLeavesTheRateLearned(t *testing.T) {
	auto, other := newValley(t, Auto(), 20, 3), newValley(t, DefaultAdam(), 21, 3)
	if err := auto.Load(other.Save()); !errors.Is(err, optimizer.ErrStateMismatch) || auto.rate("0") == 0 {
		t.Errorf("got the error %v and the rate %v", err, auto.rate("0"))
	}
}

// With the same gradient everywhere, every weight must take the same steps, whether or not it is sampled.
func TestASampleSpeaksForItsBlock(t *testing.T) {
	const size = 2*kernel.BlockSize + sampledWeights + 5
	diagonal := Auto()
	diagonal.Weighting = WeightingDiagonal
	for _, method := range []Adam{Auto(), diagonal} {
		small, large := newValley(t, method, 8, 0), newValley(t, method, size, 0)
		for step := range 12 {
			for _, v := range []*valley{small, large} {
				for i := range v.values {
					v.parameters[0].Gradient[i] = float32(1 + step%3)
				}
				must(t, v.Update(optimizer.Step{}))
			}
		}
		if low, high := slices.Min(large.values), slices.Max(large.values); low != high || math.Abs(float64(low-small.values[0])) > 1e-6 {
			t.Errorf("the large tensor is from %v to %v, and the small one %v", low, high, small.values[0])
		}
	}
	bytes := 0
	for _, vector := range newValley(t, Auto(), kernel.BlockSize, 0).Save().Float32 {
		bytes += 4 * len(vector)
	}
	if bytes != 9*kernel.BlockSize {
		t.Errorf("the state has %d bytes for %d weights", bytes, kernel.BlockSize)
	}
}

func TestAnUnknownRateRuleIsRefused(t *testing.T) {
	method := Auto()
	method.RateRule = "idbd"
	if _, err := method.New(nil); err == nil || !strings.Contains(err.Error(), `RateRule is "idbd"`) {
		t.Errorf("got %v", err)
	}
}
