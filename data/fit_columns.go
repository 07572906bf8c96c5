package data

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const liveCategories = "the categories of rows that are still to come cannot be known; fit the schema on sample rows, or start from an export"

// describe says whether a column holds numbers, or which categories.
func (f *fitter) describe(column int) (Column, error) {
	c, described := &f.profile.Columns[column], Column{Name: f.table.Columns[column]}
	rule, chosen := f.schema.Missing, slices.Contains(f.categorical, column)
	if known, ok := f.earlierColumn(described.Name); ok {
		return known, nil
	}
	switch {
	case f.isHashed(column):
		return Column{Name: described.Name, Buckets: 1}, nil // sizeBuckets knows the input
	case chosen && f.table.Live:
		return described, f.columnFault(column, "%s", liveCategories)
	case c.Empty() && c.Missing > 0 && f.schema.Fill == nil:
		return described, fault.Row(f.name, c.FirstGap, f.table.Describe(column),
			"the value is missing, here and in every other row, which data.Options.Missing cannot mend; leave the column out with data.Options.Drop")
	case !chosen && !c.Textual():
		return described, nil
	}
	placeholders := rule != MissingFill && rule != MissingSkip
	values := c.Present(placeholders)
	if placeholders && c.Placeholders > 0 {
		f.notef("column %s: %s counts as a category; with data.Options.Missing set to skip, those %d rows would be left out",
			f.table.Describe(column), fault.List(values.Where(cell.IsPlaceholder).Sorted()), c.Placeholders)
	}
	if c.CodeNA {
		f.notef("column %s: NA counts as a category, since it looks like the other codes", f.table.Describe(column))
	}
	if merged := values.Merged(); !chosen && len(merged) < len(values) {
		f.notef("column %s: %s are taken for other spellings of its categories; list the column in data.Options.Categorical to keep them apart",
			f.table.Describe(column), fault.List(pick.Without(values.Sorted(), merged.Sorted())))
		values = merged
	}
	if described.Categories = values.Sorted(); rule == MissingFill && c.Missing+c.Placeholders > 0 {
		described.Categories = append(described.Categories, "") // last, as in scikit-learn
	}
	switch {
	case !chosen && c.Unfit() != "":
		return described, f.columnFault(column, "it holds %s, such as %s; leave it out with data.Options.Drop, or list it in data.Options.Categorical",
			c.Unfit(), fault.Quote(values.ByCount()[0]))
	case c.Overflowed:
		return described, f.columnFault(column, "there are more categories than the limit of %d in a column and %d in a table", profile.MaxPerColumn, profile.MaxPerTable)
	}
	return described, nil
}

// earlierColumn returns the categories that the model has learned for a column.
func (f *fitter) earlierColumn(name string) (Column, bool) {
	if f.task.Schema == nil || f.task.Schema.Unnamed {
		return Column{}, false
	}
	for _, input := range f.task.Schema.Inputs {
		for _, c := range input.Columns {
			if c.categorical() && c.Name == name {
				return c, true
			}
		}
	}
	return Column{}, false
}

// mean returns what fills a column's gaps, unless the rule or the model has another way.
func (f *fitter) mean(column int, model graph.Preprocessing) *float64 {
	if c := &f.profile.Columns[column]; f.schema.Missing == MissingFill && c.Count > 0 && !model.FillsGaps && !model.Index {
		return new(c.Sum / float64(c.Count))
	}
	return nil
}

// coding is one of the usual ways to turn categories into numbers. A model does not say which it
// was built for, but the width of its input does.
type coding struct {
	name string
	// zeros picks the categories that get no value of their own. It is nil for indices.
	zeros func(categories []string) []string
}

var codings = []coding{
	{"one-hot", func([]string) []string { return nil }},
	{"numbered in sorted order", nil},
	{"one-hot, with no value for a missing one", func(categories []string) []string {
		return slices.DeleteFunc(slices.Clone(categories), func(c string) bool { return !profile.IsGap(c) })
	}},
	{"one-hot, with one value for a pair", func(categories []string) []string {
		if len(categories) == 2 {
			return categories[:1]
		}
		return nil
	}},
	{"one-hot without the first", func(categories []string) []string { return categories[:1] }},
}

func (e coding) encode(c Column) Column {
	if !c.categorical() || c.OneHot || e.zeros == nil {
		return c
	}
	if zeros := e.zeros(c.Categories); len(zeros) < len(c.Categories) {
		c.Zeros, c.Categories = zeros, pick.Without(c.Categories, zeros)
	}
	c.OneHot = true
	return c
}

