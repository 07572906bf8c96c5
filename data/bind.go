package data

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/tabular"
)

// binding says where a table keeps the columns that a schema names.
type binding map[string]int

// bind matches columns by name where both sides have a header, and otherwise by position.
func bind(r *tabular.Reader, schema *Schema) (binding, error) {
	if r.Named && !schema.Unnamed {
		return bindByName(r, schema), nil
	}
	columns := sequence(0, len(r.Columns))
	if r.Named && r.Nameless[0] && len(columns) != len(schema.Header) {
		columns = columns[1:]
	}
	inputs := schema.columnNames()
	unused := without(schema.Header, slices.Concat(inputs, schema.Targets))
	for _, absent := range [][]string{nil, schema.Targets, unused, slices.Concat(unused, schema.Targets)} {
		if names := without(schema.Header, absent); len(names) == len(columns) {
			b := binding{}
			for i, name := range names {
				b[name] = columns[i]
			}
			return b, nil
		}
	}
	return nil, fault.File(r.File, "there are %d columns, and the training data had %d, of which %d were inputs; without a header in both files they are matched by position",
		len(columns), len(schema.Header), len(inputs))
}

func bindByName(r *tabular.Reader, schema *Schema) binding {
	b, here, taken := binding{}, newNames(r.Columns), map[int]bool{}
	wanted := slices.Concat(schema.columnNames(), schema.Targets, schema.Header)
	for _, name := range wanted {
		if column, ok := here.exact[name]; ok {
			b[name], taken[column] = column, true
		}
	}
	for _, name := range wanted {
		if _, ok := b[name]; ok {
			continue
		}
		if column := here.find(name); column >= 0 && !taken[column] {
			b[name], taken[column] = column, true
		}
	}
	return b
}

func (b binding) absent(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, ok := b[name]; return ok })
}
