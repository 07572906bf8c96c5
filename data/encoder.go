package data

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// encoder turns the lines of one table into stored rows. [loader.newEncoder] binds it to the table.
type encoder struct {
	*contract
	name  string
	table *Table
	// fields holds the inputs and then any target, and rows the latest line's bytes for each.
	fields []*store.Field
	rows   [][]byte
	slots  [][]slot

	// targets are the target's columns, and mirrored is the input that is its own target, or absent.
	targets             []int
	mirrored, clock, id int
	lastTarget          float64
	text                textRows
	series              seriesBinding
	// weight is the column of the weights, or absent. It means nothing unless a field takes them.
	weight int
	// takesAnyRow says that a row needs no target.
	takesAnyRow bool
}

// slot is one column's place in a model input.
type slot struct {
	Column
	// column is its place in the table, or absent, and offset its place among the input's values.
	column, offset int
	model          graph.Preprocessing
	categories     profile.Vocabulary
}

func (s *slot) text(line Line) string {
	if s.column == absent {
		return ""
	}
	return line.Cells[s.column]
}

// packedBytes is the room that each column takes in the row of an input that has one-hot columns.
// A one-hot column holds the index of its 1, counted from 1, so the row's size follows the table's.
func packedBytes(dtype tensor.DType) int { return max(dtype.Size(), 4) }

// pack makes a field hold one value for each slot.
func pack(field *store.Field, slots []slot) {
	size, step := field.DType.Size(), packedBytes(field.DType)
	one := make([]byte, size)
	_ = store.Put(one, field.DType, 0, 1) // every type holds it
	field.Packed, field.Expand = len(slots)*step, func(dst, src []byte) {
		clear(dst)
		for i := range slots {
			if value := src[i*step:]; !slots[i].OneHot {
				copy(dst[slots[i].offset*size:], value[:size])
			} else if hot := int(binary.LittleEndian.Uint32(value)); hot > 0 {
				copy(dst[(slots[i].offset+hot-1)*size:], one)
			}
		}
	}
}

func (e *encoder) encodeInputs(line Line) error {
	for input, slots := range e.slots {
		field, step := e.fields[input], e.fields[input].Stride()/len(slots)
		if field.Prose {
			if err := e.encodeText(line); err != nil {
				return err
			}
			continue
		}
		for i := range slots {
			s, out := &slots[i], e.rows[input][i*step:]
			var err error
			switch text := s.text(line); {
			case field.DType == tensor.String:
				text, err = e.word(s, text)
				field.PutWord(out, 0, text)
			case s.hashed():
				err = e.putHashed(s, text, field.DType, out)
			case s.categorical():
				err = e.putCategory(s, text, field.DType, out)
			default:
				err = e.putNumber(s, text, field.DType, out)
			}
			if err != nil && s.column == absent { // as at the end of a list that is too short
				return fault.Row(e.name, line.Number, fault.Quote(s.Name), "%w", err)
			} else if err != nil {
				return e.rowFault(line, s.column, err)
			}
		}
	}
	return e.encodeWeight(line)
}

func (e *encoder) rowFault(line Line, column int, err error) error {
	if !e.table.Named && line.Number == 1 && !e.table.keyed && !errors.Is(err, ErrSkipped) {
		err = fmt.Errorf("%w; if this line is a header, set table.Options.Header to true", err)
	}
	return fault.Row(e.name, line.Number, e.table.Describe(column), "%w", err)
}

func (e *encoder) putNumber(s *slot, text string, dtype tensor.DType, out []byte) error {
	value, err := e.table.Numbers.Parse(max(s.column, 0), text)
	if err != nil && profile.IsGap(text) && dtype.IsFloat() && e.carriesGap(s) {
		value, err = math.NaN(), nil
	} else if err != nil && profile.IsGap(text) {
		value, err = e.fillNumber(text, dtype, &s.model, s.Mean)
	}
	if err == nil && (s.model.Lookup > 0 || s.model.RefusesOthers) {
		err = checkNumber(value, &s.model)
	}
	if err != nil {
		return err
	}
	return store.Put(out, dtype, 0, value)
}

// category returns a cell's index among its slot's categories, where the empty one stands for a gap.
func (e *encoder) category(s *slot, text string) (index int, known, gap bool, err error) {
	index, known = s.categories.Index(text)
	if cell.IsMissing(text) {
		gap = text == "" || !s.categories.Has(text)
	} else if cell.IsPlaceholder(text) {
		gap = !known || e.schema.Missing == MissingSkip
	}
	switch {
	case !gap:
		if !known && len(s.Categories)+len(s.model.Categories) > 0 {
			e.noteUnseen(s)
		}
		return index, known, false, nil
	case e.schema.Missing == MissingFill:
		e.filled++
	case e.schema.Missing == MissingSkip || !s.model.FillsGaps:
		return 0, false, true, e.missing(text, "skip, or to fill, which makes it a category of its own")
	}
	index, known = s.categories.Index("")
	return index, known, true, nil
}

func (e *encoder) unknownCategory(text, whose string, categories []string) error {
	if e.schema.Missing == MissingSkip {
		return ErrSkipped
	}
	return fmt.Errorf("%s is not one of the %s categories, %s; set data.Options.Missing to skip to leave out such rows",
		fault.Quote(text), whose, fault.List(categories))
}