func (e coding) apply(columns []Column) []Column {
	encoded := make([]Column, len(columns))
	for i, c := range columns {
		encoded[i] = e.encode(c)
	}
	return encoded
}

// encodeToFit picks the first encoding that fits. An input of integers, or one that is looked up, takes indices.
func (f *fitter) encodeToFit(group []Column, spec tensor.Spec) ([]Column, error) {
	if key, isList := wholeList(group, f.table.Columns); isList && f.table.Nested[key] > 1 && Width(spec) == 0 {
		return group, nil // the lists' own shape must fit
	}
	indices, oneHot := !spec.DType.IsFloat() || f.task.preprocessing[spec.Name].Lookup > 0, codings[0].apply(group)
	for i, e := range codings {
		encoded := e.apply(group)
		if _, ok := fitShape(spec, widthOf(encoded)); !ok || indices && e.zeros != nil {
			continue
		}
		note := fmt.Sprintf("to fit %v, the categories of %s are %s", spec, namesOf(group, Column.categorical), e.name)
		isSpare := func(c Column) bool { return c.categorical() && c.width() == widthOf(oneHot)-Width(spec) }
		switch { // a column too many can make any encoding but the usual one fit by chance
		case !slices.ContainsFunc(group, Column.categorical):
		case indices || i == 0:
			f.notef("%s", note)
		case slices.ContainsFunc(oneHot, isSpare):
			f.guessf("%s; plain one-hot would fit if data.Options.Drop left out one of %s", note, namesOf(oneHot, isSpare))
		default:
			f.guessf("%s; if the model was built for plain one-hot, choose its columns with data.Options.Drop", note)
		}
		return encoded, nil
	}
	takes, advice := "", "choose them with data.Options.Columns or data.Options.Drop"
	if Width(spec) > 0 {
		takes = fmt.Sprintf(", which takes %d values a row", Width(spec))
	}
	if s := f.schema.Series; s != nil && s.Layouts[spec.Name] != "" {
		takes += fmt.Sprintf(" for each of the %d rows of data.Options.Window, the target's own past included", s.Window)
	}
	switch {
	case len(f.table.Columns) == 1 && !f.table.keyed:
		advice = "if the file has more columns, set table.Options.Separator"
	case slices.ContainsFunc(group, Column.categorical):
		takes += fmt.Sprintf(" (with one-hot categories they give %d)", widthOf(oneHot))
	case f.table.Live && len(group) < Width(spec):
		advice = "if some hold categories: " + liveCategories
	case len(group) < Width(spec):
		advice = "check data.Options.Target, or list columns of codes in data.Options.Categorical"
	}
	all := func(Column) bool { return true }
	return nil, f.faultf("the %d input columns (%s) do not fit the model's input %v%s; %s", len(group), namesOf(group, all), spec, takes, advice)
}

func namesOf(columns []Column, chosen func(Column) bool) string {
	var names []string
	for _, c := range columns {
		if chosen(c) {
			names = append(names, c.Name)
		}
	}
	return fault.List(names)
}

// checkPrecision refuses a column that would be standardised only after its type had blurred it.
func (f *fitter) checkPrecision() error {
	types := map[int]tensor.DType{}
	for _, input := range f.schema.Inputs {
		spec, _ := f.task.input(input.Name)
		for _, c := range input.Columns {
			if !c.categorical() && !c.hashed() && !f.task.preprocessing[spec.Name].Raw {
				types[f.names.Exact(c.Name)] = spec.DType
			}
		}
	}
	for _, column := range f.targets {
		if f.task.Kind == graph.TargetValues {
			types[column] = f.task.Output.DType
		}
	}
	for column := range f.table.Columns {
		if err := f.blurred(&f.profile.Columns[column].Range, types[column]); err != nil {
			return f.columnFault(column, "%w", err)
		}
	}
	return nil
}

func (c *contract) blurred(values *profile.Range, dtype tensor.DType) error {
	bits := map[tensor.DType]int{tensor.Float32: 24, tensor.Float16: 11, tensor.BFloat16: 8}[dtype]
	fewSteps := 8.0 // a model of 16 bits is coarse by design
	if dtype == tensor.Float32 {
		fewSteps = 128
	}
	if !c.options.Standardize || bits == 0 || !values.Blurred(bits, fewSteps) {
		return nil
	}
	return fmt.Errorf("the values run from %.15g to %.15g, and the model's %v lacks the precision to tell them apart, even if they are standardised; "+
		"subtract a constant such as the first from all of them", values.Low, values.High, dtype)
}
