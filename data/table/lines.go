package table

import (
	"bufio"
	"context"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/internal/input"
	"github.com/onnxtrain/onnxtrain/data/internal/tabular"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Lines returns a file of plain text as a table of one column, with a row for each line that is not blank.
func Lines(path, column string) data.Source { return lineSource{path, column} }

type lineSource struct{ path, column string }

func (s lineSource) Name() string { return s.path }

func (s lineSource) Open(_ context.Context, _ data.Want, content *data.Content) error {
	file, err := input.Open(s.path)
	if err != nil {
		return err
	}
	content.Closers = append(content.Closers, file)
	content.Table = &data.Table{Columns: []string{s.column}, Named: true, Start: func() (func() (data.Line, error), error) {
		decoded := transform.NewReader(io.NewSectionReader(file, 0, file.Size()), unicode.BOMOverride(transform.Nop))
		lines, number := bufio.NewScanner(decoded), 0
		lines.Buffer(nil, tabular.MaxLineBytes)
		return func() (data.Line, error) {
			for lines.Scan() {
				if number++; strings.TrimSpace(lines.Text()) != "" {
					return data.Line{Number: number, Cells: []string{lines.Text()}}, nil
				}
			}
			if err := lines.Err(); err != nil {
				return data.Line{}, fault.File(s.path, "line %d cannot be read, or is over the limit of %d MiB: %w", number+1, tabular.MaxLineBytes>>20, err)
			}
			return data.Line{}, io.EOF
		}, nil
	}}
	return nil
}
