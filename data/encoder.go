package data

import (
	"errors"
	"fmt"
	"slices"

	cells "github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/tabular"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// ErrSkipped marks a row with a missing value, where the options say to skip those.
var ErrSkipped = errors.New("the row has a missing value")

// encoder turns a table's rows into the rows of tensors.
type encoder struct {
	table   *tabular.Reader
	options Options
	schema  *Schema
	binding binding
	// forms holds the inputs and then any target.
	forms []form
	slots []slot

	targets []int
	// mirrored is the input that is its own target, or -1.
	mirrored int
	// labeller is nil unless the target holds labels.
	labeller *labeller

	filled, unknown int
}

// slot is one column's place in a model input.
type slot struct {
	Column
	column, input, offset int
	categories            vocabulary
}

func newEncoder(r *tabular.Reader, task Task, o Options, schema *Schema) (*encoder, error) {
	layout, err := followLengths(r, task, o, schema)
	if err != nil {
		return nil, err
	}
	b, err := bind(r, layout)
	if err != nil {
		return nil, err
	}
	if absent := b.absent(layout.columnNames()); len(absent) > 0 {
		return nil, fault.File(r.File, "the training data had the columns %s, which are not among %s", fault.List(absent), fault.List(r.Columns))
	}
	e := &encoder{table: r, options: o, schema: schema, binding: b, mirrored: -1}
	for _, spec := range task.Inputs {
		if task.batchAxis(spec) > 0 {
			return nil, fault.File(r.File, "the model's input %v does not have its batch first, so its data must be an array file", spec)
		}
		if err := e.addInput(spec, layout.Inputs); err != nil {
			return nil, err
		}
	}
	if o.Unlabelled || task.Kind == None {
		return e, nil
	}
	return e, e.addTarget(task)
}

func (e *encoder) addInput(spec tensor.Spec, inputs []Input) error {
	var columns []Column
	if i := slices.IndexFunc(inputs, func(in Input) bool { return in.Name == spec.Name }); i >= 0 {
		columns = inputs[i].Columns
	}
	shape, ok := fitShape(spec, widthOf(columns))
	if !ok {
		return fault.File(e.table.File, "the training data gave %d values a row, which do not fit the model's input %v", widthOf(columns), spec)
	}
	offset := 0
	for _, c := range columns {
		s := slot{Column: c, column: e.binding[c.Name], input: len(e.forms), offset: offset}
		if c.categorical() {
			s.categories = newVocabulary(slices.Concat(c.Categories, c.Zeros))
		}
		e.slots, offset = append(e.slots, s), offset+c.width()
	}
	if spec.Name == e.schema.TargetInput {
		e.mirrored = len(e.forms)
	}
	e.forms = append(e.forms, form{name: spec.Name, dtype: spec.DType, shape: shape})
	return nil
}

func (e *encoder) addTarget(task Task) error {
	if e.mirrored >= 0 {
		e.forms = append(e.forms, task.mirror(e.forms[e.mirrored]))
		return nil
	}
	if absent := e.binding.absent(e.schema.Targets); len(absent) > 0 {
		return fault.File(e.table.File, "the target %s is not among the columns %s", fault.List(absent), fault.List(e.table.Columns))
	}
	target, ok := task.targetForm(len(e.schema.Targets))
	if !ok {
		return fault.File(e.table.File, "the %d target columns (%s) do not fit the model's output %v; check data.target and loss.kind",
			len(e.schema.Targets), fault.List(e.schema.Targets), task.Output)
	}
	for _, name := range e.schema.Targets {
		e.targets = append(e.targets, e.binding[name])
	}
	if target.dtype == tensor.Int64 || task.Kind == Binary {
		e.labeller = newLabeller(e.schema, task)
	}
	e.forms = append(e.forms, target)
	return nil
}

// encodeInputs writes a row into out, which has one slice for each form.
func (e *encoder) encodeInputs(row tabular.Row, out [][]byte) error {
	for i := range e.slots {
		s := &e.slots[i]
		var err error
		if s.categorical() {
			err = e.putCategory(s, row.Cells[s.column], out[s.input])
		} else {
			err = e.putNumber(s, row.Cells[s.column], out[s.input])
		}
		if err != nil {
			return e.rowFault(row, s.column, err)
		}
	}
	return nil
}

func (e *encoder) rowFault(row tabular.Row, column int, err error) error {
	if !e.table.Named && row.Line == 1 && !errors.Is(err, ErrSkipped) {
		err = fmt.Errorf("%w; if this line is a header, set data.header: true", err)
	}
	return fault.Row(e.table.File, row.Line, e.table.Describe(column), "%w", err)
}

func (e *encoder) putNumber(s *slot, cell string, out []byte) error {
	value, err := e.table.Numbers.Parse(s.column, cell)
	switch {
	case err == nil:
	case !isGap(cell):
		return err
	case e.options.Missing != MissingFill:
		return e.missing(cell, "skip or fill")
	case e.options.Fill != nil:
		value, e.filled = *e.options.Fill, e.filled+1
	case !e.forms[s.input].dtype.IsFloat(): // the mean of tokens or of a mask is no padding
		value, e.filled = 0, e.filled+1
	case s.Mean != nil:
		value, e.filled = *s.Mean, e.filled+1
	default:
		return errors.New("the value is missing, and the column's mean is not known; set data.fill to a number")
	}
	return put(out, e.forms[s.input].dtype, s.offset, value)
}

func (e *encoder) missing(cell, choices string) error {
	if e.options.Missing == MissingSkip {
		return ErrSkipped
	}
	return fmt.Errorf("the value is missing (%s); set data.missing to %s", fault.Quote(cell), choices)
}

func (e *encoder) putCategory(s *slot, cell string, out []byte) error {
	index, known := s.categories.index(cell)
	if cells.IsMissing(cell) || cells.IsPlaceholder(cell) && (!known || e.options.Missing == MissingSkip) {
		if e.options.Missing != MissingFill {
			return e.missing(cell, "skip, or to fill, which makes it a category of its own")
		}
		index, known = s.categories.index("")
		e.filled++
	} else if !known {
		e.unknown++
	}
	dtype := e.forms[s.input].dtype
	if s.OneHot {
		clear(out[s.offset*dtype.Size():][:s.width()*dtype.Size()])
		if !known || index >= s.width() {
			return nil
		}
		return put(out, dtype, s.offset+index, 1)
	}
	if !known && e.options.Missing == MissingSkip {
		return ErrSkipped
	} else if !known {
		return fmt.Errorf("%s is not one of the training data's categories, %s; data.missing: skip leaves out such rows", fault.Quote(cell), fault.List(s.Categories))
	}
	return put(out, dtype, s.offset, float64(index))
}

// labelled reports whether a row has any target.
func (e *encoder) labelled(row tabular.Row) bool {
	return len(e.targets) == 0 || slices.ContainsFunc(e.targets, func(column int) bool { return !e.lacksTarget(row.Cells[column]) })
}

func (e *encoder) lacksTarget(cell string) bool {
	return isGap(cell) && (cell == "" || !slices.Contains(e.schema.Labels, cell))
}

// encodeTarget completes a row that encodeInputs began.
func (e *encoder) encodeTarget(row tabular.Row, out [][]byte) error {
	last := len(e.forms) - 1
	if e.mirrored >= 0 && e.forms[last].name == Target {
		copy(out[last], out[e.mirrored])
	}
	for i, column := range e.targets {
		value, err := e.targetValue(column, row.Cells[column])
		if err == nil {
			err = put(out[last], e.forms[last].dtype, i, value)
		}
		if err != nil {
			return e.rowFault(row, column, err)
		}
		if e.labeller != nil && len(e.targets) == 1 {
			e.labeller.follow(value)
		}
	}
	return nil
}

func (e *encoder) targetValue(column int, cell string) (float64, error) {
	switch {
	case e.lacksTarget(cell) && e.options.Missing == MissingFill: // a target is never made up
		return 0, ErrSkipped
	case e.lacksTarget(cell):
		return 0, e.missing(cell, "skip")
	case e.labeller == nil:
		return e.table.Numbers.Parse(column, cell)
	}
	return e.labeller.class(cell, func(label string) (float64, error) { return e.table.Numbers.Parse(column, label) })
}
