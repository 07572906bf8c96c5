package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// defaultID is the key of a request's id, where the data has no column of ids.
const defaultID = "id"

// Request is a record that a client has sent, and the id under which it waits or is labelled.
// The id may be empty.
type Request struct {
	ID     string
	Record data.Record
	// Keys, if set, lists the record's keys as the client wrote them. A schema that is fitted to the
	// record takes its columns in that order, as it would from a file.
	Keys []string
}

// IDKey returns the key under which a client's records hold their ids. It is [data.Options.ID], or
// else "id", or "" if the model has another use for that, or follows a series.
func (l *Learner) IDKey() string {
	if column := l.idColumn(); column != "" {
		return column
	}
	o, schema := l.blank.options, l.knownSchema()
	used := slices.Concat(o.Columns, o.Categorical, o.Target, schema.Targets, []string{o.Time})
	for _, input := range l.blank.task.Inputs {
		used = append(used, input.Name)
	}
	isID := func(name string) bool { return strings.EqualFold(name, defaultID) }
	takesID := func(input data.Input) bool {
		return slices.ContainsFunc(input.Columns, func(c data.Column) bool { return isID(c.Name) })
	}
	if o.Window > 0 || schema.Series != nil || slices.ContainsFunc(used, isID) || slices.ContainsFunc(schema.Inputs, takesID) {
		return ""
	}
	return defaultID
}

func (l *Learner) idColumn() string { return cmp.Or(l.blank.options.ID, l.knownSchema().ID) }

func (l *Learner) knownSchema() *data.Schema {
	return cmp.Or(l.Schema(), l.blank.task.Schema, &data.Schema{})
}

// with returns the request's record, with its id under a key unless that is "".
func (r Request) with(key string) data.Record {
	if key == "" {
		return r.Record
	}
	record := data.Record{key: r.ID}
	maps.Copy(record, r.Record)
	return record
}

// asWritten is with, for a record that may settle the schema.
func (r Request) asWritten(idKey string) any {
	record := r.with(idKey)
	if r.Keys == nil {
		return record
	}
	return iter.Seq2[string, any](func(yield func(string, any) bool) {
		rest := maps.Clone(record)
		for _, key := range slices.Concat(r.Keys, []string{idKey}) {
			if value, ok := rest[key]; ok && !yield(key, value) {
				return
			}
			delete(rest, key)
		}
	})
}

// inRecord says which of several records an error concerns.
func inRecord(i, of int, err error) error {
	if problem, ok := err.(*data.Error); ok { //nolint:errorlint // A wrapper's text would be lost.
		err = &data.Error{Column: problem.Column, Row: problem.Row, Err: problem.Err} // Each record was read as a file of one line.
	}
	if of == 1 {
		return err
	}
	return fmt.Errorf("record %d: %w", i+1, err)
}

// Ask is [Learner.Predict] for several records. If one is bad, none is kept. A record that the schema
// skips gets an answer with no parts.
func (l *Learner) Ask(ctx context.Context, requests ...Request) ([]data.Answer, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	codec, err := l.codecToAsk(ctx, requests)
	if err != nil {
		return nil, err
	}
	answers, answered := make([]data.Answer, len(requests)), make([]*entry, len(requests))
	for i, request := range requests {
		if answers[i], answered[i], err = l.answerRecord(ctx, codec, request.ID, request.Record); err != nil && !errors.Is(err, data.ErrSkipped) {
			return nil, inRecord(i, len(requests), err)
		}
	}
	for _, e := range answered {
		if err := l.keep(e); err != nil {
			return nil, err
		}
	}
	return answers, nil
}

// codecToAsk lets the first request settle the schema only if a row will wait, and all fit it.
func (l *Learner) codecToAsk(ctx context.Context, requests []Request) (*data.Codec, error) {
	if codec := l.codec.Load(); codec != nil {
		return codec, nil
	}
	first := requests[0].asWritten(l.idColumn())
	codec, err := l.codecToAnswer(ctx, "", first)
	waits := slices.IndexFunc(requests, func(r Request) bool { return r.ID != "" })
	if err != nil || waits < 0 {
		return codec, err
	}
	for i, request := range requests {
		if _, err := codec.Encode(request.Record); err != nil && !errors.Is(err, data.ErrSkipped) {
			return nil, inRecord(i, len(requests), err)
		}
	}
	return l.codecToAnswer(ctx, requests[waits].ID, first)
}

