package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// seriesEntry is the next row of a series, with its target if it has one.
const seriesEntry entryKind = "series"

// maxSeriesBytes bounds what all the series hold, since every checkpoint has it too.
const maxSeriesBytes = 64 << 20

// track is what a learner remembers of one series. Checkpoints hold it.
type track struct {
	Past data.Past `json:"past"`
	// Forecasts holds the answers whose rows are still to come, oldest first. One that failed is nil.
	Forecasts []*entry `json:"forecasts,omitempty"`
	// Target is the latest one, which is the forecast of the baseline "previous".
	Target []float64 `json:"target,omitempty"`
	// State is a recurrent model's, after the latest row.
	State tensors `json:"state,omitempty"`
	// Row is the learner's count of rows at the series' latest.
	Row int64 `json:"row"`
}

// inSeries reports whether a row's answer depends on the rows before it.
func (s *stream) inSeries() bool { return isSequential(s.run.task, s.run.schema) }

func isSequential(task data.Task, schema *data.Schema) bool {
	return task.State != nil || schema != nil && schema.Series != nil
}

// channelInputs lists the inputs whose window has its columns along axis 1.
func (r *run) channelInputs() (names []string) {
	window := r.config.Data.Window
	if schema := cmp.Or(r.schema, r.task.Schema); window == 0 && schema != nil && schema.Series != nil {
		window = schema.Series.Window
	}
	for name, layout := range r.task.WindowLayouts(window) {
		if layout == data.WindowChannels {
			names = append(names, name)
		}
	}
	return names
}

// extend is [data.Series.Add] for a series that may be nil, in which a row is its own window.
func extend(series *data.Series, past data.Past, row data.Row) (data.Past, data.Windows, error) {
	if series == nil {
		return past, data.Windows{Latest: row.Batch}, nil
	}
	return series.Add(past, row)
}

// takeInSeries journals the next row of a series, learns what that row settles, and forecasts from
// it. The outputs are nil until the series fills a window.
func (s *stream) takeInSeries(ctx context.Context, row data.Row) (train.Batch, error) {
	e := &entry{Kind: seriesEntry, Line: row.Line, Time: row.Time, Series: row.Series, Batch: maps.Clone(row.Batch)}
	if !row.Labelled {
		delete(e.Batch, graph.Target)
	}
	return s.continueSeries(ctx, e)
}

func (s *stream) continueSeries(ctx context.Context, e *entry) (train.Batch, error) {
	if _, err := s.commit(e); err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx) // The journal has the row, so it must be seen through.
	t, target := s.trackOf(e.Series), e.Batch[graph.Target]
	past, windows, err := extend(s.run.schema.Series, t.Past, data.Row{Line: e.Line, Time: e.Time, Batch: e.Batch, Labelled: target != nil})
	t.Past = past
	defer s.keepTrack(e.Series, &t)
	if problem, ok := errors.AsType[*data.Error](err); ok {
		return nil, s.rowFault(e.Line, problem.Err)
	}
	t.Row, err = s.taken.Add(1), cmp.Or(err, s.passOver(e.Line, s.advance(e.Time, e.Line)))
	if target == nil {
		s.Unlabelled++
	} else if s.run.schema.Series != nil {
		t.Target = baselineOf(s.run.task, target)
	}
	if windows.Due != nil {
		err = cmp.Or(err, s.settle(ctx, &t, e.Line, windows.Due))
	}
	if err = cmp.Or(err, s.release(ctx, t.Row)); windows.Latest == nil {
		return nil, err
	}
	outputs, forecastErr := s.forecast(ctx, &t, e.Line, windows.Latest)
	if s.run.schema.Series == nil { // The row has brought its own label.
		err = cmp.Or(err, s.settle(ctx, &t, e.Line, cloneBatch(e.Batch)))
	}
	return outputs, cmp.Or(err, forecastErr)
}

// settle scores a track's oldest answer and learns from it. Row is its input, with any target.
func (s *stream) settle(ctx context.Context, t *track, line int, row train.Batch) error {
	answered, target := t.Forecasts[0], row[graph.Target]
	switch t.Forecasts = t.Forecasts[1:]; {
	case answered == nil:
	case target != nil:
		answered.Batch = withState(row, answered.Batch)
		return s.passOver(line, s.withhold(ctx, answered, target))
	case s.run.task.State != nil:
		return s.passOver(line, s.addStep(ctx, withState(row, answered.Batch)))
	}
	return nil
}

// forecast answers for a window, and keeps the answer until its row comes.
func (s *stream) forecast(ctx context.Context, t *track, line int, window train.Batch) (train.Batch, error) {
	outputs, err := s.answering().Predict(ctx, withState(window, t.State))
	if err != nil {
		t.Forecasts = append(t.Forecasts, nil)
		return nil, s.blame(line, err)
	}
	answered := s.answerEntry("", line, t.State, outputs)
	if t.State = nextState(s.run.task, outputs); answered.Guess != nil && len(answered.Guess.Previous) == len(t.Target) {
		answered.Guess.Previous = t.Target
	}
	t.Forecasts = append(t.Forecasts, answered)
	return outputs, nil
}

