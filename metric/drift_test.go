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
	// crossEntropy is the loss of a well-calibrated model, when a share of the labels is flipped.
	crossEntropy := func(confidence, flipped float64) func() float64 {
		return func() float64 {
			p := 1 / (1 + math.Exp(-confidence*random.NormFloat64()))
			if (random.Float64() < p) == (random.Float64() < flipped) {
				p = 1 - p
			}
			return -math.Log(max(p, 1e-9))
		}
	}
	distance := func(scale float64) func() float64 {
		return func() float64 { return scale * math.Abs(random.NormFloat64()) }
	}
	for _, test := range []struct {
		name          string
		steady, risen func() float64
		soon          float64
	}{
		{"a model of 84%, all labels flipped", crossEntropy(3, 0), crossEntropy(3, 1), 20},
		{"a model of 84%, a fifth flipped", crossEntropy(3, 0), crossEntropy(3, 0.2), 120},
		{"a model of 97%, a fifth flipped", crossEntropy(18, 0), crossEntropy(18, 0.2), 120},
		{"absolute errors doubling", distance(1000), distance(2000), 50},
	} {
		const steadyRows, trials = 1_000_000, 200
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
