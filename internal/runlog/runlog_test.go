package runlog

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// continued returns what a log holds once it has been opened at a step and given points.
func continued(t *testing.T, text string, step int64, points ...Point) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), Name)
	err := os.WriteFile(path, []byte(text), 0o600)
	log, openErr := Open(path, step)
	if err := errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	for _, p := range points {
		err = errors.Join(err, log.Add(p))
	}
	written, readErr := os.ReadFile(path)
	if err := errors.Join(err, readErr, log.Close()); err != nil {
		t.Fatal(err)
	}
	return string(written)
}

func loss(phase string, step int64, value float64) Point {
	return Point{Phase: phase, Step: step, Metrics: map[string]float64{"loss": value}}
}

func TestAResumedLogEqualsAnUnbrokenOne(t *testing.T) {
	points := []Point{loss("train", 10, 3), loss("train", 20, 2), loss("validation", 20, 2.5), loss("train", 30, 1)}
	whole := continued(t, "", 0, points...)
	for cut := strings.Index(whole, "\n") + 1; cut <= len(whole); cut += 9 {
		if got := continued(t, whole[:cut], 20, points[1:]...); got != whole {
			t.Fatalf("cut at byte %d, the log became\n%s", cut, got)
		}
	}
}

func TestValuesThatJSONLacksAreLeftOut(t *testing.T) {
	got := continued(t, "", 0, Point{Phase: "train", Step: 1, Metrics: map[string]float64{"loss": math.NaN(), "mae": 2}})
	if !strings.Contains(got, `"metrics":{"mae":2}`) {
		t.Errorf("got %s", got)
	}
}

func TestALongLogStaysSmallAndKeepsItsEnds(t *testing.T) {
	points := make([]Point, 3000)
	for i := range points {
		points[i] = loss(strings.Repeat("long", 1000), int64(i+1), 1)
	}
	text := continued(t, "", 0, points...)
	var steps []int64
	_, err := Read(strings.NewReader(text), func(p Point) bool {
		steps = append(steps, p.Step)
		return true
	})
	if last := len(steps) - 1; err != nil || len(text) > maxBytes || !slices.IsSorted(steps) || steps[0] != 1 || steps[last] != 3000 || steps[last-100] != 2900 {
		t.Errorf("%d bytes hold the steps %v: %v", len(text), steps, err)
	}
}
