package data

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// maxWindow bounds a window and a horizon.
const maxWindow = 1 << 16

// useSeries settles whether rows are a series. Known is the schema's, or the model's own while fitting.
func (c *contract) useSeries(known *Series) (err error) {
	o, series := c.options, *cmp.Or(known, &Series{Horizon: 1})
	if c.fitting {
		series.Window, series.Horizon, series.By = cmp.Or(o.Window, series.Window), cmp.Or(o.Horizon, series.Horizon), cmp.Or(o.Series, series.By)
	}
	switch {
	case o.Window > 0 && o.Window != series.Window, series.Window > 0 && o.Horizon > 0 && o.Horizon != series.Horizon:
		return fmt.Errorf("the model has learned with a data.Options.Window of %d and a data.Options.Horizon of %d"+startAgain, series.Window, series.Horizon)
	case series.Window == 0 && (o.Horizon > 1 || o.Series != ""):
		return errors.New("data.Options.Horizon and data.Options.Series are for forecasts, which need data.Options.Window")
	case series.Window == 0 && known == nil:
		return nil
	case min(series.Window, series.Horizon) < 1 || max(series.Window, series.Horizon) > maxWindow:
		return fmt.Errorf("data.Options.Window and data.Options.Horizon must be from 1 to %d", maxWindow)
	case o.Series != "" && series.By == "":
		return errors.New("data.Options.Series is set, but the model has learned from a single series" + startAgain)
	case o.ID != "":
		return errors.New("a forecast's label is a later row of its series, so data.Options.Window cannot go with data.Options.ID")
	case c.sequences.text != nil || c.task.Kind == graph.TargetNone:
		return errors.New("data.Options.Window needs columns of numbers or categories, and a loss that takes a target")
	}
	c.task, series.Layouts, err = c.task.forOneRow(series.Window)
	c.schema.Series = &series
	return err
}

// IsTimeName reports whether people commonly give this name to a column of timestamps.
func IsTimeName(name string) bool {
	return slices.Contains([]string{"date", "time", "datetime", "timestamp", "ds"}, cell.Fold(name))
}

// chooseSeries finds the columns that name a row's series and give its time.
func (f *fitter) chooseSeries() error {
	if f.schema.Series == nil {
		return nil
	}
	series := *f.schema.Series
	if series.By != "" {
		columns, err := f.pick("Series", []string{series.By})
		if err != nil {
			return err
		}
		series.By = f.table.Columns[columns[0]]
	}
	given, _ := f.names.Pick([]string{cmp.Or(f.options.Time, series.Time)})
	taken, _ := f.names.Pick(slices.Concat(f.options.Target, f.options.Columns, f.options.Categorical))
	series.Time = ""
	for _, column := range pick.Without(append(given, pick.Range(0, len(f.table.Columns))...), taken) {
		name, c := f.table.Columns[column], &f.profile.Columns[column]
		if slices.Contains(given, column) || name != series.By && (IsTimeName(name) || c.Textual() && c.Unfit() == profile.Times) {
			series.Time = name
			break
		}
	}
	if series.Time != "" && f.options.Time == "" {
		f.notef("column %s is taken for the rows' times, so it is no input", fault.Quote(series.Time))
	}
	f.schema.Series = &series
	return nil
}

// seriesColumns returns the columns that only place a row in its series.
func (f *fitter) seriesColumns() []int {
	if s := f.schema.Series; s != nil {
		return pick.Without([]int{f.names.Exact(s.By), f.names.Exact(s.Time)}, []int{absent})
	}
	return nil
}

// loneReading returns the name of a series' only column of readings, if there is just one.
func (f *fitter) loneReading() []string {
	dropped, _ := f.names.Pick(f.options.Drop) // Choosing the features reports a wrong name.
	rest := pick.Without(pick.Range(0, len(f.table.Columns)), slices.Concat(dropped, f.padding(), f.seriesColumns(), f.weightColumn()))
	if f.schema.Series == nil || len(f.options.Target) > 0 || len(rest) != 1 {
		return nil
	}
	return f.names.Of(rest)
}

// addOwnPast makes a series' targets inputs too, in the order that they were chosen in or else last.
func (f *fitter) addOwnPast(chosen, dropped []int) {
	if f.schema.Series != nil {
		f.features = pick.Without(append(chosen, pick.Without(f.targets, chosen)...), append(dropped, f.seriesColumns()...))
	}
}

// seriesBinding says where a table keeps a series' name and time. Either may be absent.
type seriesBinding struct {
	by, time int
	// untimed says that a row's time could not be read.
	untimed bool
}

func (e *encoder) bindSeries(b binding) error {
	s := e.schema.Series
	if s == nil {
		return nil
	}
	e.series = seriesBinding{by: absent, time: absent}
	if column, ok := b[s.Time]; ok {
		e.series.time = column
	}
	if column, ok := b[s.By]; ok {
		e.series.by = column
	} else if s.By != "" {
		return fmt.Errorf("the column %s names each row's series, and is not among %s", fault.Quote(s.By), fault.List(e.table.Columns))
	}
	return nil
}

// placeInSeries gives a row its series, and its time where no clock has. Only the rows' order
// depends on that time, so it may be in any form.
func (e *encoder) placeInSeries(row *Row, line Line) error {
	if e.schema.Series == nil {
		return nil
	}
	s, err := &e.series, error(nil)
	if s.time != absent && e.clock == absent {
		row.Time, err = parseTime(line.Cells[s.time], e.parser(s.time))
	}
	s.untimed = s.untimed || s.time == absent || err != nil
	if s.by != absent {
		if row.Series = strings.Clone(line.Cells[s.by]); row.Series == "" {
			return e.rowFault(line, s.by, e.missing("", "skip"))
		}
	}
	return nil
}

// carriesGap reports whether a missing number of a series is left for [Series.Add] to fill. A row
// without its reading keeps its place, unless that is an error in training data.
func (e *encoder) carriesGap(s *slot) bool {
	rule := e.schema.Missing
	if e.schema.Series == nil || rule == MissingFill && e.schema.Fill != nil {
		return false
	}
	carries := rule == MissingFill || slices.Contains(e.schema.Targets, s.Name) && (rule == MissingSkip || e.takesAnyRow)
	if carries {
		e.filled++
	}
	return carries
}
