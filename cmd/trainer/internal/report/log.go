// Package report keeps a run's metrics in metrics.jsonl, and draws them in a report.html that needs
// no other file, no network and no script.
package report

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
)

// The files in a run's folder.
const (
	LogName  = "metrics.jsonl"
	PageName = "report.html"
)

// Point is one line of the log.
type Point struct {
	// Phase is "train", "validation" or "prequential".
	Phase    string  `json:"phase"`
	Step     int64   `json:"step"`
	Examples int64   `json:"examples"`
	Epoch    int     `json:"epoch,omitempty"`
	Seconds  float64 `json:"seconds"`
	// Metrics that share what follows the last slash, such as "accuracy" and "previous/accuracy", share a chart.
	Metrics map[string]float64 `json:"metrics"`
	// Optimizer values that share what precedes the first slash, such as "share/8" and "share/64", share a chart.
	Optimizer map[string]float64 `json:"optimizer,omitempty"`
}

// Log appends to a run's metrics.jsonl.
type Log struct {
	file   *os.File
	buffer *bufio.Writer
	// resumed holds the step that each phase had reached when the log was opened.
	resumed map[string]int64
}

// OpenLog continues the log at the given step. It drops whatever a stopped run wrote after that.
func OpenLog(folder string, step int64) (*Log, error) {
	file, err := os.OpenFile(filepath.Join(folder, LogName), os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, fmt.Errorf("opening the metrics log: %w", err)
	}
	l := &Log{file: file, buffer: bufio.NewWriter(file), resumed: map[string]int64{}}
	end, err := readPoints(file, func(p Point) bool {
		keep := step > 0 && p.Step <= step
		if keep {
			l.resumed[p.Phase] = p.Step
		}
		return keep
	})
	if err == nil {
		err = file.Truncate(end)
	}
	if err == nil {
		_, err = file.Seek(end, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("resuming the metrics log: %w", err), file.Close())
	}
	return l, nil
}

// readPoints reads until use declines a point, and returns the offset after the last that it took.
// It passes over lines that a power cut has torn.
func readPoints(r io.Reader, use func(Point) bool) (end int64, err error) {
	lines := bufio.NewReader(r)
	for offset := int64(0); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return end, nil
		} else if err != nil {
			return 0, err
		}
		offset += int64(len(line))
		var p Point
		if json.Unmarshal(line, &p) != nil {
			continue
		}
		if !use(p) {
			return end, nil
		}
		end = offset
	}
}

// Add buffers a point, unless the log held it already before a resume. Values that are not finite
// are left out, because JSON has no form for them.
func (l *Log) Add(p Point) error {
	if step, ok := l.resumed[p.Phase]; ok && p.Step <= step {
		return nil
	}
	p.Metrics, p.Optimizer = finite(p.Metrics), finite(p.Optimizer)
	if err := json.NewEncoder(l.buffer).Encode(p); err != nil {
		return fmt.Errorf("writing the metrics log: %w", err)
	}
	return nil
}

func finite(values map[string]float64) map[string]float64 {
	values = maps.Clone(values)
	maps.DeleteFunc(values, func(_ string, v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) })
	return values
}

// Flush writes the buffered points to the file.
func (l *Log) Flush() error {
	if err := l.buffer.Flush(); err != nil {
		return fmt.Errorf("writing the metrics log: %w", err)
	}
	return nil
}

// Close flushes and closes the log.
func (l *Log) Close() error { return errors.Join(l.Flush(), l.file.Close()) }
