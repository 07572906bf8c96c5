package data

import (
	"cmp"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// layOut deals the feature columns out to the model's inputs, and encodes their categories to fit.
func (f *fitter) layOut() error {
	columns, faults := make([]Column, len(f.table.Columns)), make([]error, len(f.table.Columns))
	for _, column := range f.features {
		columns[column], faults[column] = f.describe(column)
	}
	takesText := slices.ContainsFunc(f.task.Inputs, func(spec tensor.Spec) bool { return spec.DType == tensor.String })
	if err := cmp.Or(faults...); err != nil && !takesText {
		return err
	}
	groups, err := f.deal(columns)
	if err != nil {
		return err
	}
	for _, spec := range f.task.Inputs {
		indices := groups[spec.Name]
		if spec.DType == tensor.String {
			for _, column := range indices {
				columns[column], faults[column] = Column{Name: columns[column].Name}, nil
			}
		}
		if err := cmp.Or(gather(faults, indices)...); err != nil {
			return err
		}
		group := gather(columns, indices)
		if err := f.sizeBuckets(group, spec); err != nil {
			return err
		}
		encoded, err := f.encodeToFit(group, spec)
		if err != nil {
			return err
		}
		for i, offset := 0, 0; i < len(encoded); i, offset = i+1, offset+encoded[i].width() {
			if !encoded[i].categorical() && spec.DType != tensor.String {
				encoded[i].Mean = f.mean(indices[i], f.task.preprocessing[spec.Name].Column(offset))
			}
		}
		if len(f.task.Inputs) > 1 {
			f.notef("%v takes the columns %s", spec, fault.List(f.names.Of(indices)))
		}
		f.schema.Inputs = append(f.schema.Inputs, Input{Name: spec.Name, Columns: encoded})
	}
	return nil
}

func gather[T any](items []T, indices []int) []T {
	chosen := make([]T, len(indices))
	for i, index := range indices {
		chosen[i] = items[index]
	}
	return chosen
}

// deal assigns columns to inputs: as the options say, then by name, then by type, then in order.
func (f *fitter) deal(columns []Column) (map[string][]int, error) {
	groups, rest := map[string][]int{}, f.features
	for _, name := range slices.Sorted(maps.Keys(f.inputs)) {
		picked, err := f.pick("Inputs", f.inputs[name])
		if err != nil {
			return nil, err
		}
		spec, _ := f.task.input(name)
		groups[spec.Name], rest = pick.Among(picked, f.features), pick.Without(rest, picked)
	}
	open := slices.DeleteFunc(slices.Clone(f.task.Inputs), func(s tensor.Spec) bool { _, ok := groups[s.Name]; return ok })
	if len(open) > 1 {
		open = slices.DeleteFunc(open, func(spec tensor.Spec) bool {
			named := f.namedFor(spec, rest)
			groups[spec.Name], rest = named, pick.Without(rest, named)
			return len(named) > 0
		})
	}
	switch {
	case len(open) == 1:
		groups[open[0].Name] = rest
	case len(open) == 0 && len(rest) > 0:
		f.notef("no input takes the columns %s", fault.List(f.names.Of(rest)))
	case len(open) == 0, dealByType(open, rest, columns, groups):
	case dealInOrder(open, rest, columns, groups):
		f.guessf("no names say which columns belong to %s, so they fill those in the table's order; data.Options.Inputs can say otherwise", join(open, " and "))
	default:
		return nil, f.faultf("the %d columns %s cannot be shared out among %s; say which belong to each input in data.Options.Inputs",
			len(rest), fault.List(f.names.Of(rest)), join(open, " and "))
	}
	return groups, nil
}

// namedFor returns the free columns that are named after an input.
func (f *fitter) namedFor(spec tensor.Spec, free []int) []int {
	if own := pick.Among([]int{f.names.Find(spec.Name)}, free); len(own) == 1 && Width(spec) == 1 {
		return own
	}
	if run := pick.Among(f.names.Numbered(spec.Name), free); len(run) > 0 {
		return run
	}
	if akin := pick.Among(f.names.Akin(spec.Name), free); len(akin) == 1 && Width(spec) == 1 {
		return akin
	}
	return nil
}

// dealByType gives the categories to an input of integers or text, and the numbers to one of floats.
func dealByType(inputs []tensor.Spec, rest []int, columns []Column, groups map[string][]int) bool {
	if len(inputs) != 2 || inputs[0].DType.IsFloat() == inputs[1].DType.IsFloat() {
		return false
	}
	for _, spec := range inputs {
		group := slices.DeleteFunc(slices.Clone(rest), func(i int) bool { return (columns[i].categorical() || columns[i].hashed()) == spec.DType.IsFloat() })
		if _, ok := fitShape(spec, len(group)); !ok {
			return false
		}
		groups[spec.Name] = group
	}
	return true
}

// dealInOrder fills each input in turn. One input may have an open width, and takes what is over.
func dealInOrder(inputs []tensor.Spec, rest []int, columns []Column, groups map[string][]int) bool {
	for _, e := range codings {
		spare, open := widthOf(e.apply(gather(columns, rest))), 0
		for _, spec := range inputs {
			if spare -= Width(spec); Width(spec) == 0 {
				open++
			}
		}
		left, fits := rest, open == 0 && spare == 0 || open == 1 && spare > 0
		for _, spec := range inputs {
			need, n := cmp.Or(Width(spec), spare), 0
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
