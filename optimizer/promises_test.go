package optimizer_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func named(names ...string) func(string) bool {
	return func(name string) bool { return slices.Contains(names, name) }
}

// eachMethod runs a test of the promises that every optimizer makes.
func eachMethod(t *testing.T, test func(t *testing.T, method optimizer.Method)) {
	everyOption := alise.DefaultAdam()
	everyOption.AdaptBeta1, everyOption.SecondBatch, everyOption.Global, everyOption.Lag = true, true, true, false
	everyOption.Weighting, everyOption.Discount, everyOption.Beta2Min = alise.WeightingDiagonal, alise.DiscountExp, new(0.9)
	everyOption.LearningRate, everyOption.RateRule = 0, alise.MARTHE
	for name, method := range map[string]optimizer.Method{
		"sgd":                 optimizer.DefaultSGD(),
		"plain sgd":           optimizer.SGD{LearningRate: 0.1, WeightDecay: 0.001},
		"adamw":               optimizer.DefaultAdamW(),
		"alise":               alise.DefaultAdam(),
		"alise, learned rate": alise.Auto(),
		"alise, all options":  everyOption,
		"grouped":             optimizer.Grouped(everyOption, optimizer.Group{Match: named("p0"), Method: optimizer.DefaultAdamW()}),
	} {
		t.Run(name, func(t *testing.T) { test(t, method) })
	}
}

// bowl is a noisy quadratic problem whose optimum is 0.
type bowl struct {
	optimizer.Optimizer
	parameters []optimizer.Parameter
	second     [][]float32
}

func newBowl(t testing.TB, method optimizer.Method, sizes ...int) *bowl {
	t.Helper()
	b := &bowl{}
	for i, size := range sizes {
		b.parameters = append(b.parameters, optimizer.Parameter{
			Name: fmt.Sprint("p", i), FanIn: 1, Value: slices.Repeat([]float32{1}, size), Gradient: make([]float32, size),
		})
		b.second = append(b.second, make([]float32, size))
	}
	var err error
	b.Optimizer, err = method.New(b.parameters)
	must(t, err)
	return b
}

// step fills the gradients, with noise that depends only on the step's number.
func (b *bowl) step(number int) optimizer.Step {
	random := rand.New(rand.NewPCG(1, uint64(number)))
	for j, p := range b.parameters {
		for i, w := range p.Value {
			p.Gradient[i], b.second[j][i] = w+0.1*(random.Float32()-0.5), w+0.1*(random.Float32()-0.5)
		}
	}
	return optimizer.Step{Loss: 1, Terms: 1, Elapsed: 1, Number: int64(number), SecondGradient: b.second}
}

func (b *bowl) run(t testing.TB, from, to int) {
	t.Helper()
	for number := from; number < to; number++ {
		must(t, b.Update(b.step(number)))
	}
}

type snapshot struct {
	state  optimizer.State
	values [][]float32
}

func (b *bowl) snapshot() snapshot {
	s := snapshot{state: optimizer.State(contract.State(b.Save()).Clone())}
	for _, p := range b.parameters {
		s.values = append(s.values, slices.Clone(p.Value))
	}
	return s
}

func TestConverges(t *testing.T) {
	eachMethod(t, func(t *testing.T, method optimizer.Method) {
		b := newBowl(t, method, 3, 0, 21)
		b.run(t, 0, 5000)
		for _, w := range slices.Concat(b.snapshot().values...) {
			if !(math.Abs(float64(w)) < 0.05) {
				t.Fatalf("a weight ended at %v, want about 0", w)
			}
		}
	})
}

func TestContinuesBitForBit(t *testing.T) {
	eachMethod(t, func(t *testing.T, method optimizer.Method) {
		first, second := newBowl(t, method, 3, 21), newBowl(t, method, 3, 21)
		first.run(t, 0, 20)
		must(t, second.Load(first.Save()))
		for i, p := range second.parameters {
			copy(p.Value, first.parameters[i].Value)
		}
		first.run(t, 20, 40)
		second.run(t, 20, 40)
		if !reflect.DeepEqual(first.snapshot(), second.snapshot()) {
			t.Error("the restored run differs")
		}
	})
}

func TestIgnoresTheNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	eachMethod(t, func(t *testing.T, method optimizer.Method) {
		var ends []snapshot
		for _, threads := range []int{1, 3} {
			runtime.GOMAXPROCS(threads)
			b := newBowl(t, method, 5, 270_001)
			b.run(t, 0, 4)
			ends = append(ends, b.snapshot())
		}
		if !reflect.DeepEqual(ends[0], ends[1]) {
			t.Error("one thread and three disagree")
		}
	})
}

