package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

var errFollowing = errors.New("fit: the learner is following a source")

// Predict answers for a record, which is a [data.Record], a map or a struct. It does not wait for
// learning. With an id, the row then waits for [Learner.Label], also across a restart. A row whose
// id has come before is answered, and not kept.
//
// Under [data.Options.Window] or [graph.Model.WithState] it answers as if the record were the next of its series.
func (l *Learner) Predict(ctx context.Context, id string, record any) (data.Answer, error) {
	codec, err := l.codecToAnswer(ctx, id, record)
	if err != nil {
		return data.Answer{}, err
	}
	given, answered, err := l.answerRecord(ctx, codec, id, record)
	if err != nil {
		return data.Answer{}, err
	}
	return given, l.keep(answered)
}

// answerRecord is predict for a record.
func (l *Learner) answerRecord(ctx context.Context, codec *data.Codec, id string, record any) (_ data.Answer, answered *entry, err error) {
	if isSequential(l.blank.task, codec.Schema()) {
		forecast, err := l.predictInSeries(ctx, codec, id, record)
		return forecast, nil, err
	}
	var row data.Row
	if id != "" && (l.blank.options.Time != "" || codec.Schema().Weight != "") {
		row, err = codec.Row(record)
	}
	weight := row.Batch[graph.RowWeights]
	if err == nil && (row.Batch == nil || row.Labelled) {
		row.Batch, err = codec.Encode(record)
	}
	if err != nil {
		return data.Answer{}, nil, err
	}
	if weight != nil {
		row.Batch[graph.RowWeights] = weight
	}
	outputs, answered, err := l.predict(ctx, id, row.Batch, row.Time)
	if err != nil {
		return data.Answer{}, nil, err
	}
	// The model may have gained a class meanwhile, whose label only the latest codec has.
	answers, err := cmp.Or(l.codec.Load(), codec).Decode(data.WithPlaces(outputs, row.Batch))
	if err != nil {
		return data.Answer{}, nil, err
	}
	return answers[0], answered, nil
}

// codecToAnswer settles the schema only for a row that will be learned.
func (l *Learner) codecToAnswer(ctx context.Context, id string, record any) (*data.Codec, error) {
	if codec := l.codec.Load(); codec != nil {
		return codec, nil
	}
	if id == "" {
		return codecFor(l.Task(), l.blank.task.Schema, l.blank.options, record)
	}
	if err := l.lockToLearn(); err != nil {
		return nil, err
	}
	defer l.mu.Unlock()
	codec, err := l.codecToLearn(ctx, record)
	if err == nil {
		err = l.useSchemaOf(codec)
	}
	return l.codec.Load(), err
}

// PredictTensors is [Learner.Predict] for the model's own inputs and outputs. It needs no schema,
// and any number of rows may wait under one id.
func (l *Learner) PredictTensors(ctx context.Context, id string, inputs train.Batch) (train.Batch, error) {
	outputs, answered, err := l.predict(ctx, id, inputs, 0)
	if err == nil {
		err = l.checkNumbers(inputs, outputs)
	}
	if err != nil {
		return nil, err
	}
	return outputs, l.keep(answered)
}

// checkNumbers refuses tensors that no record could have become. It lets minus infinity pass, as masks hold it.
func (l *Learner) checkNumbers(inputs, outputs train.Batch) error {
	for name, input := range inputs {
		for i := 0; input != nil && input.DType().IsFloat() && i < input.Len(); i++ {
			if value := input.At(i); math.IsInf(value, 1) || math.IsNaN(value) {
				if math.IsNaN(value) && l.run.model.Preprocessing(name).FillsGaps {
					break
				}
				return fmt.Errorf("%w: element %d of %q is %v", graph.ErrInvalidInput, i, name, value)
			}
		}
	}
	output := outputs[l.stream.output]
	for i := 0; output != nil && i < output.Len(); i++ {
		if math.IsNaN(output.At(i)) {
			return fmt.Errorf("%w: the model's answer to it is NaN", graph.ErrInvalidInput)
		}
	}
	return nil
}

