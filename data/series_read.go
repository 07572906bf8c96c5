package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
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
	rest := pick.Without(pick.Range(0, len(f.table.Columns)), slices.Concat(dropped, f.padding(), f.seriesColumns()))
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
	isTarget := slices.Contains(e.schema.Targets, s.Name)
	if rule != MissingFill && !(isTarget && (rule == MissingSkip || e.takesAnyRow)) {
		return false
	}
	e.filled++
	return true
}

// seriesLoader stores a table's windows.
type seriesLoader struct {
	*loader
	encoder *encoder
	tracks  map[string]*seriesTrack
	// lines counts the rows read, and backwards and repeated those whose time does not advance.
	lines, backwards, repeated, firstBackwards int
}

type seriesTrack struct {
	past Past
	// times holds each row's timestamp, and examples the stored windows.
	times    []float64
	examples []seriesExample
}

// seriesExample is a stored window, and the index of its target's row in its series.
type seriesExample struct{ stored, row int }

// loadSeries stores at most so many windows: with their targets, or if unlabelled one for each row.
func (l *loader) loadSeries(ctx context.Context, e *encoder, rows int) error {
	s, stored := &seriesLoader{loader: l, encoder: e, tracks: map[string]*seriesTrack{}}, l.set.rows
	for _, f := range e.fields {
		stored.Fields = append(stored.Fields, &store.Field{Name: f.Name, DType: f.DType, Shape: l.schema.Series.rowShape(f.Name, f.Shape)})
	}
	batch, err := newBatch(e.fields, 1)
	if err != nil {
		return err
	}
	next, err := l.content.Table.Start()
	if err == nil {
		err = l.reserve(rows)
	}
	for err == nil {
		var line Line
		if line, err = next(); err == nil && s.lines == rows {
			err = l.faultf("the data changed while it was read")
		} else if err == nil {
			err = errors.Join(s.add(line, batch), ctx.Err())
		}
	}
	if !errors.Is(err, io.EOF) || IsBadRow(err) {
		return err
	}
	l.set.spans = s.spans()
	return s.checkOrder()
}

func (s *seriesLoader) add(line Line, batch Batch) error {
	var window Batch
	row, err := s.encoder.row(line, batch)
	if err == nil {
		window, err = s.extend(row)
	}
	s.lines++
	switch blank := !slices.ContainsFunc(line.Cells, func(text string) bool { return text != "" }); {
	case errors.Is(err, ErrSkipped) || err != nil && blank && s.options.Unlabelled:
		s.skip(s.lines - 1)
		return nil
	case err != nil:
		return err
	case window != nil:
		s.set.rows.Stored++
		for _, field := range s.set.rows.Fields {
			err = errors.Join(err, field.Add(window[field.Name].Bytes()))
		}
	case s.options.Unlabelled:
		s.set.skipped = append(s.set.skipped, s.lines-1)
	}
	return err
}

// extend adds a row to its series, and returns the window to store, if any.
func (s *seriesLoader) extend(row Row) (window Batch, err error) {
	track := s.tracks[row.Series]
	if track == nil {
		track = &seriesTrack{}
		s.tracks[row.Series] = track
	}
	time := row.Time
	if last := len(track.times) - 1; last >= 0 && !s.encoder.series.untimed {
		if time < track.times[last] {
			s.backwards, s.firstBackwards = s.backwards+1, cmp.Or(s.firstBackwards, row.Line)
		} else if time == track.times[last] {
			s.repeated++
		}
	}
	row.Time = 0 // The whole file tells a clock that was put back from rows that are out of order.
	var windows Windows
	if track.past, windows, err = s.schema.Series.Add(track.past, row); err != nil {
		return nil, err
	}
	track.times = append(track.times, time)
	if s.options.Unlabelled {
		return windows.Latest, nil
	} else if windows.Due[Target] == nil {
		return nil, nil
	}
	track.examples = append(track.examples, seriesExample{s.set.rows.Stored, len(track.times) - 1})
	return windows.Due, nil
}

func (s *seriesLoader) checkOrder() error {
	series, needed := s.schema.Series, s.schema.Series.Window
	if !s.options.Unlabelled {
		needed += series.Horizon
	}
	switch {
	case s.backwards*100 > s.lines:
		return fault.Row(s.name, s.firstBackwards, "", "%w", errBackwards)
	case s.set.Len() == 0:
		return s.faultf("no series has the %d rows that one forecast needs, with a data.Options.Window of %d", needed, series.Window)
	case s.backwards > 0:
		s.guessf("time goes backwards in %d places, first on line %d; the rows are taken in the order of the file, "+
			"and if it holds several series, data.Options.Series names their column", s.backwards, s.firstBackwards)
	case s.repeated*4 > s.lines:
		s.guessf("%d rows have the time of the row before; if there are several series, name their column in data.Options.Series", s.repeated)
	}
	return nil
}

// span is when an example's input ends, and when its target comes.
type span struct{ input, target float64 }

// spans go by the timestamps, or without sound ones by the share of each series that has passed.
func (s *seriesLoader) spans() []span {
	spans, timed := make([]span, s.set.rows.Stored), !s.encoder.series.untimed && s.backwards+s.repeated == 0
	for _, track := range s.tracks {
		when := func(row int) float64 {
			if timed {
				return track.times[row]
			}
			return float64(row+1) / float64(len(track.times))
		}
		for _, example := range track.examples {
			spans[example.stored] = span{when(example.row - s.schema.Series.Horizon), when(example.row)}
		}
	}
	return spans
}

// splitByTime holds out the latest stretch. Every target that is learned has come by the time of
// the first forecast that is held out, so the forecasts between are on neither side.
func (s *Set) splitByTime(share float64) (train, validation *Set, err error) {
	var targets []float64
	for row, span := range s.spans {
		if s.rows.Has(row) {
			targets = append(targets, span.target)
		}
	}
	slices.Sort(targets)
	cut := targets[max(len(targets)-1-max(int(share*float64(len(targets))+0.5), 1), 0)]
	train = s.part(s.rows.Where(func(row int) bool { return s.spans[row].target <= cut }))
	validation = s.part(s.rows.Where(func(row int) bool { return s.spans[row].input >= cut }))
	if validation.Len() == 0 {
		return nil, nil, fault.File(s.name, "the latest share of %v is shorter than the horizon, so it holds no whole forecast; hold out more", share)
	}
	return train, validation, nil
}

// encodeSeries returns the windows that end at each of some consecutive records.
func (c *Codec) encodeSeries(records []any) (Batch, error) {
	options := c.options
	options.Unlabelled, options.MemoryMB = true, 1<<30
	set, err := Load(context.Background(), Records(records), c.task, c.Schema(), options)
	if err != nil {
		return nil, err
	}
	return set.Example(set.Len())
}
