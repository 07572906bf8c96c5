package main

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/onnxtrain/onnxtrain/bench/internal/suite"
)

// mostRatio is what a run that has diverged counts as in a mean.
const mostRatio = 8

var titles = map[string]string{
	"adamw": "Tuned Adam", "adam0": "Tuned, no momentum", "alise": "**ALiSE**", "vekf": "**EKF**", "prodigy": "Prodigy",
	"schedule-free": "Schedule-free", "river-linear": "River linear", "river-forest": "River forest", "vowpal-wabbit": "Vowpal Wabbit",
	"adamw-late": "Tuned Adam",
}

// table shows each contender's loss as a multiple of the first one's.
type table struct {
	title      string
	stream     bool
	late       bool
	contenders []string
}

var tables = []table{
	{"By epochs", false, false, []string{"adamw", "alise", "vekf", "prodigy", "schedule-free"}},
	{"Streams", true, false, []string{"adamw", "vekf", "alise", "adam0", "river-linear", "river-forest", "vowpal-wabbit"}},
	{"Streams with late labels", true, true, []string{"vekf", "adamw-late", "alise", "river-linear", "river-forest", "vowpal-wabbit"}},
}

func printTables(w io.Writer, results []result) {
	for _, t := range tables {
		header := []string{"Task"}
		for _, name := range t.contenders {
			header = append(header, titles[name])
		}
		fmt.Fprintf(w, "## %s\n\n%s%s|\n", t.title, line(header), strings.Repeat("|---", len(header)))
		for _, set := range []string{"tuning", "test"} {
			var rows []result
			for _, r := range results {
				if r.Stream == t.stream && r.Test == (set == "test") {
					rows = append(rows, r)
					fmt.Fprint(w, line(t.row(r)))
				}
			}
			fmt.Fprint(w, line(t.means(set, rows)))
		}
		fmt.Fprintln(w)
	}
}

func (t table) score(r result, contender string) suite.Score {
	score := r.Scores[contender]
	if t.late {
		return suite.Score{Loss: score.LateLoss, Accuracy: score.LateAccuracy}
	}
	return score
}

// ratio is 0 for a rival that has not been run.
func (t table) ratio(r result, contender string) float64 {
	return t.score(r, contender).Loss / t.score(r, t.contenders[0]).Loss
}

func (t table) row(r result) []string {
	cells := []string{strings.TrimSuffix(r.Name, "-stream")}
	for i, name := range t.contenders {
		score, cell := t.score(r, name), formatRatio(t.ratio(r, name))
		if i == 0 {
			cell = fmt.Sprintf("%.4g", score.Loss)
		}
		if name == "adamw" {
			cell += fmt.Sprintf(" at %.1g", r.BestRate)
		}
		if score.Accuracy > 0 {
			cell += fmt.Sprintf(" (%.1f%%)", 100*score.Accuracy)
		}
		cells = append(cells, cell)
	}
	return cells
}

func (t table) means(set string, rows []result) []string {
	cells := []string{"**Geometric mean, " + set + " tasks**"}
	for _, name := range t.contenders {
		logs, count := 0.0, 0
		for _, r := range rows {
			if ratio := t.ratio(r, name); ratio > 0 {
				logs, count = logs+math.Log(min(ratio, mostRatio)), count+1
			}
		}
		cell := "**" + formatRatio(math.Exp(logs/float64(count))) + "**"
		if 0 < count && count < len(rows) {
			cell += fmt.Sprintf(" on %d of %d", count, len(rows))
		}
		cells = append(cells, cell)
	}
	return cells
}

func formatRatio(ratio float64) string {
	switch {
	case !(ratio > 0):
		return "not run"
	case ratio > mostRatio:
		return fmt.Sprint("over ", mostRatio)
	}
	return fmt.Sprintf("%.2f", ratio)
}

func line(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
