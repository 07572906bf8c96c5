package report

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/runlog"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, folder, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(folder, name))
	check(t, err)
	return string(text)
}

func TestNamesStayText(t *testing.T) {
	const name = `</title></svg><script>alert(1)</script>"><img src=x>`
	folder := t.TempDir()
	log, err := runlog.Open(filepath.Join(folder, runlog.Name), 0)
	check(t, err)
	defer log.Close()
	check(t, log.Add(runlog.Point{Phase: name, Step: 1, Metrics: map[string]float64{name: 1}, Optimizer: map[string]float64{"beta2/" + name: 0.99}}))
	check(t, Write(folder, Run{Title: name, Config: name, Versions: map[string]string{name: name}, Labels: []string{name}, Confusion: [][]int64{{3, 1}, {0, 0}}}))
	page := read(t, folder, PageName)
	if regexp.MustCompile(`<script|<img|https?:|ZgotmplZ`).MatchString(page) || !strings.Contains(page, "&lt;script&gt;alert(1)") {
		t.Errorf("a name became markup, or the page refers to something else:\n%s", page)
	}
	if !strings.Contains(page, "75.0%") {
		t.Error("the recall of 3 in 4 is missing")
	}
}

func TestALongCurveKeepsItsEndsAndStaysSmall(t *testing.T) {
	c := &curve{stride: 1}
	for i := range 100_003 {
		c.add(xy{float64(i), 1})
	}
	points := c.all()
	if len(points) > maxPoints+1 || len(points) < maxPoints/2 || points[0].x != 0 || points[len(points)-1].x != 100_002 {
		t.Fatalf("%d points from %v to %v", len(points), points[0], points[len(points)-1])
	}
	if step := points[1].x; points[len(points)-2].x != step*float64(len(points)-2) {
		t.Error("the points are unevenly spaced")
	}
}

func TestAxes(t *testing.T) {
	for _, test := range []struct {
		key    string
		values []float64
		want   string
	}{
		{"accuracy", []float64{0, 1}, "0 0.2 0.4 0.6 0.8 1"},
		{"loss", []float64{10, 0.01}, "0.01 0.1 1 10"},
		{"beta2", []float64{0.9, 0.9999}, "0.9 0.99 0.999 0.9999"},
		{"mae", []float64{2}, "1.9 1.95 2 2.05 2.1"},
	} {
		cs := charts{}
		for i, value := range test.values {
			cs.add(test.key, "train", xy{float64(i), value})
		}
		var labels []string
		for _, tick := range newChart(test.key, cs[test.key], nil).YTicks {
			labels = append(labels, tick.Label)
		}
		if got := strings.Join(labels, " "); got != test.want {
			t.Errorf("%s has the ticks %q, want %q", test.key, got, test.want)
		}
	}
}

func TestALargeMatrixShowsTheMostConfusedClasses(t *testing.T) {
	counts := make([][]int64, 60)
	for class := range counts {
		counts[class] = make([]int64, len(counts))
		counts[class][0] = int64(class)
	}
	if m := newMatrix(counts, nil); m.Omitted != 20 || !slices.Contains(m.Labels, "59") || m.Labels[0] != "20" {
		t.Errorf("shows %v", m.Labels)
	}
}
