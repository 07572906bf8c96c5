package data

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"image"
	"io"
	"math"
	"reflect"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/data/internal/pixels"
	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Records returns a source over values in memory, each as [Record] describes. They are a table, or,
// if they hold pictures or tensors, arrays that fill the model's inputs by name.
func Records[T any](records []T) Source { return recordSource[T](records) }

type recordSource[T any] []T

const recordsName = "records"

func (recordSource[T]) Name() string { return recordsName }

func (s recordSource[T]) Open(_ context.Context, want Want, content *Content) error {
	rows, err := flattenAll(s, want.Verbatim)
	if err != nil {
		return err
	}
	if rows.hold(func(m member) bool { return m.picture != nil || m.tensor != nil && !m.slice && len(want.Header) == 0 }) {
		content.Arrays = rows.arrays()
	} else {
		layout := rows.layout()
		content.Table = layout.table(rows, want.Expected(layout.columns))
	}
	return nil
}

// flatRecords holds the members of each record.
type flatRecords [][]member

func flattenAll[T any](records []T, verbatim []string) (rows flatRecords, err error) {
	if len(records) == 0 {
		return nil, fault.Empty(recordsName)
	}
	rows = make(flatRecords, len(records))
	for i, record := range records {
		if rows[i], err = (flattener{verbatim}).appendMembers(nil, "", reflect.ValueOf(record), 0); err != nil {
			return nil, fault.Row(recordsName, i+1, "", "%w", err)
		}
	}
	if len(rows) > 1 {
		rows.respell()
	}
	return rows, nil
}

// respell makes one column of keys such as a struct's Size and a map's size, under the first spelling.
func (rows flatRecords) respell() {
	byFold, spellings := map[string]string{}, map[string]string{}
	for _, row := range rows {
		for i, m := range row {
			spelling, known := spellings[m.key]
			if !known {
				fold := cell.Fold(m.key)
				spelling = byFold[fold]
				if spelling == "" || slices.ContainsFunc(row, func(other member) bool { return other.key == spelling }) {
					spelling, byFold[fold] = m.key, m.key
				}
				spellings[m.key] = spelling
			}
			row[i].key = spelling
		}
	}
}

func (rows flatRecords) hold(chosen func(member) bool) bool {
	return slices.ContainsFunc(rows, func(row []member) bool { return slices.ContainsFunc(row, chosen) })
}

// widest returns the member with the most values for each key. A key that earlier records lack is
// placed after the key that precedes it in its own record.
func (rows flatRecords) widest() []member {
	var keys []string
	byKey := map[string]member{}
	for _, row := range rows {
		at := 0
		for _, m := range row {
			earlier, known := byKey[m.key]
			if !known {
				keys = slices.Insert(keys, at, m.key)
			}
			if at >= len(keys) || keys[at] != m.key {
				at = slices.Index(keys, m.key)
			}
			at++
			if !known || !m.isNil() && tensor.Elements(m.shape) > tensor.Elements(earlier.shape) || earlier.isNil() && tensor.Elements(m.shape) > 0 {
				byKey[m.key] = m
			}
		}
	}
	members := make([]member, len(keys))
	for i, key := range keys {
		members[i] = byKey[key]
	}
	return members
}

func (m member) isNil() bool { return m.shape == nil && slices.Equal(m.cells, []string{""}) }

// layout gives each key of some records its columns.
type layout struct {
	columns []string
	named   bool
	starts  map[string]int
	nested  map[string]int
}

func (rows flatRecords) layout() layout {
	l := layout{starts: map[string]int{}, nested: map[string]int{}}
	for _, m := range rows.widest() {
		l.starts[m.key], l.named = len(l.columns), l.named || m.key != ""
		for i := range tensor.Elements(m.shape) {
			switch {
			case m.key == "":
				l.columns = append(l.columns, strconv.Itoa(i+1))
			case len(m.shape) == 0:
				l.columns = append(l.columns, m.key)
			default:
				l.columns = append(l.columns, element(m.key, i))
			}
		}
		if len(m.shape) > 1 {
			l.nested[m.key] = m.shape[len(m.shape)-1]
		}
	}
	l.named = l.named || len(l.columns) == 0
	return l
}

// line spreads a record over the columns of a table, of which the layout's are the first.
func (l layout) line(rows flatRecords, row, columns int) Line {
	cells := make([]string, columns)
	for _, m := range rows[row] {
		if !m.isNil() {
			copy(cells[l.starts[m.key]:], m.asCells())
		}
	}
	return Line{Number: row + 1, Cells: cells}
}

// table has the layout's columns, and then the expected ones that it lacks.
func (l layout) table(rows flatRecords, expected []string) *Table {
	t, here := &Table{Columns: slices.Clip(l.columns), Named: l.named, Nested: l.nested, keyed: true}, pick.New(l.columns)
	for _, name := range expected {
		if key, _, isElement := splitElement(name); l.named && here.Find(name) == absent && (!isElement || !hasElement(here, key, 0)) {
			t.Columns = append(t.Columns, name)
		}
	}
	t.Numbers = cell.NewNumbers(len(t.Columns), ".", true)
	t.Start = func() (func() (Line, error), error) {
		row := -1
		return func() (Line, error) {
			if row++; row >= len(rows) {
				return Line{}, io.EOF
			}
			return l.line(rows, row, len(t.Columns)), nil
		}, nil
	}
	return t
}

// arrays stacks the values of each key.
func (rows flatRecords) arrays() (arrays []*Array) {
	for _, first := range rows.widest() {
		a := &Array{Name: first.key, Loose: true, Shape: append([]int{len(rows)}, first.shape...)}
		column := make([]member, len(rows))
		for i, row := range rows {
			column[i] = member{cells: []string{""}}
			if at := slices.IndexFunc(row, func(m member) bool { return m.key == first.key }); at >= 0 {
				column[i] = row[at]
			}
			if !slices.Equal(column[i].shape, first.shape) || (column[i].picture == nil) != (first.picture == nil) {
				a.Err = fmt.Errorf("record %d differs from the others in its shape or kind", i+1)
			}
		}
		if a.Err == nil {
			a.Err = a.stack(column, first)
		}
		arrays = append(arrays, a)
	}
	return arrays
}

func (a *Array) stack(column []member, first member) error {
	var values []byte
	switch a.DType = tensor.Float64; {
	case first.picture != nil:
		a.DType, a.Picture = tensor.Uint8, func(row int) (image.Image, error) { return column[row].picture, nil }
		if slices.ContainsFunc(column, func(m member) bool { return pixels.Deep(m.picture.ColorModel()) }) {
			a.DType = tensor.Uint16
		}
		return nil
	case first.text || first.tensor != nil && first.tensor.DType() == tensor.String:
		a.DType = tensor.String
		for _, m := range column {
			a.Text = append(a.Text, m.asCells()...)
		}
		return nil
	case !slices.ContainsFunc(column, func(m member) bool { return m.tensor == nil || m.tensor.DType() != column[0].tensor.DType() }):
		for _, m := range column {
			a.DType, values = m.tensor.DType(), append(values, m.tensor.Bytes()...)
		}
	default:
		for _, m := range column {
			for _, text := range m.asCells() {
				number, err := parsePlain(text)
				if profile.IsGap(text) {
					number = math.NaN()
				} else if err != nil {
					return err
				}
				values = binary.LittleEndian.AppendUint64(values, math.Float64bits(number))
			}
		}
	}
	a.At = bytes.NewReader(values)
	return nil
}
