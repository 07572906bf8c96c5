package data

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// expectedTargets names the target before the data is seen: that of the options, or the one that the model was trained for.
func (c *contract) expectedTargets() []string {
	if earlier := c.task.Schema; len(c.options.Target) == 0 && earlier != nil && !earlier.Unnamed && len(earlier.Targets) > 0 {
		return earlier.Targets
	}
	return c.options.targets()
}

// targetPatterns returns the expected target, unless the table shows another.
func (f *fitter) targetPatterns() []string {
	if earlier := f.task.Schema; len(f.options.Target) == 0 && earlier != nil && f.table.Named && !earlier.Unnamed {
		_, lacking := f.names.Pick(earlier.Targets)
		// A stream's table lists the expected target even if no row has it.
		renamed := (lacking != nil || f.streamed) && f.names.Find(Target) != absent && pick.New(earlier.Header).Find(Target) == absent
		switch {
		case earlier.TargetInput != "":
			return []string{earlier.TargetInput}
		case renamed:
			return []string{Target}
		case lacking == nil && len(earlier.Targets) > 0:
			return earlier.Targets
		}
	}
	if len(f.options.Target) == 0 && f.options.Unlabelled && len(f.table.Columns) > f.task.inputWidth() {
		// A file to predict may still have its labels, under a name that no option gives.
		named := slices.DeleteFunc(slices.Clone(f.table.Columns), func(name string) bool {
			_, isInput := f.task.input(name)
			return isInput || !IsTargetName(name)
		})
		if len(named) == 1 {
			return named
		}
	}
	if lone := f.loneReading(); lone != nil {
		return lone
	} else if !f.table.Named {
		return f.options.targets()
	}
	return f.expectedTargets()
}

// likelyLabels returns the columns that may turn out to hold the labels.
func (f *fitter) likelyLabels() []int {
	switch columns, err := f.names.Pick(f.targetPatterns()); {
	case !f.task.classifies() || len(columns) > 1:
		return nil
	case err == nil:
		return columns
	}
	return []int{0, len(f.table.Columns) - 1}
}

func (f *fitter) chooseTargets() error {
	if f.task.Kind == graph.TargetNone {
		return f.feedLabelInput()
	}
	patterns := f.targetPatterns()
	targets, err := f.names.Pick(patterns)
	input, isInput := f.task.input(patterns[0])
	switch {
	case len(patterns) == 1 && isInput && f.task.Kind != graph.TargetClasses && (err != nil || len(targets) == Width(input) && len(targets) > 1):
		f.schema.TargetInput = input.Name
		return nil
	case err != nil && f.options.Unlabelled && (f.table.Named || len(f.table.Columns) == f.task.inputWidth()):
		f.schema.Targets = patterns
		return nil
	case err != nil && f.table.Named && len(f.options.Target) == 0:
		return f.faultf("no column is called %q; set data.Options.Target to the one to predict, out of %s", patterns[0], fault.List(f.table.Columns))
	case err != nil && f.table.Named:
		return f.faultf("data.Options.Target %w", err)
	case err != nil:
		if targets, err = f.guessTargets(); err != nil {
			return err
		}
	}
	f.targets, f.schema.Targets = targets, f.names.Of(targets)
	return nil
}

// guessTargets finds the target of a table without a header: by custom the last column. If the options
// name a target, it could be at either end, so only one end's values may look like labels.
func (f *fitter) guessTargets() ([]int, error) {
	count, width := len(f.table.Columns), 1
	if f.task.Kind != graph.TargetClasses {
		width = min(max(Width(f.task.Output), 1), count)
	}
	switch inFirst, inLast := f.holdsLabels(0), f.holdsLabels(count-1); {
	case inFirst && !inLast && width == 1:
		f.notef("there is no header; the first column is taken for the target, because the last cannot hold the labels")
		return []int{0}, nil
	case slices.Equal(f.options.targets(), []string{Target}) || inLast && !inFirst && width == 1 && len(f.options.Target) == 1:
		f.notef("there is no header, so the target is taken from the end of each row; set data.Options.Target to a position from 1 for another")
		return pick.Range(count-width, count), nil
	}
	return nil, f.faultf("data.Options.Target names %s, but there is no header; set it to first, last or a position from 1 to %d, "+
		"or set table.Options.Header if the first row holds names", fault.List(f.options.Target), count)
}

func (f *fitter) holdsLabels(column int) bool {
	c, classes := &f.profile.Columns[column], f.task.Classes()
	seen := c.Present(false).Merged()
	if len(seen) < 2 || len(seen) > classes || c.Fractions {
		return false
	}
	return !mostlyNumbers(seen) || c.Low >= 0 && c.High < float64(classes) || renumber(byNumber(seen), classes) != nil
}

// feedLabelInput gives the target's columns to the input of a model that computes its own loss.
func (f *fitter) feedLabelInput() error {
	input, ok := f.task.labelInput()
	if _, mapped := f.inputs[input.Name]; !ok || mapped || len(f.options.Target) == 0 {
		return nil
	}
	if f.inputs == nil {
		f.inputs = map[string][]string{}
	}
	f.inputs[input.Name] = f.options.Target
	_, err := f.pick("Target", f.options.Target)
	return err
}

func (f *fitter) chooseLabels() error {
	if len(f.schema.Targets) != 1 || !f.task.classifies() {
		return nil
	}
	if len(f.targets) == 0 {
		return fileFault(f.name, f.fitLabels(nil, nil))
	}
	c := &f.profile.Columns[f.targets[0]]
	all, present := c.Values, c.Present(false)
	if f.text.tags != nil {
		all, present = f.text.tags, f.text.tags
	}
	if err := f.fitLabels(all, present); err != nil {
		return f.columnFault(f.targets[0], "%w", err)
	}
	return nil
}

func fileFault(name string, err error) error {
	if err == nil {
		return nil
	}
	return fault.Path(name, err)
}
