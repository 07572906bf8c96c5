// Package report draws a run's metrics.jsonl in a page that needs no other file, no network and no script.
package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"path/filepath"
	"sync"
	"time"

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
}

// Write draws the folder's metrics.jsonl into its report.html.
func Write(folder string, run Run) error {
	h, err := readHistory(filepath.Join(folder, runlog.Name))
	if err != nil {
		return fmt.Errorf("reading the metrics log: %w", err)
	}
	p := page{
		Run: run, Last: h.last, Duration: time.Duration(h.last.Seconds * float64(time.Second)).Round(100 * time.Millisecond),
		Metrics: draw(h.metrics), Optimizer: draw(h.optimizer), Matrix: newMatrix(run.Confusion, run.Labels),
	}
	return atomicfile.Write(filepath.Join(folder, PageName), func(w io.Writer) error { return pageTemplate().Execute(w, p) })
}

func draw(cs charts) []chart {
	var drawn []chart
	for _, key := range inOrder(cs) {
		drawn = append(drawn, newChart(key, cs[key]))
	}
	return drawn
}
