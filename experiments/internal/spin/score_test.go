package spin

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"
)

func TestExactStatesScorePerfectly(t *testing.T) {
	s, err := newJudge(9, 50).score(exactField(9))
	if err != nil {
		t.Fatal(err)
	}
	// The stencil overshoots the ground state's cusp by 1%.
	if s.misalignment > 1e-4 || s.worstEnergyError() > 0.011 {
		t.Errorf("d_align is %v and the energies are %v", s.misalignment, s.energies)
	}
}

func TestStatesInTheWrongLevelAreMisaligned(t *testing.T) {
	swapped := func(points []point) (*mat.Dense, error) {
		values := exactValues(9, points)
		for i := range points {
			row := values.RawRowView(i)
			row[2], row[8] = row[8], row[2]
		}
		return values, nil
	}
	s, err := newJudge(9, 50).score(swapped)
	if err != nil || math.Abs(s.misalignment-2.0/9) > 1e-3 {
		t.Errorf("d_align is %v (%v), want 2/9", s.misalignment, err)
	}
}
