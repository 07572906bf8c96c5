package scale

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
)

type source func(random *rand.Rand, row int) float64

func sometimes(share float64, draw func(*rand.Rand) float64) source {
	return func(random *rand.Rand, _ int) float64 {
		if random.Float64() < share {
			return draw(random)
		}
		return 0
	}
}

func follow(seed uint64, rows int, kind signal, draw source) (*Set, []float64) {
	set := NewSet(1, Settings{Target: kind.target})
	random, values := rand.New(rand.NewPCG(seed, 1)), make([]float64, rows)
	for row := range values {
		values[row] = draw(random, row)
	}
	for batch := range slices.Chunk(values, []int{1, 7, 32}[seed%3]) {
		Add(set, batch, Batch{Rows: len(batch), Stride: 1, Stream: kind.stream})
		set.Commit()
	}
	return set, values
}

var everyKind = []signal{{false, false, 1}, {false, true, 1}, {true, false, 1}, {true, true, 1}}

func TestRealValuesAllCount(t *testing.T) {
	for name, draw := range map[string]source{
		"normal":          func(r *rand.Rand, _ int) float64 { return 1e9 + r.NormFloat64() },
		"a heavy tail":    func(r *rand.Rand, _ int) float64 { return math.Exp(r.NormFloat64()) },
		"powers of ten":   func(r *rand.Rand, _ int) float64 { return math.Pow(10, float64(r.IntN(4))) },
		"a counter":       func(_ *rand.Rand, row int) float64 { return float64(row) },
		"a slow wave":     func(r *rand.Rand, row int) float64 { return math.Sin(float64(row)/2000) + r.NormFloat64()/100 },
		"a rare category": sometimes(0.001, func(*rand.Rand) float64 { return 1 }),
		"rare amounts":    sometimes(0.005, func(r *rand.Rand) float64 { return 1000 * r.ExpFloat64() }),
		"capital gains":   sometimes(0.08, func(r *rand.Rand) float64 { return []float64{99999, 41310 * r.Float64()}[min(r.IntN(16), 1)] }),
	} {
		for _, kind := range everyKind {
			for seed := range uint64(3) {
				set, values := follow(seed, 20000, kind, draw)
				mean, deviation := stat.PopMeanStdDev(values, nil)
				if got := set.trackers[0].bulk; got.count < 19900 || math.Abs(got.mean-mean)+math.Abs(got.deviation()-deviation) > 0.01*deviation {
					t.Errorf("%s as %+v: got %v ± %v from %v values, want %v ± %v", name, kind, got.mean, got.deviation(), got.count, mean, deviation)
				}
			}
		}
	}
}

func TestSpikesAnywhereLeaveTheScaleAlone(t *testing.T) {
	const rows = 1000
	for seed := range uint64(200) {
		random, spikes := rand.New(rand.NewPCG(seed, 2)), map[int]float64{}
		for range 1 + random.IntN(20) {
			row := random.IntN(1+random.IntN(rows)) / (1 + random.IntN(10)) / 3 * 3 // mostly early, but a minority even there
			spikes[row] = math.Copysign(math.Pow(10, 2+30*random.Float64()), random.NormFloat64())
		}
		set, _ := follow(seed, rows, everyKind[seed%4], func(r *rand.Rand, row int) float64 { return r.NormFloat64() + spikes[row] })
		if s := set.Scales()[0]; math.Abs(s.Center) > 0.15 || math.Abs(s.Deviation-1) > 0.1 || s.Tight.High > 8 {
			t.Errorf("seed %d: got %+v with the spikes %v", seed, s, spikes)
		}
	}
}

func TestAMoveAfterALongRestIsNotHuge(t *testing.T) {
	set, _ := follow(1, 100001, signal{stream: true}, func(_ *rand.Rand, row int) float64 { return float64(row / 100000) })
	if s := set.Scales()[0]; (1-s.Center)/s.Deviation > 6 {
		t.Errorf("got %+v", s)
	}
}

func TestASignalThatKeepsSwitchingGetsOneScale(t *testing.T) {
	for _, period := range []int{5, 20, 200, 900} {
		set, _ := follow(1, 20000, signal{stream: true}, func(r *rand.Rand, row int) float64 { return float64(row/period%2*1000) + r.Float64() })
		if s := set.Scales()[0]; set.trackers[0].bulk.count < 15000 || math.Abs(s.Deviation-500) > 10 {
			t.Errorf("every %d rows: got %+v from %v values", period, s, set.trackers[0].bulk.count)
		}
	}
}
