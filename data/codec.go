package data

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"sync"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Codec encodes records under a schema, and decodes a model's outputs. It is safe for concurrent use.
// Wherever it takes a record, see [Record] for what that may be.
type Codec struct {
	task     Task
	options  Options
	verbatim []string

	mutex    sync.Mutex
	contract *contract
	// encoders are bound to the columns of recent records.
	encoders []boundEncoder
}

// boundEncoder serves records that have the given columns.
type boundEncoder struct {
	*encoder
	given    []string
	labelled bool
}

// NewCodec returns the codec of an export. For a model that remembers no schema, a record holds each
// input under its name.
func NewCodec(model *graph.Model) (*Codec, error) {
	task, err := NewTask(model, graph.Loss{}, nil)
	if err != nil {
		return nil, err
	}
	return task.Codec(task.Schema, Options{})
}

// Codec returns a codec for a schema. With nil, a record holds each input under its name.
func (t Task) Codec(schema *Schema, o Options) (*Codec, error) {
	c, err := newContract(t, schema, o)
	if err != nil {
		return nil, err
	}
	if l := (&loader{contract: c, content: &Content{}, streamed: true}); c.fitting && t.classifies() {
		if err := l.fitLabels(nil, nil); err != nil {
			return nil, fault.File("", "%w", err)
		}
	}
	c.fitting = false
	c.expectLabels()
	return &Codec{task: t, options: o, verbatim: c.verbatim(), contract: c}, nil
}

// FitFirst fits a schema to the first record of many, as [OpenStream] does to a pipe's first row. The
// record needs no target. Its columns are taken for numbers, unless the model knows their categories.
func FitFirst(record any, task Task, o Options) (*Schema, []Note, error) {
	o.OnUnseen = nil // The caller reads the record again.
	ctx, l := context.Background(), &loader{streamed: true, budget: store.Budget{Discard: true}}
	if err := l.open(ctx, Records([]any{record}), task, nil, o); err != nil {
		return nil, nil, err
	}
	if l.content.Table == nil {
		l.options.Unlabelled = true
		_, err := l.load(ctx)
		return l.schema, l.notes, err
	}
	l.content.Table.Live = true
	s := &Stream{loader: l}
	if err := s.start(ctx); err != nil {
		return nil, nil, err
	}
	schema := l.schema // from before the record's label is admitted
	if _, err := s.Next(); err != nil && !errors.Is(err, ErrSkipped) {
		return nil, nil, err
	}
	return schema, l.notes, nil
}

// Schema returns the schema, which is a new value after each new label.
func (c *Codec) Schema() *Schema {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.contract.schema
}