// predict changes nothing. With an id, it also returns the entry under which the rows can wait.
func (l *Learner) predict(ctx context.Context, id string, inputs train.Batch, at float64) (train.Batch, *entry, error) {
	outputs, err := l.stream.answering().Predict(ctx, inputs)
	if err != nil || id == "" || l.blank.task.State != nil { // A late label has no place among a state's steps.
		return outputs, nil, err
	}
	answered := l.stream.answerEntry(id, 0, inputs, outputs)
	answered.Time = at
	return outputs, answered, nil
}

// keep lets an answered row wait for its label. It does nothing for nil.
func (l *Learner) keep(answered *entry) error {
	if answered == nil {
		return nil
	}
	s := &l.stream
	err := s.hold(answered)
	if !l.unsaved.Swap(true) {
		if l.keeper.archive != nil && s.desk.isUnopened() {
			l.tend() // A new run's first checkpoint starts its journal.
		} else {
			time.AfterFunc(tendInterval, l.tend)
		}
	}
	return err
}

// Label gives the label of the row that waits under an id: a value, or a record of the target's
// columns. The answer is scored as it was given, and the row is learned. When Label returns nil,
// no kill or power cut can lose that.
//
// An id that is unknown or was labelled before gives [ErrUnknownID] or [ErrRepeatedID], and is
// counted. After a label that does not fit, the row goes on waiting.
func (l *Learner) Label(ctx context.Context, id string, label any) error {
	return l.label(ctx, id, func() (*tensor.Tensor, error) {
		codec := l.codec.Load()
		if l.stream.desk.find(id) == nil { // No label may be admitted for a row that is not there.
			return nil, nil
		} else if codec == nil {
			return nil, fmt.Errorf("%w: the learner has no schema, so it takes only a tensor as a label", graph.ErrInvalidInput)
		}
		target, err := codec.Target(label)
		if err == nil {
			err = l.useSchemaOf(codec)
		}
		return target, err
	})
}

// LabelTensor is [Learner.Label] for a target as the loss takes it, with an entry for each row.
func (l *Learner) LabelTensor(ctx context.Context, id string, target *tensor.Tensor) error {
	return l.label(ctx, id, func() (*tensor.Tensor, error) {
		if target == nil {
			return nil, fmt.Errorf("%w: there is no target", graph.ErrInvalidInput)
		}
		return target, l.widenForNumbers(id, target)
	})
}

func (l *Learner) label(ctx context.Context, id string, encode func() (*tensor.Tensor, error)) error {
	if err := l.lockToLearn(); err != nil {
		return err
	}
	defer l.mu.Unlock()
	began := time.Now()
	target, err := encode()
	if err == nil {
		err = l.stream.startGuard(ctx)
	}
	var e *entry
	if err == nil {
		e, err = l.stream.checkLabel(ctx, id, 0, target)
	}
	if err != nil {
		return err
	}
	if err = l.stream.label(ctx, e); !errors.Is(err, ErrUnknownID) && !errors.Is(err, ErrRepeatedID) {
		err = l.finishRow(began, err)
	}
	return l.acknowledge(err)
}

// Learn answers for a record, and then learns from its label. When it returns, no kill or power
// cut can lose that. A record without a label is only answered. One that is bad gets an error, and
// leaves the weights, scales and scores as they were.
//
// With [data.Options.ID], a record without a label waits for it, and one with only its id and label
// acts as [Learner.Label], and gets an answer with no parts.
//
// With [data.Options.Window], the record is the next of its series: it labels an earlier forecast,
// and its answer is the next forecast. That has no parts until the series fills a window.
func (l *Learner) Learn(ctx context.Context, record any) (data.Answer, error) {
	answers, err := l.LearnAll(ctx, record)
	if len(answers) == 0 {
		return data.Answer{}, err
	}
	return answers[0], err
}

