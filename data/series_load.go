package data

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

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
	default:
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
