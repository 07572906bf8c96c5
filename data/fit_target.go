package data

import (
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

func (f *fitter) targetPatterns() []string {
	if len(f.options.Target) == 0 {
		return []string{Target}
	}
	return f.options.Target
}

// likelyTargets returns the columns that may turn out to hold the labels.
func (f *fitter) likelyTargets() []int {
	columns, err := f.names.pick("", f.targetPatterns())
	if err != nil {
		return []int{0, len(f.table.Columns) - 1}
	}
	if len(columns) > 1 {
		return nil
	}
	return columns
}

func (f *fitter) chooseTargets() error {
	if f.task.Kind == None {
		return f.feedLabelInput()
	}
	patterns := f.targetPatterns()
	targets, err := f.names.pick("data.target", patterns)
	input, isInput := f.task.input(patterns[0])
	switch {
	case len(patterns) == 1 && isInput && f.task.Kind != Classes && (err != nil || len(targets) == Width(input) && len(targets) > 1):
		f.schema.TargetInput = input.Name
		return nil
	case err != nil && f.options.Unlabelled && (f.table.Named || len(f.table.Columns) == f.inputWidth()):
		f.schema.Targets = patterns
		return nil
	case err != nil && f.table.Named && len(f.options.Target) == 0:
		return f.faultf("no column is called %q; set data.target to the one to predict, out of %s", Target, fault.List(f.table.Columns))
	case err != nil && f.table.Named:
		return f.faultf("%w", err)
	case err != nil:
		if targets, err = f.guessTargets(); err != nil {
			return err
		}
	}
	f.targets, f.schema.Targets = targets, f.names.of(targets)
	return nil
}

func (f *fitter) inputWidth() int {
	width := 0
	for _, spec := range f.task.Inputs {
		width += Width(spec)
	}
	return width
}

// guessTargets finds the target of a table without a header. That is the last column by custom. A
// name in the config says nothing of its place, so then the values must rule out the first column.
func (f *fitter) guessTargets() ([]int, error) {
	count, last := len(f.table.Columns), len(f.table.Columns)-1
	width := 1
	if f.task.Kind != Classes {
		width = min(max(Width(f.task.Output), 1), count)
	}
	unnamed := len(f.options.Target) == 0 || slices.Equal(f.options.Target, []string{Target})
	switch inFirst, inLast := f.holdsLabels(0), f.holdsLabels(last); {
	case inFirst && !inLast && width == 1:
		f.notef("there is no header; the first column is taken for the target, because the last cannot hold the labels")
		return []int{0}, nil
	case unnamed || inLast && !inFirst && width == 1 && len(f.options.Target) == 1:
		f.notef("there is no header, so the target is taken from the end of each row; set data.target to a position from 1 for another")
		return sequence(count-width, count), nil
	}
	return nil, f.faultf("data.target names %s, but the file has no header; set data.target to first, last or a position from 1 to %d, "+
		"or set data.header if the first row holds names", fault.List(f.options.Target), count)
}

func (f *fitter) holdsLabels(column int) bool {
	c, classes := &f.profile.columns[column], f.task.Classes()
	seen := c.present().merged()
	if len(seen) < 2 || len(seen) > classes || c.fractions {
		return false
	}
	numbers, numeric := numericLabels(seen, f.task)
	return !numeric || c.low >= 0 && c.high < float64(classes) || renumber(numbers, classes) != nil
}

// feedLabelInput gives the target's columns to the input of a model that computes its own loss.
func (f *fitter) feedLabelInput() error {
	input, ok := f.task.labelInput()
	if _, mapped := f.options.Inputs[input.Name]; !ok || mapped || len(f.options.Target) == 0 {
		return nil
	}
	if _, err := f.pick("data.target", f.options.Target); err != nil {
		return err
	}
	inputs := map[string][]string{input.Name: f.options.Target}
	maps.Copy(inputs, f.options.Inputs)
	f.options.Inputs = inputs
	return nil
}
