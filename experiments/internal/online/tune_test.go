package online

import (
	"math"
	"testing"

	"github.com/onnxtrain/onnxtrain/optimizer"
)

func TestTuneFindsTheGridsMinimumOnOtherSeeds(t *testing.T) {
	knobs := []Knob{{"rate", 1, 2}, {"ridge", 1, 3}}
	values, err := Tune(knobs, 2, func(v []float64, seed int) (float64, error) {
		if seed < FirstTuningSeed {
			t.Errorf("tuned on seed %d", seed)
		}
		if v[0] > 0.7 {
			return 0, optimizer.ErrNotFinite
		}
		return math.Abs(math.Log(v[0]/0.06)) + math.Abs(math.Log(v[1]/25)), nil
	})
	if got := Describe(knobs, values); err != nil || got != "rate 0.0625, ridge 27" {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := Tune(knobs, 1, func(v []float64, _ int) (float64, error) { return v[0], nil }); err == nil {
		t.Error("a search without a minimum settled")
	}
}
