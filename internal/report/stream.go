package report

import (
	"bytes"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/runlog"
)

// scoreTable has a column for each score, and rows for the model and its baselines.
type scoreTable struct {
	Columns []string
	Rows    []scoreRow
}

type scoreRow struct {
	Name  string
	Cells []string
}

var guesses = map[string]string{"previous": "the previous label", "majority": "the commonest label", "mean": "the mean"}

func newScoreTable(status *fit.Status) *scoreTable {
	if status.Total.Scored == 0 {
		return nil
	}
	table := &scoreTable{Columns: []string{"recent", "whole run"}}
	add := func(name, key string, windows ...map[string]float64) {
		row := scoreRow{Name: name}
		for _, window := range windows {
			cell := "–"
			if value, ok := window[key]; ok {
				cell = formatValue(value)
			}
			row.Cells = append(row.Cells, cell)
		}
		table.Rows = append(table.Rows, row)
	}
	for _, score := range inOrder(status.Total.Scores) {
		add(score, score, status.Recent.Scores, status.Total.Scores)
		if score == status.Total.Measure() {
			for _, guess := range inOrder(status.Total.Baselines) {
				add(score+" of guessing "+guesses[guess], guess, status.Recent.Baselines, status.Total.Baselines)
			}
		}
	}
	return table
}

// Live returns the page for a learner that is still at work, in a folder or in none. The curves end
// at the run's Stream, however long ago the log had its last line.
func Live(folder string, run Run) ([]byte, error) {
	h, err := readHistory(folder)
	if err != nil {
		return nil, err
	}
	now := run.Stream
	point := runlog.Point{Phase: "prequential", Step: now.Steps, Rows: now.Rows, Examples: now.Examples, Seconds: now.Seconds}
	if now.Total.Scored > 0 {
		point.Metrics, point.Optimizer = runlog.Finite(now.Metrics()), runlog.Finite(now.Optimizer)
	}
	h.add(point)
	p := newPage(h, run)
	p.Live = true
	var text bytes.Buffer
	err = pageTemplate().Execute(&text, p)
	return text.Bytes(), err
}