// LearnAll is [Learner.Learn] for several records, with one wait for the disk. If one of them
// cannot be read, none is learned. An unknown or repeated id does not stop the rest: its error comes
// back beside the answers.
func (l *Learner) LearnAll(ctx context.Context, records ...any) ([]data.Answer, error) {
	if err := l.lockToLearn(); err != nil {
		return nil, err
	}
	defer l.mu.Unlock()
	rows, err := l.encode(ctx, records)
	if err != nil {
		return nil, l.finishRow(time.Now(), err)
	}
	return l.takeAll(ctx, rows)
}

// takeAll returns once the rows are on disk. It stops at an error that is not an id's, with the answers so far.
func (l *Learner) takeAll(ctx context.Context, rows []data.Row) ([]data.Answer, error) {
	var idErrors error
	answers := make([]data.Answer, len(rows))
	for i, row := range rows {
		began := time.Now()
		outputs, err := l.stream.take(ctx, row, true)
		if outputs != nil {
			decoded, decodeErr := l.run.task.Decode(l.run.schema, data.WithPlaces(outputs, row.Batch), 1)
			err = errors.Join(err, decodeErr)
			copy(answers[i:], decoded)
		}
		if err = l.finishRow(began, err); errors.Is(err, ErrUnknownID) || errors.Is(err, ErrRepeatedID) {
			idErrors = errors.Join(idErrors, err)
		} else if err != nil {
			return answers[:i], l.acknowledge(err)
		}
	}
	return answers, l.acknowledge(idErrors)
}

// encode reads every record, and keeps what they add to the schema only if all are good.
func (l *Learner) encode(ctx context.Context, records []any) (rows []data.Row, err error) {
	if len(records) == 0 || ctx.Err() != nil {
		return nil, ctx.Err()
	}
	codec, err := l.codecToLearn(ctx, records[0])
	if err != nil {
		return nil, err
	}
	rows = make([]data.Row, len(records))
	for i, record := range records {
		if rows[i], err = codec.Row(record); err != nil {
			if err = inRecord(i, len(records), err); codec.Schema() != l.run.schema {
				err = errors.Join(err, l.useSchema(l.run.schema))
			}
			return nil, err
		}
	}
	if err := l.useSchemaOf(codec); err != nil {
		return nil, err
	}
	return rows, l.stream.startGuard(ctx)
}

// codecToLearn returns the learner's codec. Without one, it fits a schema to the trusted rows or the record.
func (l *Learner) codecToLearn(ctx context.Context, record any) (*data.Codec, error) {
	if codec := l.codec.Load(); codec != nil {
		return codec, nil
	}
	r := l.run
	var schema *data.Schema
	var notes []data.Note
	var err error
	if trusted := r.config.Stream.Trusted; trusted != nil {
		schema, notes, err = data.Fit(ctx, trusted, r.task, r.config.Data)
	} else {
		schema, notes, err = data.FitFirst(record, r.task, r.config.Data)
	}
	if err != nil {
		return nil, err
	}
	for _, note := range notes {
		r.note("%v", note)
	}
	return r.task.Codec(schema, r.config.Data)
}

// useSchemaOf keeps a schema that good rows have fitted, or have added a label to.
func (l *Learner) useSchemaOf(codec *data.Codec) error {
	if codec.Schema() == l.run.schema {
		return nil
	}
	return l.useSchema(codec.Schema())
}

// finishRow counts a row that was taken or refused with err, which it passes on.
func (l *Learner) finishRow(began time.Time, err error) error {
	if err != nil && !l.stream.count(err) {
		return err
	}
	if doneErr := l.rowDone(began); doneErr != nil {
		return doneErr
	}
	return err
}

// acknowledge passes err on once the rows so far are on disk. A caller who hears that an id is
// repeated relies on the first label, so a failure of the disk outranks err.
func (l *Learner) acknowledge(err error) error {
	if diskErr := l.keeper.acknowledge(); diskErr != nil {
		return diskErr
	}
	return err
}

func (l *Learner) lockToLearn() error {
	err := l.lock()
	if err == nil && l.following {
		l.mu.Unlock()
		return errFollowing
	}
	return err
}
