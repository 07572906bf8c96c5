package data

import (
	"errors"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
)

var errLabelOnly = errors.New("this row has only an id and a label; such rows label an earlier row in a stream, and not by epochs")

// bindID finds the column of ids. A table that has it and none of the inputs holds only labels.
func (l *loader) bindID(b binding, inputs []string) (column int, err error) {
	if l.options.ID == "" {
		return absent, nil
	}
	columns, err := l.pick("ID", []string{l.options.ID})
	if err != nil && l.streamed && l.fitting {
		return absent, err
	} else if err != nil {
		return absent, nil // Later rows need no id.
	}
	if l.streamed && len(b.lacks(inputs)) == len(inputs) {
		for _, name := range inputs {
			b[name] = absent
		}
	}
	return columns[0], nil
}

// hasInputs reports whether any of the table's first so many columns is an input.
func (e *encoder) hasInputs(columns int) bool {
	isGiven := func(s slot) bool { return s.column != absent && s.column < columns }
	return slices.ContainsFunc(e.slots, func(slots []slot) bool { return slices.ContainsFunc(slots, isGiven) })
}

// isLabelOnly reports whether a line has an id and a label, and no inputs.
func (e *encoder) isLabelOnly(line Line) bool {
	if e.id == absent || line.Cells[e.id] == "" || len(e.targets) == 0 || !e.hasTarget(line) || e.sequences.tagsWords() {
		return false
	}
	for _, slots := range e.slots {
		for i := range slots {
			if slots[i].text(line) != "" {
				return false
			}
		}
	}
	return true
}

func (e *encoder) labelRow(line Line, batch Batch) (Row, error) {
	if err := e.encodeTarget(line); err != nil {
		return Row{}, err
	}
	last := len(e.fields) - 1
	e.fields[last].Gather(batch[Target], 0, e.rows[last], 0)
	return Row{Line: line.Number, ID: strings.Clone(line.Cells[e.id]), Batch: Batch{Target: batch[Target]}, Labelled: true, LabelOnly: true}, nil
}

// labelOnlyTest returns what tells a row that only labels an earlier one, before the inputs are chosen.
func (f *fitter) labelOnlyTest() func(cells []string) bool {
	o, names := f.options, pick.New(f.table.Columns)
	id, err := names.Pick([]string{o.ID})
	if o.ID == "" || err != nil {
		return func([]string) bool { return false }
	}
	inputs := pick.Without(pick.Range(0, len(f.table.Columns)), id)
	for _, pattern := range slices.Concat(f.expectedTargets(), o.Drop, []string{o.Time, f.schema.Weight}) {
		columns, _ := names.Pick([]string{pattern}) // Choosing the columns reports a wrong name.
		inputs = pick.Without(inputs, columns)
	}
	return func(cells []string) bool {
		return cells[id[0]] != "" && !slices.ContainsFunc(inputs, func(column int) bool { return cells[column] != "" })
	}
}
