package serve

import (
	"math"
	"testing"
)

func TestAWeightsNameStaysOneLabel(t *testing.T) {
	var out exposition
	out.name = "m"
	out.samples(map[string]float64{"a\"} 1\nb\\\xff": math.Inf(1)}, "name")
	if got, want := out.String(), `m{name="a\"} 1\nb\\`+"\uFFFD\"} +Inf\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
