// Package report draws a run's metrics.jsonl in a page that needs no other file, no network and no script.
package report

import (
	_ "embed"
	"html/template"
	"io"
	"path/filepath"
	"sync"
	"time"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
	"github.com/onnxtrain/onnxtrain/internal/runlog"
)

// PageName is the page's name in a run's folder.
const PageName = "report.html"

// Run is what the page shows beside the log.
type Run struct {
	Title string
	// Config is the resolved config, as YAML.
	Config   string
	Versions map[string]string
	// Labels names the classes. Where it is too short, classes go by their number.
	Labels []string
	// Confusion is square, and counts examples by their true class and then by the predicted one. It may be nil.
	Confusion [][]int64
	// Stream is a learner's status, and nil for a run by epochs.
	Stream *fit.Status
}

//go:embed page.html
var pageText string

var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New(PageName).Parse(pageText)) })

type page struct {
	Run
	Last               runlog.Point
	Duration           time.Duration
	Metrics, Optimizer []chart
	Matrix             *matrix
	Scores             *scoreTable
	// Live makes a browser load the page again every few seconds.
	Live bool
}

func newPage(h *history, run Run) page {
	p := page{
		Run: run, Last: h.last, Duration: time.Duration(h.last.Seconds * float64(time.Second)).Round(100 * time.Millisecond),
		Matrix: newMatrix(run.Confusion, run.Labels),
	}
	if run.Stream != nil {
		p.Scores = newScoreTable(run.Stream)
	}
	p.Metrics, p.Optimizer = p.draw(h.metrics), p.draw(h.optimizer)
	return p
}

// Write draws the folder's metrics.jsonl into its report.html.
func Write(folder string, run Run) error {
	h, err := readHistory(folder)
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(folder, PageName), func(w io.Writer) error { return pageTemplate().Execute(w, newPage(h, run)) })
}

func (p page) draw(cs charts) []chart {
	unit, incidents := "step", []fit.Incident(nil)
	if p.Stream != nil && p.Last.Rows > 0 {
		unit, incidents = "row", p.Stream.Incidents
	}
	var drawn []chart
	for _, key := range inOrder(cs) {
		c := newChart(key, cs[key], incidents)
		c.Unit = unit
		drawn = append(drawn, c)
	}
	return drawn
}
