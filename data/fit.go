package data

import (
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/tabular"
)

// fitter works out a table's schema.
type fitter struct {
	task    Task
	options Options
	table   *tabular.Reader
	names   names
	// scan passes over the rows. It is nil for a live stream, whose rows are still to come.
	scan     func(scan) (*profile, error)
	streamed bool

	profile                        *profile
	targets, features, categorical []int
	schema                         *Schema
	notes, doubts                  []string
}

func (f *fitter) notef(format string, args ...any) {
	f.notes = append(f.notes, fmt.Sprintf(format, args...))
}

// doubtf notes a guess that the user should check.
func (f *fitter) doubtf(format string, args ...any) {
	f.notef(format, args...)
	f.doubts = append(f.doubts, f.notes[len(f.notes)-1])
}

func (f *fitter) faultf(format string, args ...any) error {
	return fault.File(f.table.File, format, args...)
}

func (f *fitter) columnFault(column int, format string, args ...any) error {
	return &fault.Error{File: f.table.File, Column: f.table.Describe(column), Err: fmt.Errorf(format, args...)}
}

func (f *fitter) pick(key string, patterns []string) ([]int, error) {
	columns, err := f.names.pick(key, patterns)
	if err != nil && !f.table.Named {
		return nil, f.faultf("%s names %s, but the file has no header; give positions from 1 to %d, or set data.header if its first row holds names",
			key, fault.List(patterns), len(f.table.Columns))
	} else if err != nil {
		return nil, f.faultf("%w", err)
	}
	return columns, nil
}

// fit returns the schema that the model was trained with if the table suits it, or else a new one.
func (f *fitter) fit() (*Schema, error) {
	f.names = newNames(f.table.Columns)
	f.schema = &Schema{Version: schemaVersion, Header: f.table.Columns, Unnamed: !f.table.Named}
	for _, step := range []func() error{f.survey, f.chooseTargets, f.chooseFeatures, f.resurvey, f.chooseLabels} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if f.inherit() {
		return f.schema, nil
	}
	return f.schema, f.layOut()
}

func (f *fitter) survey() (err error) {
	if f.categorical, err = f.pick("data.categorical", f.options.Categorical); err != nil {
		return err
	}
	if f.scan == nil {
		f.profile = newProfile(len(f.table.Columns), nil)
		f.profile.partial = true
		return nil
	}
	keep := slices.Clone(f.categorical)
	if f.task.Classes() > 0 || f.task.Kind == Classes {
		keep = append(keep, f.likelyTargets()...)
	}
	if f.profile, err = f.scan(scan{keep: keep, streamed: f.streamed}); err == nil && f.profile.rows == 0 && !f.streamed {
		return tabular.ErrEmpty(f.table.File)
	}
	return err
}

// resurvey passes over the rows again where the first pass could not know what to count.
func (f *fitter) resurvey() (err error) {
	how, again := scan{streamed: f.streamed}, false
	used := slices.Concat(f.features, f.targets)
	for _, column := range used {
		c := &f.profile.columns[column]
		if c.keepsNumbers || c.textual() {
			how.keep = append(how.keep, column)
			again = again || !c.keepsNumbers && c.numbers > 0
		}
		again = again || c.firstGap > 0 && f.options.Missing != MissingError && f.options.Missing != ""
	}
	if f.options.Missing == MissingSkip {
		how.complete = used
	}
	if !again {
		return nil
	}
	if f.profile, err = f.scan(how); err == nil && f.profile.rows == 0 {
		return f.faultf("every row has a missing value, so data.missing: skip leaves none")
	}
	return err
}

func (f *fitter) chooseFeatures() error {
	dropped, err := f.pick("data.drop", f.options.Drop)
	if err != nil {
		return err
	}
	if f.options.Time != "" {
		clock, err := f.pick("data.time", []string{f.options.Time})
		if err != nil && f.streamed { // only a stream has a use for the column
			return err
		}
		dropped = append(dropped, clock...)
	}
	patterns, key := f.options.Columns, "data.columns"
	if len(f.options.Inputs) == len(f.task.Inputs) {
		patterns, key = slices.Concat(slices.Collect(maps.Values(f.options.Inputs))...), "data.inputs"
	}
	if f.features, err = f.pick(key, patterns); err != nil {
		return err
	}
	if len(patterns) == 0 {
		f.features = without(sequence(0, len(f.table.Columns)), f.padding(dropped))
	}
	f.features = without(f.features, append(dropped, f.targets...))
	return nil
}

// padding returns the columns without a name that are empty or number the rows.
func (f *fitter) padding(dropped []int) []int {
	var columns []int
	leading := f.table.Named
	for column, nameless := range f.table.Nameless {
		leading = leading && nameless
		if empty := f.profile.rows > 0 && f.profile.columns[column].empty(); nameless && empty {
			columns = append(columns, column)
		} else if leading {
			if columns = append(columns, column); !slices.Contains(dropped, column) {
				f.notef("column %d has no name, so it is taken for the rows' index and left out", column+1)
			}
		}
	}
	return columns
}

func (f *fitter) chooseLabels() (err error) {
	if len(f.targets) != 1 || f.task.Kind != Classes && f.task.Kind != Binary {
		return nil
	}
	c := &f.profile.columns[f.targets[0]]
	seen := c.values
	if !c.textual() || f.options.Missing == MissingSkip || len(seen) != f.task.Classes() {
		seen = c.present()
	}
	if f.schema.Labels, err = fitLabels(seen, f.task, f.options, f.streamed); err != nil {
		return f.columnFault(f.targets[0], "%w", err)
	}
	f.schema.OpenLabels = (f.profile.partial || f.streamed && len(seen) == 0) && len(f.options.Classes) == 0 && (len(seen) == 0 || c.textual())
	if len(f.schema.Labels) > 0 {
		f.notef("the classes are %s", describeLabels(f.schema.Labels))
	}
	return nil
}

// inherit keeps the inputs as the model last saw them, if the table has the same columns.
func (f *fitter) inherit() bool {
	old := f.options.Inherited
	if old == nil || len(old.Inputs) == 0 {
		return false
	}
	kept := *f.schema
	kept.Inputs = old.Inputs
	mine := setOf(f.features)
	same := len(old.columnNames()) == len(f.features) && old.Unnamed == kept.Unnamed &&
		!slices.ContainsFunc(old.columnNames(), func(name string) bool { return !mine[f.names.find(name)] })
	if _, err := newEncoder(f.table, f.task, f.options, &kept); !same || err != nil {
		f.notef("the model was last trained on other columns (%s), so they are laid out anew", fault.List(old.columnNames()))
		return false
	}
	f.schema = &kept
	return true
}
