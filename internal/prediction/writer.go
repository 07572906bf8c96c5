// Package prediction writes answers as CSV or JSON, and never over earlier ones.
package prediction

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"io"
	"path/filepath"
	"strings"

	"github.com/onnxtrain/onnxtrain/data"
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
	// Probabilities adds every class's probability.
	Probabilities bool
	// continued leaves out a table's header, which an earlier writer gave.
	continued bool
}

// Writer writes one record for each answer.
type Writer struct {
	style Style
	out   *bufio.Writer
	// table is nil for JSON.
	table *csv.Writer
	// written counts records, and gaps the rows without an answer that wait for the columns' names.
	written, gaps int
	record        record
	texts         []string
}

// NewWriter returns a writer that buffers until Close.
func NewWriter(out io.Writer, style Style) *Writer {
	w := &Writer{style: style, out: bufio.NewWriter(out)}
	if style.Format != JSON && style.Format != JSONLines {
		w.table = csv.NewWriter(w.out)
		if style.Format == TSV {
			w.table.Comma = '\t'
		}
	}
	return w
}

// Write adds an answer, after the name of its picture if it has one. An answer with no parts
// becomes a record of NA or null, so that records and rows still line up.
func (w *Writer) Write(file string, answer data.Answer) error {
	if len(answer.Parts) == 0 {
		w.gaps++
		return nil
	}
	if file == "" {
		return w.write(answer)
	}
	return w.write(answer, cell{column: "file", text: file})
}

func (w *Writer) write(answer data.Answer, first ...cell) error {
	w.record = append(w.record[:0], first...)
	w.record.add(answer, w.style.Probabilities)
	if err := w.fillGaps(); err != nil {
		return err
	}
	return w.writeRecord(w.record)
}

// fillGaps writes the records of the rows without an answer, under the latest answer's names.
func (w *Writer) fillGaps() error {
	for ; w.gaps > 0; w.gaps-- {
		var gap record
		for _, c := range w.record {
			gap = append(gap, cell{column: c.column, part: c.part, text: "NA", number: true})
		}
		if len(gap) == 0 {
			gap = record{{column: "prediction", text: "NA", number: true}}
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
	if w.written == 0 && !w.style.continued {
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
	if line = r.appendJSON(line); w.style.Format == JSONLines {
		line = append(line, '\n')
	}
	_, err := w.out.Write(line)
	return err
}

// AppendJSON appends an answer as the object that a [Writer] gives it, after its id if it has one.
func AppendJSON(line []byte, id string, answer data.Answer, probabilities bool) []byte {
	var r record
	if id != "" {
		r = append(r, cell{column: "id", text: id})
	}
	r.add(answer, probabilities)
	return r.appendJSON(line)
}

func (r record) appendJSON(line []byte) []byte {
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
	return append(line, '}')
}

func appendString(line []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // Every string has an encoding.
	return append(line, quoted...)
}

func (w *Writer) flush() error {
	if w.table != nil {
		w.table.Flush()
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
	return w.flush()
}