// baselineOf returns a target as the baselines would guess it.
func baselineOf(task data.Task, target *tensor.Tensor) []float64 {
	values := make([]float64, target.Len())
	for i := range values {
		if values[i] = target.At(i); task.Kind == graph.TargetBinary {
			values[i] = float64(int(values[i] + 0.5))
		}
	}
	return values
}

// trackOf returns a copy of a series' track, which is empty for a new one. It needs no other lock.
func (s *stream) trackOf(name string) track {
	s.tracksMu.Lock()
	defer s.tracksMu.Unlock()
	return s.Tracks[name]
}

// keepTrack stores a series' track. If there are too many, those that have been silent longest go.
func (s *stream) keepTrack(name string, t *track) {
	s.tracksMu.Lock()
	defer s.tracksMu.Unlock()
	if s.Tracks == nil {
		s.Tracks = map[string]track{}
	}
	s.Tracks[name] = *t
	const forecastBytes = 200
	series, rowBytes := s.run.schema.Series, 0
	if series == nil {
		return
	}
	for _, values := range t.Past.Values {
		rowBytes += len(values) / t.Past.Rows
	}
	limit := max(maxSeriesBytes/(len(name)+rowBytes*(series.Window+series.Horizon)+forecastBytes*series.Horizon), 1)
	if len(s.Tracks) <= limit {
		return
	}
	names := slices.SortedFunc(maps.Keys(s.Tracks), func(a, b string) int { return cmp.Or(cmp.Compare(s.Tracks[a].Row, s.Tracks[b].Row), cmp.Compare(a, b)) })
	silent := names[:len(names)-limit+limit/8]
	for _, name := range silent {
		delete(s.Tracks, name)
	}
	s.run.warn(fmt.Errorf("there is room for %d series, so the %d that have been silent longest start anew", limit, len(silent)))
}

// waitingForecasts counts the answers whose rows are still to come.
func (s *stream) waitingForecasts() (count int) {
	for _, t := range s.Tracks {
		count += len(t.Forecasts)
	}
	return count
}

// ErrShortSeries means that a series has too few rows for a forecast.
var ErrShortSeries = errors.New("the series has not filled a window yet")

// Forecast returns the answer that a series' latest row was given, which is for the row
// [data.Options.Horizon] after it. The name is empty unless there are several series.
func (l *Learner) Forecast(series string) (data.Answer, error) {
	forecasts := l.stream.trackOf(series).Forecasts
	if len(forecasts) == 0 || forecasts[len(forecasts)-1] == nil {
		return data.Answer{}, usererr.Errorf("series %s: %w", fault.Quote(series), ErrShortSeries)
	}
	answers, err := l.codec.Load().Decode(forecasts[len(forecasts)-1].Served)
	if err != nil {
		return data.Answer{}, err
	}
	return answers[0], nil
}

// predictInSeries answers as if a record were its series' next row, and keeps nothing.
func (l *Learner) predictInSeries(ctx context.Context, codec *data.Codec, id string, record any) (data.Answer, error) {
	if id != "" {
		return data.Answer{}, fmt.Errorf("%w: the rows of a series take no id; learn each in its turn, with or without its target", graph.ErrInvalidInput)
	}
	inputs, err := l.inputsOf(codec, record)
	if err != nil {
		return data.Answer{}, err
	}
	outputs, err := l.stream.answering().Predict(ctx, inputs)
	if err != nil {
		return data.Answer{}, err
	}
	answers, err := codec.Decode(outputs)
	if err != nil {
		return data.Answer{}, err
	}
	return answers[0], nil
}

// inputsOf returns what the model is fed for a record, which in a series counts as the next row.
func (l *Learner) inputsOf(codec *data.Codec, record any) (train.Batch, error) {
	if !isSequential(l.blank.task, codec.Schema()) {
		return codec.Encode(record)
	}
	row, err := codec.Row(record)
	if err != nil {
		return nil, err
	}
	t := l.stream.trackOf(row.Series)
	_, windows, err := extend(codec.Schema().Series, t.Past, row)
	if err == nil && windows.Latest == nil {
		err = usererr.Errorf("series %s: %w", fault.Quote(row.Series), ErrShortSeries)
	}
	return withState(windows.Latest, t.State), err
}

// predictInOrder answers for consecutive records.
func (p *Predictor) predictInOrder(ctx context.Context, records []any) (answers []data.Answer, err error) {
	err = p.AnswerAll(ctx, data.Records(data.Spread(records)), AnswerOptions{}, func(_ string, answer data.Answer) error {
		answers = append(answers, answer)
		return nil
	})
	return answers, err
}
