package data

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// study reads a table before it is encoded, to learn its decimal mark and, for a new schema, its
// columns. It returns the most rows that there can be to store.
func (l *loader) study(ctx context.Context) (rows int, err error) {
	t := l.content.Table
	if !l.fitting && len(l.schema.Inputs) == 0 { // the run was trained on another kind of data
		l.startFitting(l.schema)
	}
	for err = ErrWider; errors.Is(err, ErrWider); {
		f := &fitter{loader: l, table: t}
		if l.fitting {
			err = f.fit(ctx)
		} else {
			err = f.scan(ctx, nil, 0, nil)
		}
		rows = f.profile.Rows
	}
	if err == nil && l.fitting {
		l.schema.Decimal = t.Numbers.Mark()
	}
	return rows, err
}

// pick resolves the patterns of a field of the options to the table's columns.
func (l *loader) pick(field string, patterns []string) ([]int, error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	t := l.content.Table
	columns, err := pick.New(t.Columns).Pick(patterns)
	if err != nil && !t.Named {
		return nil, l.faultf("data.Options.%s names %s, but there is no header; give positions from 1 to %d, or set table.Options.Header if the first row holds names",
			field, fault.List(patterns), len(t.Columns))
	} else if err != nil {
		return nil, l.faultf("data.Options.%s %w", field, err)
	}
	return columns, nil
}

// fitter works out which of a table's columns go where, and how.
type fitter struct {
	*loader
	table   *Table
	names   pick.Names
	profile profile.Table

	targets, features, categorical, hashed []int
	text                                   textProfile
	// inputs gives the columns of those model inputs that the options settle.
	inputs map[string][]string
}

// scan profiles the rows. The columns in keep also tally their numbers, up to a count of different ones.
// A row is left out if it has a gap in a column of complete. Of a stream, only the first good rows count.
func (f *fitter) scan(ctx context.Context, keep []int, numbers int, complete []int) error {
	const streamRows = 200_000
	t := f.table
	if t.Numbers == nil {
		t.Numbers = cell.NewNumbers(len(t.Columns), ".", true)
	}
	f.profile, f.partial = profile.Table{Columns: make([]profile.Column, len(t.Columns))}, t.Live
	for _, column := range keep {
		f.profile.Columns[column].KeepNumbers = numbers
	}
	if t.Live {
		return nil
	}
	isGap := func(cells []string) func(int) bool {
		return func(column int) bool {
			return profile.IsGap(cells[column]) && (!slices.Contains(f.targets, column) || f.lacksTarget(cells[column]))
		}
	}
	defer func() {
		for i := range f.profile.Columns {
			if f.schema.Missing != MissingSkip {
				f.profile.Columns[i].AdmitNA()
			}
		}
	}()
	f.text = f.newTextProfile()
	labelOnly := f.labelOnlyTest()
	next, err := t.Start()
	for err == nil && !f.partial {
		var line Line
		switch line, err = next(); {
		case ctx.Err() != nil:
			return ctx.Err()
		case f.streamed && (IsBadRow(err) || line.Unfinished):
			err = nil
		case f.streamed && err != nil && !errors.Is(err, ErrWider): // the rows before the damage are still to be learned from
			return nil
		case err == nil && labelOnly(line.Cells):
			f.profile.Add(line.Number, f.text.summarize(line), true, t.Numbers.Parse)
		case err == nil && (complete == nil || !slices.ContainsFunc(complete, isGap(line.Cells))):
			f.profile.Add(line.Number, f.text.summarize(line), false, t.Numbers.Parse)
			f.partial = f.streamed && f.profile.Rows == streamRows
		}
	}
	if errors.Is(err, io.EOF) && !IsBadRow(err) {
		return nil
	}
	return err
}

func (f *fitter) fit(ctx context.Context) (err error) {
	f.names = pick.New(f.table.Columns)
	keep, _ := f.names.Pick(f.options.Categorical) // choose reports a wrong name
	if err := f.scan(ctx, append(f.likelyLabels(), keep...), profile.MaxPerColumn+1, nil); err != nil {
		return err
	}
	if f.profile.Rows == 0 && !f.streamed {
		return fault.Empty(f.name)
	}
	if err := f.choose(); err != nil {
		return err
	}
	if err := f.rescan(ctx); err != nil {
		return err
	}
	return f.arrange()
}

