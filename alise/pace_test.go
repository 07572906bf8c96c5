package alise

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/onnxtrain/onnxtrain/optimizer"
)

func inEpochs(number, length int64) optimizer.Step {
	return optimizer.Step{Loss: 1, Number: number, EpochLength: length, EpochStep: number % length}
}

// Under a constant gradient Adam's step is its rate, so the step over the reported rate is the factor.
func TestEachEpochEndsAnnealed(t *testing.T) {
	const length = 100
	for _, c := range []struct {
		schedule optimizer.Schedule
		want     map[int64]float64
	}{
		{nil, map[int64]float64{0: 1, 50: 1 / math.Sqrt(1.25), 85: 0.5 / math.Sqrt(1.425), 99: 1.0 / 30 / math.Sqrt(1.495), 100: 1 / math.Sqrt(1.5)}},
		{func(int64) float64 { return 0.5 }, map[int64]float64{0: 0.5, 99: 0.5}},
	} {
		v := newValley(t, Auto(), 1, 0)
		v.parameters[0].Gradient[0] = 1
		for number := range int64(length + 1) {
			step, rate := inEpochs(number, length), v.rate("0")
			step.Schedule, v.values[0] = c.schedule, 0
			must(t, v.Update(step))
			if want, ok := c.want[number]; ok && math.Abs(-float64(v.values[0])/rate/want-1) > 1e-4 {
				t.Errorf("step %d is %v of the rate, want %v", number, -float64(v.values[0])/rate, want)
			}
		}
	}
}

func TestTheNewestGradientLeadsTheMomentum(t *testing.T) {
	for name, c := range map[string]struct {
		step optimizer.Step
		lead float64
	}{
		"a fresh row":   {optimizer.Step{Elapsed: 1}, 1},
		"a late row":    {optimizer.Step{Elapsed: 1, LabelAge: 39}, 0.61},
		"a large batch": {optimizer.Step{Elapsed: 40}, 0.61},
		"by epochs":     {optimizer.Step{Elapsed: 1, EpochLength: 10}, 0.6},
	} {
		v := newValley(t, Auto(), 1, 0)
		v.parameters[0].Gradient[0] = 1
		must(t, v.Update(c.step))
		rate := v.rate("0")
		v.parameters[0].Gradient[0], v.values[0] = -1, 0
		must(t, v.Update(c.step))
		const momentum = (0.9 - 1) / (0.9 + 1)
		if got, want := -float64(v.values[0])/rate, (1-c.lead)*momentum-c.lead; math.Abs(got-want) > 1e-5 {
			t.Errorf("%s: the step is %v of the rate, want %v", name, got, want)
		}
	}
}

// The same few batches of pure noise come round again and again. Their sum is a steady slope, of no use on new data.
func TestRepeatedNoiseDoesNotRaiseTheRate(t *testing.T) {
	const length = 20
	growth := func(told bool) float64 {
		v := newValley(t, Auto(), 500, 0)
		start := v.rate("0")
		for number := range int64(20 * length) {
			random := rand.New(rand.NewPCG(3, uint64(number%length)))
			for i := range v.values {
				v.parameters[0].Gradient[i] = float32(random.NormFloat64())
			}
			step := inEpochs(number, length)
			if !told {
				step = inEpochs(number, 1e9)
			}
			must(t, v.Update(step))
		}
		return v.rate("0") / start
	}
	if told, untold := growth(true), growth(false); told > 3 || untold < 30 {
		t.Errorf("the rate grew %.3g times, and %.3g times where the batches passed for new", told, untold)
	}
}

func TestAnEpochOfOneBatchStillLearns(t *testing.T) {
	v := newValley(t, Auto(), 10, 0)
	for number := range int64(200) {
		for i, w := range v.values {
			v.parameters[0].Gradient[i] = w - 11
		}
		must(t, v.Update(inEpochs(number, 1)))
	}
	if math.Abs(float64(v.values[0])-11) > 0.1 {
		t.Errorf("a weight ended at %v, want 11", v.values[0])
	}
}

func TestLateAnswersThatWereWorseSlowTheRise(t *testing.T) {
	rateAfter := func(excess float64) float64 {
		v := newValley(t, Auto(), 1, 0)
		v.parameters[0].Gradient[0] = 1
		for range 20 {
			must(t, v.Update(optimizer.Step{Loss: 1, LabelAge: 48, ServedExcess: excess}))
		}
		return v.rate("0")
	}
	if usual, chasing := rateAfter(0), rateAfter(1); chasing > usual/3 || rateAfter(-1) != usual || rateAfter(math.NaN()) != usual {
		t.Errorf("the rate is %.3g, and %.3g when served answers were twice as far out", usual, chasing)
	}
}
