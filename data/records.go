package data

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"image"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/data/internal/pixels"
	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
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
	rows, err := flattenAll(s)
	if err != nil {
		return err
	}
	if rows.hold(func(m member) bool { return m.picture != nil || m.tensor != nil && !m.slice && len(want.Header) == 0 }) {
		content.Arrays = rows.arrays()
	} else {
		content.Table = rows.table(want.Optional)
	}
	return nil
}

// flatRecords holds the members of each record.
type flatRecords [][]member

func flattenAll[T any](records []T) (rows flatRecords, err error) {
	if len(records) == 0 {
		return nil, fault.File(recordsName, "there are no rows of data")
	}
	rows = make(flatRecords, len(records))
	for i, record := range records {
		if rows[i], err = flatten(record); err != nil {
			return nil, fault.Row(recordsName, i+1, "", "%w", err)
		}
	}
	return rows, nil
}

func (rows flatRecords) hold(chosen func(member) bool) bool {
	return slices.ContainsFunc(rows, func(row []member) bool { return slices.ContainsFunc(row, chosen) })
}

// widest returns the member with the most values for each key. A key that the first records lack goes
// after the one before it in its own.
func (rows flatRecords) widest() []member {
	var keys []string
	byKey := map[string]member{}
	for _, row := range rows {
		for i, m := range row {
			earlier, known := byKey[m.key]
			if !known {
				at := 0
				if len(keys) > 0 && i > 0 && keys[len(keys)-1] == row[i-1].key {
					at = len(keys)
				} else if i > 0 {
					at = slices.Index(keys, row[i-1].key) + 1
				}
				keys = slices.Insert(keys, at, m.key)
			}
			if !known || store.Count(m.shape) > store.Count(earlier.shape) || earlier.isNil() {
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

// table lays the records out in columns, and adds the expected ones that they lack.
func (rows flatRecords) table(expected []string) *Table {
	t, starts, present := &Table{Nested: map[string]int{}, keyed: true}, map[string]int{}, map[string]bool{}
	for _, m := range rows.widest() {
		if starts[m.key] = absent; m.isNil() && slices.Contains(expected, element(m.key, 0)) || store.Count(m.shape) == 0 {
			continue
		}
		starts[m.key], present[cell.Fold(m.key)], t.Named = len(t.Columns), true, t.Named || m.key != ""
		for i := range store.Count(m.shape) {
			switch {
			case m.key == "":
				t.Columns = append(t.Columns, strconv.Itoa(i+1))
			case len(m.shape) == 0:
				t.Columns = append(t.Columns, m.key)
			default:
				t.Columns = append(t.Columns, element(m.key, i))
			}
		}
		if len(m.shape) > 1 {
			t.Nested[m.key] = m.shape[len(m.shape)-1]
		}
	}
	t.Named = t.Named || len(t.Columns) == 0
	for _, name := range expected {
		key, _, _ := splitElement(name)
		if t.Named && !present[cell.Fold(cmp.Or(key, name))] && !present[cell.Fold(name)] {
			t.Columns, present[cell.Fold(name)] = append(t.Columns, name), true
		}
	}
	t.Start = func() (func() (Line, error), error) {
		number, cells := 0, make([]string, len(t.Columns))
		return func() (Line, error) {
			if number == len(rows) {
				return Line{}, io.EOF
			}
			clear(cells)
			for _, m := range rows[number] {
				if start := starts[m.key]; start != absent {
					copy(cells[start:], m.asCells())
				}
			}
			number++
			return Line{Number: number, Cells: cells}, nil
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
