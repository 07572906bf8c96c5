// Package parquet reads a Parquet file as a table.
//
// It writes the rows to a temporary file as JSON Lines, so the two formats always read alike: a list
// takes a column for each value, a struct's fields are joined with dots, and a null is missing.
// A message's line is the number of the row, from 1.
package parquet

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime/debug"
	"strings"

	pq "github.com/parquet-go/parquet-go"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/internal/input"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/data/internal/tabular"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// File returns the table in a file.
func File(path string) data.Source { return source{name: path} }

// Section returns the table in bytes that can be read again.
func Section(name string, r *io.SectionReader) data.Source { return source{name, r} }

// Is reports whether a file starts like Parquet, or is named so.
func Is(name string, r io.ReaderAt) bool {
	var head [len(tabular.ParquetMark)]byte
	n, _ := r.ReadAt(head[:], 0) // reading the file reports the error
	return string(head[:n]) == tabular.ParquetMark || strings.EqualFold(filepath.Ext(name), ".parquet")
}

type source struct {
	name    string
	section *io.SectionReader
}

func (s source) Name() string { return s.name }

func (s source) Open(ctx context.Context, want data.Want, content *data.Content) error {
	if s.section == nil {
		file, err := input.Open(s.name)
		if err != nil {
			return err
		}
		defer file.Close()
		s.section = file.SectionReader
	}
	scratch, err := store.NewScratch(want.Scratch)
	if err != nil {
		return err
	}
	content.Closers = append(content.Closers, scratch)
	lines, size := bufio.NewWriter(scratch), int64(0)
	err = s.eachLine(func(line []byte) error {
		if size += int64(len(line)); size > tabular.MaxFileBytes {
			return fault.File(s.name, "as text, the table is larger than the limit of 1 TiB")
		}
		_, err := lines.Write(line)
		return errors.Join(err, ctx.Err())
	})
	if err != nil {
		return err
	}
	if err := lines.Flush(); err != nil {
		return err
	}
	return table.Section(s.name, io.NewSectionReader(scratch, 0, size), table.Options{}).Open(ctx, want, content)
}

func (s source) damaged(cause any) error {
	return fault.File(s.name, "this is not a Parquet file that can be read; it may be damaged or cut short (%s)", fault.Printable(fmt.Sprint(cause)))
}

// eachLine passes use each row as a line of JSON.
func (s source) eachLine(use func([]byte) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { // The decoders trust some of a page's counts and offsets.
		if cause := recover(); cause != nil {
			err = s.damaged(cause)
		}
	}()
	file, err := pq.OpenFile(s.section, s.section.Size(), pq.SkipPageIndex(true), pq.SkipBloomFilters(true))
	if err != nil {
		return s.damaged(err)
	}
	w, rows := &rowWriter{root: file.Root(), values: make([][]pq.Value, len(file.Schema().Columns()))}, int64(0)
	for _, group := range file.RowGroups() {
		if err := s.readGroup(group, w, use); err != nil {
			return err
		}
		rows += group.NumRows()
	}
	if rows != file.NumRows() {
		return s.damaged(fmt.Sprintf("it should have %d rows, and has %d", file.NumRows(), rows))
	}
	return nil
}

func (s source) readGroup(group pq.RowGroup, w *rowWriter, use func([]byte) error) error {
	reader, rows := group.Rows(), make([]pq.Row, 64)
	defer reader.Close()
	for left := group.NumRows(); left > 0; {
		n, err := reader.ReadRows(rows[:min(left, int64(len(rows)))])
		if err != nil && !errors.Is(err, io.EOF) {
			return s.damaged(err)
		} else if n == 0 {
			return s.damaged("rows are missing")
		}
		for _, row := range rows[:n] {
			line, whole := w.line(row)
			if !whole {
				return s.damaged("its columns differ in length")
			}
			if err := use(line); err != nil {
				return err
			}
		}
		left -= int64(n)
	}
	return nil
}