// Encode returns the model's inputs for some records, or for one slice of them. A record that the
// schema would skip is an error that wraps [ErrSkipped].
//
// Under [Schema.Series] the records are consecutive, and each that ends a whole window gives a row.
func (c *Codec) Encode(records ...any) (Batch, error) {
	if c.Schema().Series != nil {
		return c.encodeSeries(Spread(records))
	}
	rows, err := flattenAll(Spread(records), c.verbatim)
	if err != nil {
		return nil, err
	}
	if c.takesArrays(rows) {
		return c.encodeArrays(rows)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	layout := rows.layout()
	e, err := c.bind(layout, false)
	if err != nil {
		return nil, err
	}
	batch, err := newBatch(e.fields, len(rows))
	for row := 0; err == nil && row < len(rows); row++ {
		err = e.encodeInputs(layout.line(rows, row, len(e.table.Columns)))
		e.gather(batch, row, false)
	}
	if err != nil {
		return nil, err
	}
	return e.sequences.finish(batch, forAnswers)
}

// Spread returns the records in a lone slice of maps or structs, and any others as they are.
func Spread(records []any) []any {
	if len(records) != 1 || reflect.ValueOf(records[0]).Kind() != reflect.Slice {
		return records
	}
	var items []any
	for _, item := range reflect.ValueOf(records[0]).Seq2() {
		if kind := reflect.Indirect(reflect.ValueOf(item.Interface())).Kind(); kind != reflect.Map && kind != reflect.Struct {
			return records
		}
		items = append(items, item.Interface())
	}
	return items
}

// Row encodes one record as a [Stream] does a line, with its target and time if it has them. The
// batch is the caller's to keep. Every error is one for which [IsBadRow] holds.
func (c *Codec) Row(record any) (row Row, err error) {
	rows, err := flattenAll([]any{record}, c.verbatim)
	if err == nil && c.takesArrays(rows) {
		row, err = c.arrayRow(rows)
	} else if err == nil {
		row, err = c.tableRow(rows)
	}
	if problem, ok := errors.AsType[*Error](err); ok {
		return Row{}, &Error{Column: problem.Column, Row: true, Err: problem.Err}
	}
	row.Line = 0
	return row, err
}

func (c *Codec) tableRow(rows flatRecords) (Row, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	layout := rows.layout()
	e, err := c.bind(layout, true)
	if err != nil {
		return Row{}, err
	}
	batch, err := newBatch(e.fields, 1)
	if err != nil {
		return Row{}, err
	}
	line := layout.line(rows, 0, len(e.table.Columns))
	if !e.hasInputs(len(layout.columns)) && len(e.targets) > 0 && e.hasTarget(line) && !e.isLabelOnly(line) {
		// Filling every input in would learn from nothing, and lose a late label whose id has the wrong key.
		return Row{}, fault.Row("", 0, "", "the record has a label, but none of the inputs, and no id under %s", fault.Quote(cmp.Or(e.options.ID, "data.Options.ID")))
	}
	return e.row(line, batch)
}

// bind returns an encoder for records of a layout. A column that they lack has missing values.
func (c *Codec) bind(given layout, labelled bool) (*encoder, error) {
	const kept = 8
	for _, e := range c.encoders {
		if e.labelled == labelled && slices.Equal(e.given, given.columns) && maps.Equal(e.table.Nested, given.nested) {
			return e.encoder, nil
		}
	}
	schema, here := c.contract.schema, pick.New(given.columns)
	expected := slices.Concat(schema.columnNames(), schema.Targets)
	if o := c.contract.options; o.ID != "" && o.Time != "" { // A late label has no time.
		expected = append(expected, o.Time)
	}
	if schema.Unnamed || len(given.columns) > 0 && !slices.ContainsFunc(schema.Header, func(name string) bool { return here.Find(name) != absent }) {
		expected = nil // a record in which no name is right is a mistake
	}
	l := &loader{contract: c.contract, name: recordsName, content: &Content{Table: given.table(nil, expected)}, streamed: labelled}
	e, err := l.newEncoder(labelled)
	if err == nil {
		c.encoders = append(c.encoders[max(len(c.encoders)-kept, 0):], boundEncoder{e, given.columns, labelled})
	}
	return e, err
}

func (c *Codec) takesArrays(rows flatRecords) bool {
	return len(c.Schema().Inputs) == 0 || rows.hold(func(m member) bool { return m.picture != nil })
}

// encodeArrays loads the records as a set under a contract of its own, so that pictures need no lock.
func (c *Codec) encodeArrays(rows flatRecords) (Batch, error) {
	c.mutex.Lock()
	own := *c.contract
	c.mutex.Unlock()
	own.schema, own.options.Unlabelled = new(*own.schema), true
	l := &loader{contract: &own, name: recordsName, content: &Content{Arrays: rows.arrays()}, budget: store.Budget{Memory: math.MaxInt64}}
	set, err := l.load(context.Background())
	if err != nil {
		return nil, err
	} else if len(set.skipped) > 0 {
		return nil, fault.Row(recordsName, set.skipped[0]+1, "", "%w", ErrSkipped)
	}
	return set.Example(len(rows))
}

func (c *Codec) arrayRow(rows flatRecords) (row Row, err error) {
	o, schema := c.contract.options, c.Schema()
	take := func(names ...string) (taken member, ok bool) {
		i := slices.IndexFunc(rows[0], func(m member) bool {
			_, isInput := c.task.input(m.key)
			return !isInput && m.key != "" && pick.New(names).Find(m.key) != absent
		})
		if i >= 0 {
			taken = rows[0][i]
			rows[0] = slices.Delete(rows[0], i, i+1)
		}
		return taken, i >= 0 && !taken.isNil()
	}
	if clock, ok := take(o.Time); ok && len(clock.cells) == 1 {
		if row.Time, err = parseTime(clock.cells[0], parsePlain); err != nil {
			return Row{}, fault.Row("", 0, fault.Quote(o.Time), "%w", err)
		}
	}
	if id, ok := take(o.ID); ok && len(id.cells) == 1 {
		row.ID = id.cells[0]
	}
	label, labelled := take(slices.Concat(o.Target, schema.Targets, targetNames)...)
	if labelled && row.ID != "" && len(rows[0]) == 0 {
		target, err := c.target(label.asCells())
		return Row{ID: row.ID, Batch: Batch{Target: target}, Labelled: true, LabelOnly: true}, err
	}
	if row.Batch, err = c.encodeArrays(rows); err != nil {
		return Row{}, err
	}
	if input := row.Batch[schema.TargetInput]; input != nil {
		shape := c.task.mirror(&store.Field{Shape: input.Shape()[1:]}).Shape
		row.Batch[Target], err = input.Reshape(append([]int{1}, shape...)...)
	} else if labelled && c.task.Kind != graph.TargetNone {
		row.Batch[Target], err = c.target(label.asCells())
	}
	row.Labelled = row.Batch[Target] != nil || c.task.Kind == graph.TargetNone
	return row, err
}

// Target encodes a label that comes after its record, as a batch of one. The label is a value, a
// slice with one for each target column, or a record of those columns.
func (c *Codec) Target(label any) (*tensor.Tensor, error) {
	rows, err := flattenAll([]any{label}, nil)
	if err != nil {
		return nil, err
	}
	layout := rows.layout()
	line := layout.line(rows, 0, len(layout.columns))
	if layout.named {
		columns, err := pick.New(layout.columns).Pick(Options{Target: c.Schema().Targets}.targets())
		if err != nil {
			return nil, fault.Row("", 0, "", "the schema %w", err)
		}
		line.Cells = gather(line.Cells, columns)
	}
	return c.target(line.Cells)
}

func (c *Codec) target(cells []string) (*tensor.Tensor, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	schema := c.contract.schema
	if c.contract.sequences.tagsWords() {
		return nil, fault.Row("", 0, "", "tags cannot come later than their words: give both in one record")
	}
	field, ok := c.contract.targetField(len(cells))
	if !ok || c.task.Kind == graph.TargetNone || len(schema.Inputs) > 0 && len(cells) != len(schema.Targets) {
		return nil, fault.Row("", 0, "", "a target of %d values does not fit the model's output %v", len(cells), c.task.Output)
	}
	target, err := field.Zeros(1)
	for i := 0; err == nil && i < len(cells); i++ {
		_, err = c.contract.putTarget(field, target.Bytes(), i, cells[i], parsePlain)
	}
	if err != nil {
		return nil, fault.Row("", 0, "", "%w", err)
	}
	return target, nil
}

// Decode returns an answer for each row of a model's outputs. Where the model has an output for each
// token of a text, pass the outputs through [WithPlaces] first.
func (c *Codec) Decode(outputs Batch) ([]Answer, error) {
	rows := 1
	for _, name := range slices.Backward(append([]string{c.task.Output.Name}, c.task.outputs...)) {
		if output := outputs[name]; output != nil && len(output.Shape()) > 0 {
			rows = output.Shape()[0]
		}
	}
	return c.task.Decode(c.Schema(), outputs, rows)
}