func (e *encoder) putCategory(s *slot, text string, dtype tensor.DType, out []byte) error {
	index, known, gap, err := e.category(s, text)
	switch {
	case err != nil:
		return err
	case !s.OneHot && !known:
		return e.unknownCategory(text, "training data's", s.Categories)
	case !s.OneHot:
		return errors.Join(checkNumber(float64(index), &s.model), store.Put(out, dtype, 0, float64(index)))
	case !known && !gap:
		e.unknown++
	}
	if !known || index >= len(s.Categories) {
		index = -1
	}
	binary.LittleEndian.PutUint32(out, uint32(index+1))
	return nil
}

// word returns a cell as a model that takes text knows it.
func (e *encoder) word(s *slot, text string) (string, error) {
	if text != "" && len(s.model.Categories) == 0 && !s.model.FillsGaps {
		return text, nil
	}
	index, known, gap, err := e.category(s, text)
	switch {
	case err != nil || gap && s.model.FillsGaps:
		return "", err
	case known:
		return s.model.Categories[index], nil
	case s.model.RefusesOthers:
		return "", e.unknownCategory(text, "model's", s.model.Categories)
	case gap:
		return "", nil
	case len(s.model.Categories) > 0:
		e.unknown++
	}
	return text, nil
}

// hasTarget reports whether a line can be learned from.
func (e *encoder) hasTarget(line Line) bool {
	return e.task.Kind == graph.TargetNone || e.mirrored != absent ||
		slices.ContainsFunc(e.targets, func(column int) bool { return !e.lacksTarget(line.Cells[column]) })
}

// encodeTarget completes a row that encodeInputs began.
func (e *encoder) encodeTarget(line Line) (err error) {
	last := len(e.fields) - 1
	if e.mirrored != absent {
		copy(e.rows[last], e.rows[e.mirrored])
	}
	if e.sequences.tagsWords() && len(e.targets) > 0 {
		return e.encodeTags(line)
	}
	for i, column := range e.targets {
		if e.lastTarget, err = e.putTarget(e.fields[last], e.rows[last], i, line.Cells[column], e.parser(column)); err != nil {
			return e.rowFault(line, column, err)
		}
	}
	return nil
}

// store adds the line that was just encoded to the fields.
func (e *encoder) store(line Line) error {
	for i, field := range e.fields {
		if field.Lengths != nil {
			length := len(e.slots[i])
			for length > 0 && e.slots[i][length-1].text(line) == "" {
				length--
			}
			field.Lengths = append(field.Lengths, int32(length))
		}
		if err := field.Add(e.rows[i]); err != nil {
			return err
		}
	}
	return nil
}

// newBatch returns zeros for a number of rows.
func newBatch(fields []*store.Field, rows int) (batch Batch, err error) {
	const maxBytes = 4 << 30
	size := 0.0
	for _, field := range fields {
		size += float64(rows) * float64(tensor.Elements(field.Shape)) * float64(field.DType.Size())
	}
	if size > maxBytes {
		return nil, fault.File("", "a batch of %d rows would take %.3g GiB, and the limit is %d; choose a smaller batch size", rows, size/(1<<30), maxBytes>>30)
	}
	batch = make(Batch, len(fields))
	for _, field := range fields {
		if batch[field.Name], err = field.Zeros(rows); err != nil {
			return nil, err
		}
	}
	return batch, nil
}

// gather writes the line that was just encoded into a row of a batch. The target goes there only if labelled.
func (e *encoder) gather(batch Batch, row int, labelled bool) {
	for i, field := range e.fields {
		if i < len(e.slots) || labelled || field.Name == RowWeights {
			field.Gather(batch[field.Name], row, e.rows[i], 0)
			field.Forget()
		}
	}
}

// row encodes a line into a batch of one. The target comes last, so that a bad row admits no label.
func (e *encoder) row(line Line, batch Batch) (row Row, err error) {
	if e.isLabelOnly(line) {
		return e.labelRow(line, batch)
	}
	row = Row{Line: line.Number, Batch: batch, Labelled: e.hasTarget(line)}
	if e.id != absent {
		row.ID = strings.Clone(line.Cells[e.id])
	}
	if e.clock != absent {
		if row.Time, err = parseTime(line.Cells[e.clock], e.parser(e.clock)); err != nil {
			return Row{}, e.rowFault(line, e.clock, err)
		}
	}
	if err := e.placeInSeries(&row, line); err != nil {
		return Row{}, err
	}
	if err = e.encodeInputs(line); err == nil && row.Labelled {
		err = e.encodeTarget(line)
	}
	if e.gather(batch, 0, row.Labelled); err != nil {
		return Row{}, err
	}
	row.Batch, err = e.sequences.finish(batch, purposeOf(row.Labelled))
	return row, err
}

func (e *encoder) parser(column int) func(string) (float64, error) {
	return func(text string) (float64, error) { return e.table.Numbers.Parse(column, text) }
}

func parseTime(text string, parseNumber func(string) (float64, error)) (float64, error) {
	if cell.IsNumber(text) {
		return parseNumber(text)
	}
	return cell.ParseTime(text)
}
