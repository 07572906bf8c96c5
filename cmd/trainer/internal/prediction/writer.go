// Package prediction writes a model's outputs as answers in the user's own labels and units.
package prediction

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// Format is a kind of file.
type Format string

// The formats. JSON is one array of the objects that JSONLines gives a line each.
const (
	CSV       Format = "csv"
	TSV       Format = "tsv"
	JSONLines Format = "jsonl"
	JSON      Format = "json"
)

// FormatOf returns the format that a file's name asks for, or else CSV.
func FormatOf(path string) Format {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".tsv":
		return TSV
	case ".jsonl", ".ndjson":
		return JSONLines
	case ".json":
		return JSON
	}
	return CSV
}

// Style says what to write.
type Style struct {
	Format Format
	// Probabilities adds every class's probability. Raw gives the model's outputs as they are instead.
	Probabilities, Raw bool
	// Continued leaves out a table's header, which an earlier writer gave.
	Continued bool
}

// Writer writes one record for each example.
type Writer struct {
	style Style
	model Model
	out   *bufio.Writer
	table *csv.Writer
	// written counts records.
	written int
	skipped []int
	record  record
	texts   []string
}

// NewWriter returns a writer that buffers until Flush or Close.
func NewWriter(out io.Writer, style Style, model Model) *Writer {
	w := &Writer{style: style, model: model, out: bufio.NewWriter(out)}
	if style.Format != JSON && style.Format != JSONLines {
		w.table = csv.NewWriter(w.out)
		if style.Format == TSV {
			w.table.Comma = '\t'
		}
	}
	return w
}

// Write adds the records of a batch of rows examples. Files is empty, or names each one's picture.
func (w *Writer) Write(outputs map[string]*tensor.Tensor, rows int, files []string) error {
	return w.write(outputs, rows, func(row int) {
		if len(files) > 0 {
			w.record.addText("file", "", files[row])
		}
	})
}

// WriteLine adds the record of one example of a stream, with the line that it came from.
func (w *Writer) WriteLine(outputs map[string]*tensor.Tensor, line int) error {
	return w.write(outputs, 1, func(int) { w.record.addNumber("line", "", strconv.Itoa(line)) })
}

func (w *Writer) write(outputs map[string]*tensor.Tensor, rows int, identify func(row int)) error {
	answers, err := w.model.answers(outputs, rows, w.style)
	if err != nil {
		return err
	}
	for row := range rows {
		w.record = w.record[:0]
		identify(row)
		w.record.addAnswer(answers[row], w.style)
		if err := errors.Join(w.fillGaps(), w.writeRecord(w.record)); err != nil {
			return err
		}
	}
	return nil
}

// Skip names, in rising order and counted from 0, the rows of the input that will get no answer.
// Each gets a record of NA or null, so that records and rows still line up.
func (w *Writer) Skip(rows []int) { w.skipped = rows }

// fillGaps writes the records of skipped rows that come next, under the latest answer's names.
func (w *Writer) fillGaps() error {
	for ; len(w.skipped) > 0 && w.skipped[0] == w.written; w.skipped = w.skipped[1:] {
		var gap record
		for _, c := range w.record {
			gap.addNumber(c.column, c.part, "NA")
		}
		if err := w.writeRecord(gap); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) writeRecord(r record) (err error) {
	if w.table != nil {
		err = w.writeRow(r)
	} else {
		err = w.writeObject(r)
	}
	w.written++
	return err
}

func (w *Writer) writeRow(r record) error {
	if w.written == 0 && !w.style.Continued {
		if err := w.writeCells(r, cell.name); err != nil {
			return err
		}
	}
	return w.writeCells(r, func(c cell) string { return c.text })
}

func (w *Writer) writeCells(r record, text func(cell) string) error {
	w.texts = w.texts[:0]
	for _, c := range r {
		w.texts = append(w.texts, SafeCell(text(c)))
	}
	return w.table.Write(w.texts)
}

func (w *Writer) writeObject(r record) error {
	var line []byte
	switch {
	case w.style.Format == JSON && w.written == 0:
		line = append(line, "[\n"...)
	case w.style.Format == JSON:
		line = append(line, ",\n"...)
	}
	line = append(line, '{')
	for i, c := range r {
		if i > 0 {
			line = append(line, ',')
		}
		line = append(appendString(line, c.name()), ':')
		switch {
		case !c.number:
			line = appendString(line, c.text)
		case json.Valid([]byte(c.text)):
			line = append(line, c.text...)
		default:
			line = append(line, "null"...) // JSON has no NaN or infinity.
		}
	}
	if line = append(line, '}'); w.style.Format == JSONLines {
		line = append(line, '\n')
	}
	_, err := w.out.Write(line)
	return err
}

func appendString(line []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // Every string has an encoding.
	return append(line, quoted...)
}

// Flush passes on what has been written so far.
func (w *Writer) Flush() error {
	if w.table != nil {
		if w.table.Flush(); w.table.Error() != nil {
			return w.table.Error()
		}
	}
	return w.out.Flush()
}

// Close ends the output and flushes it. It does not close the underlying writer.
func (w *Writer) Close() error {
	if err := w.fillGaps(); err != nil {
		return err
	}
	if w.style.Format == JSON {
		end := "\n]\n"
		if w.written == 0 {
			end = "[]\n"
		}
		if _, err := w.out.WriteString(end); err != nil {
			return err
		}
	}
	return w.Flush()
}
