package fit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

// errorsKey is the metadata in which an export keeps its [metric.Errors].
const errorsKey = "onnxtrain.errors"

// ErrNoInterval means that a model gives no values to put an interval around.
var ErrNoInterval = errors.New("only a regression has intervals")

// PredictInterval is [Predictor.Predict] for a regression, with a [data.Interval] in each part that
// holds the true value in about a share level of the rows, such as 0.9.
//
// It goes by the errors that the run or the export has kept: those of a learner's latest answers,
// or after [Train] those on the validation data, or else those on the training data,
// widened for the number of weights.
func (p *Predictor) PredictInterval(ctx context.Context, level float64, records ...any) ([]data.Answer, error) {
	bounds, err := p.margins(level)
	if err != nil {
		return nil, err
	}
	answers, err := p.Predict(ctx, records...)
	for i := range answers {
		bounds.apply(&answers[i])
	}
	return answers, err
}

// withIntervals returns a function that gives answers the intervals that the options ask for, and passes them on.
func (p *Predictor) withIntervals(options AnswerOptions, use func(string, data.Answer) error) (func(string, data.Answer) error, error) {
	if options.Interval == 0 {
		return use, nil
	} else if options.Raw {
		return nil, usererr.Errorf("raw outputs have no intervals: ask for one or the other")
	}
	bounds, err := p.margins(options.Interval)
	return func(file string, answer data.Answer) error {
		bounds.apply(&answer)
		return use(file, answer)
	}, err
}

func (p *Predictor) margins(level float64) (margins, error) {
	bounds, err := marginsOf(p.task, func() ([]float64, error) { return p.errors.Margins(level) })
	if errors.Is(err, metric.ErrTooFewErrors) && p.errors.Len() == 0 {
		err = fmt.Errorf("%w. A run keeps them as a stream goes on, or when its epochs end. "+
			"Unless it has twice as many rows as weights, that needs fit.Config.Epochs.ValidationSplit or fit.Config.Epochs.Validation", err)
	}
	return bounds, err
}

// PredictInterval is [Learner.Predict] for a regression, with a [data.Interval] in each part that
// holds the true value in about a share level of the rows, such as 0.9. It goes by the errors of the
// latest answers, as they were given. Until enough have had their labels, it fails with [metric.ErrTooFewErrors].
//
// Where the EKF learns one value from one row at a time, its variances widen the interval of an unusual
// row. That costs a backward pass, which waits for a step that is under way.
func (l *Learner) PredictInterval(ctx context.Context, id string, level float64, record any) (data.Answer, error) {
	spread, err := l.spreadOf(ctx, record)
	if err != nil {
		return data.Answer{}, err
	}
	bounds, err := marginsOf(l.blank.task, func() ([]float64, error) { return l.run.errors.NextMargins(level, spread) })
	if err != nil {
		return data.Answer{}, err
	}
	answer, err := l.Predict(ctx, id, record)
	bounds.apply(&answer)
	return answer, err
}

// spreadOf is [train.Trainer.Spread] for a record, or 0 unless the kept errors have theirs.
func (l *Learner) spreadOf(ctx context.Context, record any) (float64, error) {
	codec := l.codec.Load()
	if codec == nil || !l.run.errors.HasSpreads() {
		return 0, nil
	}
	inputs, err := l.inputsOf(codec, record)
	if err != nil {
		return 0, err
	}
	return l.stream.answering().Spread(ctx, inputs, l.blank.task.Output.Name)
}

// margins has half an interval's width for each part of an answer, or one for all.
type margins []float64

func marginsOf(task data.Task, measure func() ([]float64, error)) (margins, error) {
	switch task.Kind {
	case graph.TargetValues:
		bounds, err := measure()
		return bounds, usererr.Mark(err)
	case graph.TargetNone:
		return nil, usererr.Errorf("%w, and this model's loss has no target", ErrNoInterval)
	}
	return nil, usererr.Errorf("%w, and this model's loss is %s: a classifier's answers have probabilities instead", ErrNoInterval, task.Loss.Kind)
}

