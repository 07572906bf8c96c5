package main

import (
	"errors"
	"math"
	"strings"
	"testing"
)

func TestLossesMustAgreeAndFallAlike(t *testing.T) {
	want := []float64{2.3, 2.29, 2.28}
	if err := compareLosses(want, []float64{2.30001, 2.29, 2.2802}, row{}.lossTolerance()); err != nil {
		t.Error(err)
	}
	for name, got := range map[string][]float64{
		"another model": {2.31, 2.30, 2.29},
		"no learning":   {2.3, 2.3, 2.3},
		"diverged":      {2.3, 2.29, math.NaN()},
	} {
		if err := compareLosses(want, got, row{}.lossTolerance()); !errors.Is(err, errLossesDiffer) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestReportPairsRoundsAndSaysWhyAPeerFailed(t *testing.T) {
	r := result{row: row{title: "MLP"}, entries: []*entry{
		{name: ours, seconds: []float64{1e-3, 2e-3, 3e-3}},
		{name: eager, seconds: []float64{4e-3, 4e-3, 4e-3}},
		{name: tunedMalloc, seconds: []float64{2e-3, 2e-3, 2e-3}},
		{name: peak, seconds: []float64{9e-4, 9e-4, 9e-4}},
		{name: compiled, err: errors.New("no compiler")},
		{name: goMLX, err: errors.New("no gradient for Conv")},
	}}
	var out strings.Builder
	report(&out, 1, []result{r})
	const want = "| MLP | 2 ms | 0.50 (0.25-0.75) | 1.00 (0.50-1.50), malloc |  | fails: no gradient for Conv | 0.45 (0.30-0.90) |"
	if !strings.Contains(out.String(), want) || r.fault() != nil {
		t.Errorf("got %s, %v", out.String(), r.fault())
	}
	r.entries[1].err = errLossesDiffer
	if !errors.Is(r.fault(), errLossesDiffer) {
		t.Errorf("a disagreement with PyTorch gave %v", r.fault())
	}
}
