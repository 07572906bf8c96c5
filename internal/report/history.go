package report

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/runlog"
)

// maxPoints bounds a curve, so that the page of a run of months is as small as one of minutes.
const maxPoints = 600

// curve keeps evenly spaced points of a series of any length, and always the last.
type curve struct {
	name         string
	points       []xy
	last         xy
	seen, stride int
}

type xy struct{ x, y float64 }

func (c *curve) add(p xy) {
	if c.last = p; c.seen%c.stride == 0 {
		c.points = append(c.points, p)
	}
	if c.seen++; len(c.points) > maxPoints {
		for i := range (len(c.points) + 1) / 2 {
			c.points[i] = c.points[2*i]
		}
		c.points, c.stride = c.points[:(len(c.points)+1)/2], 2*c.stride
	}
}

func (c *curve) all() []xy {
	if c.points[len(c.points)-1] == c.last {
		return c.points
	}
	return append(slices.Clip(c.points), c.last)
}

// charts holds curves by chart and by name.
type charts map[string]map[string]*curve

func (cs charts) add(chart, name string, p xy) {
	if cs[chart] == nil {
		cs[chart] = map[string]*curve{}
	}
	if cs[chart][name] == nil {
		cs[chart][name] = &curve{name: name, stride: 1}
	}
	cs[chart][name].add(p)
}

// history is a log, arranged for drawing.
type history struct {
	metrics, optimizer charts
	last               runlog.Point
}

// readHistory reads the log in a run's folder. Without a log, or a folder, the history is empty.
func readHistory(folder string) (*history, error) {
	h := &history{metrics: charts{}, optimizer: charts{}}
	if folder == "" {
		return h, nil
	}
	file, err := os.Open(filepath.Join(folder, runlog.Name))
	if err == nil {
		defer file.Close()
		_, err = runlog.Read(file, h.add)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading the metrics log: %w", err)
	}
	return h, nil
}

func (h *history) add(p runlog.Point) bool {
	h.last = p
	x := float64(cmp.Or(p.Rows, p.Step))
	for key, value := range p.Metrics {
		name, chart := p.Phase, key
		if at := strings.LastIndex(key, "/"); at >= 0 {
			name, chart = strings.ReplaceAll(key[:at], "/", " "), key[at+1:]
		}
		h.metrics.add(chart, name, xy{x, value})
	}
	for key, value := range p.Optimizer {
		chart, name, _ := strings.Cut(key, "/")
		h.optimizer.add(chart, cmp.Or(name, chart), xy{x, value})
	}
	return true
}

// inOrder sorts names with the usual ones first, then numbers by size, then the rest.
func inOrder[T any](named map[string]T) []string {
	usual := []string{"loss", "accuracy", "mae", "train", "validation", "prequential", "recent", "rate", "beta2", "variance", "noise", "share"}
	rank := func(name string) float64 {
		if i := slices.Index(usual, name); i >= 0 {
			return float64(i - len(usual))
		}
		if number, err := strconv.ParseFloat(name, 64); err == nil {
			return number
		}
		return 1e300
	}
	return slices.SortedFunc(maps.Keys(named), func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
}