func (m margins) apply(answer *data.Answer) {
	if len(m) == 0 || len(answer.Parts) == 0 {
		return
	}
	for i := range answer.Parts {
		part, margin := &answer.Parts[i], m[i%len(m)]
		part.Interval = &data.Interval{Lower: part.Value - margin, Upper: part.Value + margin}
	}
	answer.Part = answer.Parts[0]
}

// errorsOf returns the errors that a stored run has kept, or without one those of an export.
func errorsOf(model *graph.Model, earlier *stored) (*metric.Errors, error) {
	if earlier != nil {
		earlier.Errors = cmp.Or(earlier.Errors, &metric.Errors{}) // A journal that is repeated adds to these.
		return earlier.Errors, nil
	}
	known := &metric.Errors{}
	if text := model.Metadata()[errorsKey]; text != "" && !model.HasNewHead() {
		if err := json.Unmarshal([]byte(text), known); err != nil {
			return nil, usererr.Errorf("the model's metadata %q is damaged: %w", errorsKey, err)
		}
	}
	return known, nil
}

// restoreErrors takes back the errors that a checkpoint's model made. It works in place, beside predictions.
func (r *run) restoreErrors(from *train.Checkpoint) error {
	var saved header
	if err := json.Unmarshal([]byte(from.Notes[runNote]), &saved); err != nil {
		return err
	}
	text, err := json.Marshal(cmp.Or(saved.Errors, &metric.Errors{}))
	if err != nil {
		return err
	}
	return json.Unmarshal(text, r.errors)
}

// withErrors puts a run's errors into its export, in place of any that the model came with.
func withErrors(model *graph.Model, known *metric.Errors) (*graph.Model, error) {
	if known.Len() == 0 && model.Metadata()[errorsKey] == "" {
		return model, nil
	}
	text, err := json.Marshal(known)
	return model.WithMetadata(errorsKey, string(text)), err
}

// keepErrors adds those of a regression's answers in a stream. See [metric.Errors.AddServed].
func (r *run) keepErrors(outputs, batch train.Batch, age int64, spread float64) {
	if r.task.Kind == graph.TargetValues {
		r.errors.AddServed(outputs[r.task.Output.Name], batch[graph.Target], age, spread)
	}
}

// measureErrors replaces the run's errors by the model's present ones, on a sample of the rows that it
// has not learned from, if there are any.
func (e *epochs) measureErrors(ctx context.Context) error {
	r, set := e.run, cmp.Or(e.sets.validation, e.sets.training)
	if r.task.Kind != graph.TargetValues {
		return nil
	}
	r.errors = &metric.Errors{}
	optimism := 1.0
	if e.sets.validation == nil {
		// A model errs less on rows that it has learned. Akaike's final prediction error says by how much at
		// most, if there are several values for each weight. With fewer, the model may know them all by heart.
		values, weights := float64(set.Len()*max(data.Width(r.task.Output), 1)), float64(r.trainer.Size())
		if values < 2*weights {
			return nil
		}
		optimism = math.Sqrt((values + weights) / (values - weights))
	}
	rows, order := 0, data.Order{BatchSize: inferenceBatch(hasOwnLoss(r.model), r.task, set, r.config.BatchSize), Shuffle: r.task.State == nil}
	predict := carrying(r.task, r.trainer.Predict)
	for batch, err := range e.cache.batches(ctx, set, order) {
		var outputs train.Batch
		if err == nil {
			outputs, err = predict(ctx, batch)
		}
		if err != nil {
			return fmt.Errorf("measuring the errors for intervals: %w", err)
		}
		r.errors.Add(outputs[r.task.Output.Name], batch[graph.Target])
		if rows += order.BatchSize; rows >= metric.KeptErrors {
			break
		}
	}
	r.errors.Widen(optimism)
	return nil
}
