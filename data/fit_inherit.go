package data

import (
	"cmp"
	"errors"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// inherit keeps the inputs as the model last saw them, if the table has their columns.
func (f *fitter) inherit() bool {
	earlier := f.task.Schema
	if earlier == nil || len(earlier.Inputs) == 0 {
		return false
	}
	names, chosen, notes := earlier.columnNames(), f.names.Of(f.features), len(f.notes)
	f.schema.Inputs = slices.Clone(earlier.Inputs)
	if !earlier.Unnamed && f.table.Named {
		f.schema.Header = earlier.Header
	} else if order := pick.New(pick.Among(earlier.Header, names)); len(names) == len(chosen) {
		for i, input := range f.schema.Inputs { // the columns get this table's names, in the earlier table's order
			f.schema.Inputs[i].Columns = slices.Clone(input.Columns)
			for j, c := range input.Columns {
				f.schema.Inputs[i].Columns[j].Name = chosen[max(order.Exact(c.Name), 0)]
			}
		}
	} else {
		f.schema.Inputs = nil
	}
	e, err := f.newEncoder(false)
	if f.schema.Header, f.notes = f.table.Columns, f.notes[:notes]; err == nil {
		err = cmp.Or(f.keepInputs(e), f.agreeOnColumns(f.schema))
	}
	if err != nil {
		f.schema.Inputs, f.notes = nil, f.notes[:notes]
		f.guessf("the model was last trained on other columns (%s), so they are laid out anew", fault.List(names))
	}
	return err == nil
}

// keepInputs respells an earlier schema's columns as this table has them, and adds any means that they lack.
func (f *fitter) keepInputs(e *encoder) error {
	unused := f.features
	f.schema.Inputs = nil
	for i, slots := range e.slots {
		input, used := Input{Name: e.fields[i].Name}, []int{}
		for _, s := range slots {
			if slices.Contains(f.targets, s.column) && f.schema.Series == nil {
				return errors.New("an input has become the target")
			} else if s.column != absent {
				if s.Name = f.table.Columns[s.column]; s.Mean == nil && !s.categorical() {
					s.Mean = f.mean(s.column, s.model)
				}
			}
			input.Columns, used = append(input.Columns, s.Column), append(used, s.column)
		}
		f.schema.Inputs, unused = append(f.schema.Inputs, input), pick.Without(unused, used)
	}
	if len(unused) > 0 {
		f.guessf("the model was trained without the columns %s, so they are left out", fault.List(f.names.Of(unused)))
	}
	return nil
}
