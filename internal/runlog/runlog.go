// Package runlog writes and reads metrics.jsonl, the history of a run's scores.
package runlog

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math"
	"os"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
)

// Name is the log's name in a run's folder.
const Name = "metrics.jsonl"

// maxBytes is the size at which a log is thinned.
const maxBytes = 4 << 20

// Point is one line of the log.
type Point struct {
	// Phase is "train", "validation" or "prequential".
	Phase    string `json:"phase"`
	Step     int64  `json:"step"`
	Examples int64  `json:"examples"`
	// Rows counts a stream's rows. Unlike its steps, it does not fall when a guard goes back.
	Rows    int64   `json:"rows,omitempty"`
	Epoch   int     `json:"epoch,omitempty"`
	Seconds float64 `json:"seconds"`
	// Metrics that share what follows the last slash, such as "accuracy" and "previous/accuracy", share a chart.
	Metrics map[string]float64 `json:"metrics"`
	// Optimizer values that share what precedes the first slash, such as "share/8" and "share/64", share a chart.
	Optimizer map[string]float64 `json:"optimizer,omitempty"`
}

// Log appends points to a file.
type Log struct {
	file *os.File
	// end is the offset after the last whole line. A line that failed halfway is written over.
	end int64
	// resumed holds the step that each phase had reached when the log was opened.
	resumed map[string]int64
}

// Open continues the log at the given step. It drops whatever a stopped run wrote after that.
func Open(path string, step int64) (*Log, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	l := &Log{file: file, resumed: map[string]int64{}}
	l.end, err = Read(file, func(p Point) bool {
		keep := step > 0 && p.Step <= step
		if keep {
			l.resumed[p.Phase] = p.Step
		}
		return keep
	})
	if err == nil {
		err = file.Truncate(l.end)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return l, nil
}

// Read reads until use declines a point, and returns the offset after the last that it took.
// It passes over lines that a power cut has torn.
func Read(r io.Reader, use func(Point) bool) (end int64, err error) {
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

// Add writes a point, unless the log held it already before a resume. Values that are not finite
// are left out, because JSON has no form for them. After an error the log is as it was, and a later
// point may succeed.
func (l *Log) Add(p Point) error {
	if step, ok := l.resumed[p.Phase]; ok && p.Step <= step {
		return nil
	}
	p.Metrics, p.Optimizer = Finite(p.Metrics), Finite(p.Optimizer)
	line, err := json.Marshal(p)
	if err != nil {
		return err
	}
	n, err := l.file.WriteAt(append(line, '\n'), l.end)
	if err != nil {
		return errors.Join(err, l.file.Truncate(l.end))
	}
	if l.end += int64(n); l.end > maxBytes {
		return l.thin()
	}
	return nil
}

// thin drops every other point of each phase from the older half of the log. A long run's past so
// grows coarser, and its present stays whole.
func (l *Log) thin() error {
	path, half := l.file.Name(), l.end/2
	err := atomicfile.Write(path, func(w io.Writer) error {
		seen, lines := map[string]int{}, json.NewEncoder(w)
		var writeErr error
		end, err := Read(io.NewSectionReader(l.file, 0, half), func(p Point) bool {
			if seen[p.Phase]++; seen[p.Phase]%2 == 1 {
				writeErr = lines.Encode(p)
			}
			return writeErr == nil
		})
		_, copyErr := io.Copy(w, io.NewSectionReader(l.file, end, l.end-end))
		return errors.Join(err, writeErr, copyErr, l.file.Close())
	})
	_ = l.file.Close() // The file is closed already, unless writing never began.
	file, openErr := os.OpenFile(path, os.O_RDWR, 0)
	if openErr == nil {
		l.file = file
		l.end, openErr = file.Seek(0, io.SeekEnd)
	}
	return errors.Join(err, openErr)
}

// Finite returns a copy without the values that are NaN or infinite.
func Finite(values map[string]float64) map[string]float64 {
	values = maps.Clone(values)
	maps.DeleteFunc(values, func(_ string, v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) })
	return values
}

// Close closes the file.
func (l *Log) Close() error { return l.file.Close() }
