package data

import (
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
	names, chosen := earlier.columnNames(), f.names.Of(f.features)
	if byPosition := earlier.Unnamed || !f.table.Named; byPosition && len(names) == len(chosen) {
		order := pick.New(pick.Among(earlier.Header, names))
		for _, input := range earlier.Inputs { // the columns get this table's names, in the earlier table's order
			input.Columns = slices.Clone(input.Columns)
			for i, c := range input.Columns {
				input.Columns[i].Name = chosen[max(order.Exact(c.Name), 0)]
			}
			f.schema.Inputs = append(f.schema.Inputs, input)
		}
	} else if here := pick.New(chosen); !byPosition && !slices.ContainsFunc(names, func(name string) bool {
		key, _, _ := splitElement(name)
		return here.Find(name) == absent && !hasElement(here, key, 0)
	}) {
		f.schema.Inputs = slices.Clone(earlier.Inputs)
	}
	notes := len(f.notes)
	e, err := f.newEncoder(false)
	if f.notes = f.notes[:notes]; err == nil {
		f.keepInputs(e)
		err = f.agreeOnColumns(f.schema)
	}
	if err != nil {
		f.schema.Inputs, f.notes = nil, f.notes[:notes]
		f.guessf("the model was last trained on other columns (%s), so they are laid out anew", fault.List(names))
	}
	return err == nil
}

// keepInputs takes an earlier schema's inputs as they are bound to this table, and adds the means they lack.
func (f *fitter) keepInputs(e *encoder) {
	unused := f.features
	f.schema.Inputs = nil
	for i, slots := range e.slots {
		input, used := Input{Name: e.fields[i].Name}, []int{}
		for _, s := range slots {
			if s.column != absent {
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
}