// choose settles the targets, their labels, and the columns that are left for the inputs.
func (f *fitter) choose() (err error) {
	f.inputs, f.schema.Header, f.schema.Unnamed = maps.Clone(f.options.Inputs), f.table.Columns, !f.table.Named
	f.categorical, err = f.pick("Categorical", f.options.Categorical)
	if err == nil {
		f.hashed, err = f.pick("Hash", f.options.Hash)
	}
	for _, step := range []func() error{f.checkTextColumns, f.chooseSeries, f.chooseTargets, f.chooseFeatures, f.chooseLabels} {
		if err == nil {
			err = step()
		}
	}
	return err
}

// arrange settles how the chosen columns fill the inputs.
func (f *fitter) arrange() error {
	if !f.inherit() {
		if err := f.layOut(); err != nil {
			return err
		}
	}
	return f.checkPrecision()
}

// rescan passes over the rows again where the first pass could not know what to count: the numbers
// among a column's words, only the rows that are not skipped, and means under the decimal mark.
func (f *fitter) rescan(ctx context.Context) error {
	var keep, complete []int
	fills := false
	for _, column := range slices.Concat(f.features, f.targets) {
		c := &f.profile.Columns[column]
		if c.Textual() && c.KeepNumbers == 0 && c.Numbers > 0 {
			keep = append(keep, column)
		}
		waits := f.options.ID != "" && slices.Contains(f.targets, column) // The label may come in a later row.
		if c.FirstGap > 0 && f.schema.Missing == MissingSkip && !waits {
			complete = append(complete, column)
		}
		fills = fills || c.FirstGap > 0 && f.schema.Missing == MissingFill
	}
	if len(keep)+len(complete) == 0 && !fills {
		return nil
	}
	rows := f.profile.Rows
	err := f.scan(ctx, append(keep, f.categorical...), profile.MaxPerColumn+1, complete)
	if err == nil && f.profile.Rows == 0 {
		return f.faultf("every row has a missing value, so skipping those leaves none")
	}
	f.profile.Rows = rows
	return err
}

func (f *fitter) chooseFeatures() error {
	dropped, err := f.pick("Drop", f.options.Drop)
	if err != nil {
		return err
	}
	for _, name := range pick.Without([]string{f.options.Time, f.options.ID}, []string{""}) {
		columns, _ := f.names.Pick([]string{name}) // a stream reports a wrong name when it binds the column
		dropped = append(dropped, columns...)
	}
	dropped = append(dropped, f.weightColumn()...)
	patterns, field := f.options.Columns, "Columns"
	if len(f.inputs) == len(f.task.Inputs) {
		patterns, field = slices.Concat(slices.Collect(maps.Values(f.inputs))...), "Inputs"
	}
	if f.features, err = f.pick(field, patterns); len(patterns) == 0 {
		f.features = pick.Without(pick.Range(0, len(f.table.Columns)), f.padding())
		for _, column := range pick.Without(f.padding(), dropped) {
			if f.profile.Rows == 0 || !f.profile.Columns[column].Empty() {
				f.notef("column %d has no name, so it is taken for the rows' index and left out", column+1)
			}
		}
	}
	chosen := slices.Clone(f.features)
	f.features = pick.Without(f.features, append(dropped, f.targets...))
	f.addOwnPast(chosen, dropped)
	return err
}

// padding returns the columns without a name that are empty or number the rows.
func (f *fitter) padding() (columns []int) {
	leading := f.table.Named
	for column := range f.table.Columns {
		nameless := f.table.nameless(column)
		if leading = leading && nameless; leading || nameless && f.profile.Rows > 0 && f.profile.Columns[column].Empty() {
			columns = append(columns, column)
		}
	}
	return columns
}

func (f *fitter) columnFault(column int, format string, args ...any) error {
	return &Error{File: f.name, Column: f.table.Describe(column), Err: fmt.Errorf(format, args...)}
}
