package metric

import (
	"math"
	"math/rand/v2"
	"testing"
)

// The manual's figures are this test's log.
func TestDriftIsSeldomFalseAndSoonRight(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	wrong := func(share float64) func() float64 {
		return func() float64 { return float64(oneIf(random.Float64() < share)) }
	}
	distance := func(scale float64) func() float64 {
		return func() float64 { return scale * math.Abs(random.NormFloat64()) }
	}
	for _, test := range []struct {
		name          string
		steady, risen func() float64
		soon          float64
	}{
		{"wrong answers from 15% to 85%", wrong(0.15), wrong(0.85), 25},
		{"wrong answers from 15% to 35%", wrong(0.15), wrong(0.35), 200},
		{"wrong answers from 2% to 20%", wrong(0.02), wrong(0.2), 150},
		{"absolute errors doubling", distance(1000), distance(2000), 50},
	} {
		const steadyRows, trials = 2_000_000, 200
		var d Drift
		falseAlarms, delay := 0, 0.0
		for range steadyRows {
			if _, _, risen := d.Add(test.steady()); risen {
				falseAlarms++
			}
		}
		for range trials {
			d = Drift{}
			for range 2000 {
				d.Add(test.steady())
			}
			for rows, risen := 0, false; !risen && rows < 5000; rows, delay = rows+1, delay+1.0/trials {
				_, _, risen = d.Add(test.risen())
			}
		}
		if t.Logf("%s: %d false alarms in %d rows, and a delay of %.0f rows", test.name, falseAlarms, steadyRows, delay); falseAlarms > 5 || delay > test.soon {
			t.Fail()
		}
	}
}
