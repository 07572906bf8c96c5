package data

import (
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// layOut deals the feature columns out to the model's inputs, and encodes their categories to fit.
func (f *fitter) layOut() error {
	columns := make([]Column, len(f.table.Columns))
	chosen := setOf(f.categorical)
	for _, column := range f.features {
		var err error
		if columns[column], err = f.describe(column, chosen[column]); err != nil {
			return err
		}
	}
	groups, err := f.deal(columns)
	if err != nil {
		return err
	}
	for _, spec := range f.task.Inputs {
		group := gather(columns, groups[spec.Name])
		encoded, how, ok := encodeToFit(group, spec)
		if !ok {
			return f.misfit(group, spec)
		}
		f.noteEncoding(group, spec, how)
		if len(f.task.Inputs) > 1 {
			f.notef("%v takes the columns %s", spec, fault.List(f.names.of(groups[spec.Name])))
		}
		f.schema.Inputs = append(f.schema.Inputs, Input{Name: spec.Name, Columns: encoded})
	}
	return nil
}

// noteEncoding doubts any encoding but the usual one, since a column too many can make it fit by chance.
func (f *fitter) noteEncoding(group []Column, spec tensor.Spec, how string) {
	names := categoricalNames(group)
	if len(names) == 0 {
		return
	}
	note := fmt.Sprintf("to fit %v, the categories of %s are %s", spec, fault.List(names), how)
	if !spec.DType.IsFloat() || how == encodings[0].name {
		f.notef("%s", note)
		return
	}
	oneHot := encodings[0].apply(group)
	excess := widthOf(oneHot) - Width(spec)
	spare := slices.DeleteFunc(oneHot, func(c Column) bool { return !c.categorical() || c.width() != excess })
	if len(spare) > 0 {
		f.doubtf("%s; plain one-hot would fit if data.drop left out one of %s", note, fault.List(categoricalNames(spare)))
	} else {
		f.doubtf("%s; if the model was built for plain one-hot, choose its columns with data.drop", note)
	}
}

func gather(columns []Column, indices []int) []Column {
	group := make([]Column, len(indices))
	for i, index := range indices {
		group[i] = columns[index]
	}
	return group
}

func (f *fitter) describe(column int, chosen bool) (Column, error) {
	c, described := &f.profile.columns[column], Column{Name: f.table.Columns[column]}
	switch {
	case chosen && f.scan == nil:
		return Column{}, f.columnFault(column, "%s", liveCategories)
	case c.empty() && c.missing > 0 && f.options.Fill == nil:
		return Column{}, fault.Row(f.table.File, c.firstGap, f.table.Describe(column),
			"the value is missing, here and in every other row, which data.missing cannot mend; leave the column out with data.drop")
	case !chosen && !c.textual():
		if f.options.Missing == MissingFill && c.parsed > 0 {
			described.Mean = new(c.sum / float64(c.parsed))
		}
		return described, nil
	case !chosen && c.unfit() != "":
		return Column{}, f.columnFault(column, "it holds %s, such as %s; leave it out with data.drop, or list it in data.categorical",
			c.unfit(), fault.Quote(c.values.byCount()[0]))
	case c.overflowed:
		return Column{}, f.columnFault(column, "there are more categories than the limit of %d in a column and %d in a table", maxValuesPerColumn, maxValuesPerTable)
	}
	values := c.values
	if f.options.Missing == MissingFill || f.options.Missing == MissingSkip {
		values = c.present()
	} else if c.placeholders > 0 {
		f.notef("column %s: %s counts as a category; data.missing: skip would leave out those %d rows", f.table.Describe(column),
			fault.List(without(c.values.sorted(), c.present().sorted())), c.placeholders)
	}
	if f.options.Missing == MissingFill && c.firstGap > 0 {
		described.Categories = []string{""}
	}
	described.Categories = append(described.Categories, values.merged().sorted()...)
	return described, nil
}

const liveCategories = "a pipe's categories cannot be known ahead; give sample rows in stream.replay_data, or start from a model that trainer exported"

// deal assigns columns to inputs: as the config says, then by name, then by type, then in order.
func (f *fitter) deal(columns []Column) (map[string][]int, error) {
	groups, rest := map[string][]int{}, f.features
	for _, name := range slices.Sorted(maps.Keys(f.options.Inputs)) {
		picked, err := f.pick("data.inputs", f.options.Inputs[name])
		if err != nil {
			return nil, err
		}
		spec, _ := f.task.input(name)
		groups[spec.Name], rest = without(picked, without(picked, f.features)), without(rest, picked)
	}
	open := slices.DeleteFunc(slices.Clone(f.task.Inputs), func(s tensor.Spec) bool { _, ok := groups[s.Name]; return ok })
	if len(open) > 1 {
		open = slices.DeleteFunc(open, func(spec tensor.Spec) bool {
			named := f.namedFor(spec, rest)
			if len(named) > 0 {
				groups[spec.Name], rest = named, without(rest, named)
			}
			return len(named) > 0
		})
	}
	switch {
	case len(open) == 1:
		groups[open[0].Name] = rest
	case len(open) == 0 && len(rest) > 0:
		f.notef("no input takes the columns %s", fault.List(f.names.of(rest)))
	case len(open) == 0, dealByType(open, rest, columns, groups):
	case dealInOrder(open, rest, columns, groups):
		f.doubtf("no names say which columns belong to %s, so they fill those in the file's order; data.inputs can say otherwise", describeSpecs(open))
	default:
		return nil, f.faultf("the %d columns %s cannot be shared out among %s; say which belong to each input in data.inputs",
			len(rest), fault.List(f.names.of(rest)), describeSpecs(open))
	}
	return groups, nil
}

// namedFor returns the free columns that are named after an input.
func (f *fitter) namedFor(spec tensor.Spec, free []int) []int {
	among := func(columns []int) []int { return without(columns, without(columns, free)) }
	if run := among(f.names.numbered(spec.Name)); len(run) > 0 {
		return run
	}
	if akin := among(f.names.akin(spec.Name)); len(akin) == 1 && Width(spec) == 1 {
		return akin
	}
	return nil
}

// dealByType gives the categories to an input of integers, and the numbers to one of floats.
func dealByType(inputs []tensor.Spec, rest []int, columns []Column, groups map[string][]int) bool {
	if len(inputs) != 2 || inputs[0].DType.IsFloat() == inputs[1].DType.IsFloat() {
		return false
	}
	for _, spec := range inputs {
		group := slices.DeleteFunc(slices.Clone(rest), func(i int) bool { return columns[i].categorical() == spec.DType.IsFloat() })
		if _, ok := fitShape(spec, len(group)); !ok {
			return false
		}
		groups[spec.Name] = group
	}
	return true
}

// dealInOrder fills each input in turn. One input may have an open width, and takes what is over.
func dealInOrder(inputs []tensor.Spec, rest []int, columns []Column, groups map[string][]int) bool {
	for _, e := range encodings {
		spare, open := widthOf(e.apply(gather(columns, rest))), 0
		for _, spec := range inputs {
			if spare -= Width(spec); Width(spec) == 0 {
				open++
			}
		}
		left, fits := rest, open == 0 && spare == 0 || open == 1 && spare > 0
		for _, spec := range inputs {
			need, n := Width(spec), 0
			if need == 0 {
				need = spare
			}
			for ; need > 0 && n < len(left); n++ {
				need -= e.encode(columns[left[n]]).width()
			}
			groups[spec.Name], left, fits = left[:n], left[n:], fits && need == 0
		}
		if fits {
			return true
		}
	}
	return false
}

func (f *fitter) misfit(group []Column, spec tensor.Spec) error {
	names := make([]string, len(group))
	for i, c := range group {
		names[i] = c.Name
	}
	takes := fmt.Sprintf("do not fit the model's input %v", spec)
	if Width(spec) > 0 {
		takes = fmt.Sprintf("do not fit the model's input %v, which takes %d values a row", spec, Width(spec))
	}
	advice := "choose them with data.columns or data.drop"
	switch {
	case len(f.table.Columns) == 1:
		advice = "if the file has more columns, set data.separator"
	case len(categoricalNames(group)) > 0:
		takes += fmt.Sprintf(" (with one-hot categories they give %d)", widthOf(encodings[0].apply(group)))
	case f.scan == nil && len(group) < Width(spec):
		advice = "if some hold categories: " + liveCategories
	case len(group) < Width(spec):
		advice = "check data.target, or list columns of codes in data.categorical"
	}
	return f.faultf("the %d input columns (%s) %s; %s", len(group), fault.List(names), takes, advice)
}
