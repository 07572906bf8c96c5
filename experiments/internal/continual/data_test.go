package continual

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
)

func TestRotatedTurnsAnticlockwise(t *testing.T) {
	got, want := rotated([]float32{1, 2, 3, 4}, math.Pi/2), []float32{2, 4, 1, 3}
	if !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-6 }) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBadDataIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a,class\n1,0\nx,1\n": "row 3",
		"1,0\n2,2\n":          `the class is "2"`,
		"1,0,0\n":             "wrong number of fields",
		"a,class\n1,0\n":      "has 1 rows",
	} {
		if _, err := (layout{1, 2, 2}).read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
	if _, err := find(&lab.Env{Data: t.TempDir()}, "elec.csv"); !errors.Is(err, lab.ErrBadInput) {
		t.Errorf("a missing file gave %v", err)
	}
}