func TestAllocatesNothing(t *testing.T) {
	eachMethod(t, func(t *testing.T, method optimizer.Method) {
		b := newBowl(t, method, 256, 32, 64, 2)
		step := b.step(0)
		if n := testing.AllocsPerRun(10, func() { must(t, b.Update(step)) }); n != 0 {
			t.Errorf("an update allocates %v times", n)
		}
	})
}

func TestRefusedStepChangesNothing(t *testing.T) {
	nan := math.NaN()
	eachMethod(t, func(t *testing.T, method optimizer.Method) {
		b := newBowl(t, method, 3, 21)
		b.run(t, 0, 5)
		before, last := b.snapshot(), b.parameters[1].Gradient
		for name, spoil := range map[string]func(*optimizer.Step){
			"NaN gradient":      func(*optimizer.Step) { last[20] = float32(nan) },
			"infinite gradient": func(s *optimizer.Step) { last[2], s.GradientNorm = float32(math.Inf(-1)), math.Inf(1) },
			"huge gradient":     func(s *optimizer.Step) { last[2], s.GradientNorm = 1e20, 1e20 },
			"NaN loss":          func(s *optimizer.Step) { s.Loss = nan },
			"NaN schedule":      func(s *optimizer.Step) { s.Schedule = func(int64) float64 { return nan } },
			"negative schedule": func(s *optimizer.Step) { s.Schedule = func(int64) float64 { return -1 } },
		} {
			step := b.step(5)
			spoil(&step)
			err := b.Update(step)
			if err == nil || errors.Is(err, optimizer.ErrNotFinite) == strings.HasSuffix(name, "schedule") {
				t.Errorf("%s: got %v", name, err)
			}
			if !reflect.DeepEqual(b.snapshot(), before) {
				t.Fatalf("%s: the state changed", name)
			}
		}
	})
}

func TestRefusedLoadChangesNothing(t *testing.T) {
	eachMethod(t, func(t *testing.T, method optimizer.Method) {
		source, b := newBowl(t, method, 3, 21), newBowl(t, method, 3, 21)
		source.run(t, 0, 5)
		damages := map[string]func(*optimizer.State){
			"other method": func(s *optimizer.State) { s.Method = "other" },
			"extra vector": func(s *optimizer.State) { s.Float64["extra"] = []float64{1} },
		}
		for name := range source.Save().Float32 {
			damages["short "+name] = func(s *optimizer.State) { s.Float32[name] = s.Float32[name][1:] }
			damages["no "+name] = func(s *optimizer.State) { delete(s.Float32, name) }
			damages["NaN in "+name] = func(s *optimizer.State) { s.Float32[name][0] = float32(math.NaN()) }
			if strings.Contains(name, "v/") && !strings.Contains(name, "psi") {
				damages["negative "+name] = func(s *optimizer.State) { s.Float32[name][0] = -1 }
			}
		}
		before := b.snapshot()
		for name, damage := range damages {
			state := source.snapshot().state
			damage(&state)
			if err := b.Load(state); !errors.Is(err, optimizer.ErrStateMismatch) {
				t.Errorf("%s: got %v, want ErrStateMismatch", name, err)
			}
			if !reflect.DeepEqual(b.snapshot(), before) {
				t.Fatalf("%s: the state changed", name)
			}
		}
	})
}

func TestRefusesBadParameters(t *testing.T) {
	two := make([]float32, 2)
	eachMethod(t, func(t *testing.T, method optimizer.Method) {
		for want, parameters := range map[string][]optimizer.Parameter{
			`two parameters are named "p0"`: {{Name: "p0"}, {Name: "p0"}},
			"2 values but 0 gradients":      {{Name: "p0", Value: two}},
			"shape [-1 -2]":                 {{Name: "p0", Shape: []int{-1, -2}, Value: two, Gradient: two}},
		} {
			if _, err := method.New(parameters); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error that says %s", err, want)
			}
		}
	})
}

func TestRefusesBadSettings(t *testing.T) {
	for want, method := range map[string]optimizer.Method{
		"LearningRate is NaN": optimizer.SGD{LearningRate: math.NaN()},
		"Momentum is 1":       optimizer.SGD{Momentum: 1},
		"Nesterov":            optimizer.SGD{Nesterov: true},
		"Epsilon is 0":        optimizer.AdamW{},
		"Beta2 is 1":          optimizer.AdamW{Beta2: 1, Epsilon: 1},
		"WeightDecay is -1":   optimizer.AdamW{Epsilon: 1, WeightDecay: -1},
	} {
		if _, err := method.New(nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %s", err, want)
		}
	}
}