// Teach is a stricter [Learner.LearnAll], for a client who must be able to send a refused call again.
// Every record needs a label, beside its inputs or alone under the id of a row that waits. If one
// is bad, or its id is unknown or repeated, nothing changes but the count of such ids.
//
// Only a step can show that a row's loss is not finite. The error then comes beside the answers for
// the records before it, which have been learned.
func (l *Learner) Teach(ctx context.Context, requests ...Request) ([]data.Answer, error) {
	if err := l.lockToLearn(); err != nil {
		return nil, err
	}
	defer l.mu.Unlock()
	if len(requests) == 0 || ctx.Err() != nil {
		return nil, ctx.Err()
	}
	lesson, err := l.readLesson(ctx, requests)
	if err == nil {
		err = l.stream.desk.checkIDs(lesson.rows)
	}
	if errors.Is(err, ErrRepeatedID) { // The client now relies on the first label.
		return nil, l.acknowledge(err)
	} else if err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	if lesson.schema != nil {
		err = l.useSchema(lesson.schema)
	}
	if err = cmp.Or(err, l.stream.startGuard(ctx)); err != nil {
		return nil, err
	}
	l.stream.Skipped, l.stream.Rows = l.stream.Skipped+lesson.skipped, l.stream.Rows+lesson.skipped
	taken, err := l.takeAll(ctx, lesson.rows)
	answers := make([]data.Answer, len(requests))
	for i, answer := range taken {
		answers[lesson.places[i]] = answer
	}
	if err != nil && len(taken) < len(lesson.rows) {
		failed := lesson.places[len(taken)]
		return answers[:failed], inRecord(failed, len(requests), err)
	}
	return answers, err
}

// lesson is what a call of Teach will learn.
type lesson struct {
	rows []data.Row
	// places gives each row's request. The other requests are skipped.
	places  []int
	skipped int64
	// schema is nil unless the rows have fitted it or added to it.
	schema *data.Schema
}

// teachingCodec is apart from the learner's own, so that a refused call leaves no new label behind.
// It serves until it, or the run, has another schema.
type teachingCodec struct {
	*data.Codec
	own, run *data.Schema
}

func (l *Learner) codecToTeach(ctx context.Context, first Request) (*data.Codec, error) {
	if t := l.teaching; t.run != nil && t.run == l.run.schema && t.own == t.Schema() {
		return t.Codec, nil
	}
	known, err := l.codecToLearn(ctx, first.asWritten(l.idColumn()))
	if err != nil && first.ID != "" && len(first.Record) == 1 { // A lone label fits no schema.
		err = cmp.Or(l.stream.desk.checkIDs([]data.Row{{ID: first.ID, LabelOnly: true}}),
			explain(graph.ErrInvalidInput, "the row of this id came as tensors, and no record has settled the schema: label it with a tensor"))
	}
	if err != nil {
		return nil, err
	}
	options := l.run.config.Data
	options.ID = l.IDKey()
	codec, err := l.run.task.Codec(known.Schema(), options)
	if err == nil {
		l.teaching = teachingCodec{codec, codec.Schema(), l.run.schema}
	}
	return codec, err
}

func (l *Learner) readLesson(ctx context.Context, requests []Request) (lesson, error) {
	codec, err := l.codecToTeach(ctx, requests[0])
	if err != nil {
		return lesson{}, err
	}
	read, before, idKey := lesson{}, codec.Schema(), l.IDKey()
	for i, request := range requests {
		row, err := codec.Row(request.with(idKey))
		if errors.Is(err, data.ErrSkipped) {
			read.skipped++
			continue
		}
		if row.ID = request.ID; err == nil {
			err = l.stream.checkLabelled(ctx, row, before)
		}
		if err != nil {
			return lesson{}, inRecord(i, len(requests), err)
		}
		read.rows, read.places = append(read.rows, row), append(read.places, i)
	}
	if l.run.schema == nil || codec.Schema() != before {
		read.schema = codec.Schema()
	}
	return read, nil
}

// checkLabelled finds what take would refuse, as far as that needs no step.
func (s *stream) checkLabelled(ctx context.Context, row data.Row, schema *data.Schema) error {
	if !row.Labelled && schema.Series == nil { // A series needs its rows without a target too.
		names := schema.Targets
		if len(names) == 0 {
			names = []string{data.Target}
		}
		return fault.Row("", 0, "", "there is no label to learn from, under %s", fault.List(names))
	}
	// An answer can be scored against a new class only once the model has it.
	if target := row.Batch[graph.Target]; (row.LabelOnly || s.desk.find(row.ID) != nil) && s.run.classesFor(target) <= s.run.task.Classes() {
		_, err := s.checkLabel(ctx, row.ID, 0, target)
		return err
	}
	return s.checkSize(row)
}

// checkIDs refuses and counts the ids that commit would refuse, if it got these labelled rows in turn.
func (d *desk) checkIDs(rows []data.Row) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.expire(time.Now().Unix())
	var unknown, repeated []string
	seen := map[string]bool{}
	for _, row := range rows {
		switch id := row.ID; {
		case id == "":
		case seen[id] || d.learned[hashID(id)]:
			repeated = append(repeated, id)
		case row.LabelOnly && d.waiting[id] == nil:
			unknown = append(unknown, id)
		}
		seen[row.ID] = true
	}
	d.counts.UnknownIDs, d.counts.RepeatedIDs = d.counts.UnknownIDs+int64(len(unknown)), d.counts.RepeatedIDs+int64(len(repeated))
	return errors.Join(idError(unknown, ErrUnknownID), idError(repeated, ErrRepeatedID))
}

func idError(ids []string, cause error) error {
	if len(ids) == 0 {
		return nil
	}
	return fmt.Errorf("id %s: %w", fault.List(ids), cause)
}
