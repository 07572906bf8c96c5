package data

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Series says how consecutive rows become a forecast's input and target.
type Series struct {
	// The input is the last Window rows, and the target lies Horizon rows after the last of them.
	Window  int `json:"window"`
	Horizon int `json:"horizon"`
	// By is the column that names a row's series, and Time the one of its timestamp. Either may be empty.
	By   string `json:"by,omitempty"`
	Time string `json:"time,omitempty"`
	// Layouts holds the inputs that take the window. Any other takes its last row alone.
	Layouts map[string]WindowLayout `json:"layouts"`
}

// WindowLayout is the shape in which an input takes a window. Its oldest row always comes first.
type WindowLayout string

// The layouts of a window.
const (
	WindowFlat     WindowLayout = "flat"     // [batch, window × columns]
	WindowRows     WindowLayout = "rows"     // [batch, window, columns], as recurrent layers take it
	WindowChannels WindowLayout = "channels" // [batch, columns, window], as convolutions take it
)

// Past holds the latest rows of one series. The zero value has none, and JSON can keep it.
type Past struct {
	Rows int `json:"rows"`
	// Time is the last row's timestamp.
	Time float64 `json:"time,omitempty"`
	// Values holds each input's bytes, row after row.
	Values map[string][]byte `json:"values"`
}

// Windows is what a new row makes of a series. Each batch is nil until the series is long enough.
type Windows struct {
	// Latest is the input that ends with the row.
	Latest Batch
	// Due is the input that forecast this row. It holds the row's target and weight, if the row has a target.
	Due Batch
}

// errBackwards marks a row that is older than the one before it.
var errBackwards = errors.New("this row is older than the one before it; the rows of a series must come oldest first, " +
	"and data.Options.Series names the column that tells several series apart")

// Add returns a series' past with one more row from a [Stream] or [Codec.Row], and leaves the
// given one as it was. A missing number repeats the row before it.
//
// A row that goes back in time is bad. The past that comes with that error has its timestamp, so
// that one from the far future costs only the next row.
func (s *Series) Add(past Past, row Row) (Past, Windows, error) {
	backwards := past.Rows > 0 && row.Time != 0 && row.Time < past.Time
	if past.Time = row.Time; backwards {
		return past, Windows{}, &Error{Line: row.Line, Row: true, Err: errBackwards}
	}
	inputs := maps.Clone(row.Batch)
	delete(inputs, Target)
	delete(inputs, RowWeights)
	next := Past{Rows: min(past.Rows+1, s.Window+s.Horizon), Time: row.Time, Values: map[string][]byte{}}
	for name, value := range inputs {
		earlier, size := past.Values[name], len(value.Bytes())
		if len(earlier) != past.Rows*size {
			return past, Windows{}, fault.Row("", row.Line, "", "%q is %v, unlike the series' earlier rows", name, value)
		}
		next.Values[name] = slices.Concat(earlier[len(earlier)-(next.Rows-1)*size:], value.Bytes())
		if !carryOver(next.Values[name], value) {
			return past, Windows{}, fault.Row("", row.Line, "", "%w", ErrSkipped)
		}
	}
	var windows Windows
	var err, dueErr error
	if windows.Latest, err = s.window(next, 0, inputs); next.Rows == s.Window+s.Horizon {
		if windows.Due, dueErr = s.window(next, s.Horizon, inputs); dueErr == nil && row.Labelled && row.Batch[Target] != nil {
			for name, value := range row.Batch {
				if inputs[name] == nil {
					windows.Due[name] = value.Clone()
				}
			}
		}
	}
	return next, windows, errors.Join(err, dueErr)
}

// carryOver fills the gaps of the last of some rows from the one before it, and reports whether it could.
func carryOver(rows []byte, last *tensor.Tensor) bool {
	size, rowBytes := last.DType().Size(), len(last.Bytes())
	for i := range last.Len() {
		if at := len(rows) - rowBytes + i*size; math.IsNaN(last.At(i)) {
			if at < rowBytes {
				return false
			}
			copy(rows[at:at+size], rows[at-rowBytes:])
		}
	}
	return true
}

// window returns the input that ends so many rows before the last, or nil. Row gives the tensors' forms.
func (s *Series) window(past Past, back int, row Batch) (window Batch, err error) {
	if past.Rows < s.Window+back {
		return nil, nil
	}
	window = Batch{}
	for name, form := range row {
		rowBytes, layout := len(form.Bytes()), s.Layouts[name]
		values := past.Values[name][(past.Rows-back-s.Window)*rowBytes:][:s.Window*rowBytes]
		switch layout {
		case "":
			values = values[len(values)-rowBytes:]
		case WindowChannels:
			values = transposed(values, s.Window, form.DType().Size())
		}
		shape := append([]int{1}, s.rowShape(name, form.Shape()[1:])...)
		if window[name], err = tensor.FromBytes(form.DType(), slices.Clone(values), shape...); err != nil {
			return nil, err
		}
	}
	return window, nil
}

// rowShape returns the shape of an input's window, given that of one of its rows.
func (s *Series) rowShape(name string, row []int) []int {
	switch s.Layouts[name] {
	case WindowFlat:
		return []int{s.Window * row[0]}
	case WindowRows:
		return []int{s.Window, row[0]}
	case WindowChannels:
		return []int{row[0], s.Window}
	}
	return row
}

func transposed(values []byte, rows, size int) []byte {
	result, columns := make([]byte, len(values)), len(values)/size/rows
	for i := range rows * columns {
		copy(result[(i%columns*rows+i/columns)*size:], values[i*size:][:size])
	}
	return result
}

// layoutOf says how an input could take a window, and how many values each row then has.
func layoutOf(spec tensor.Spec, window int) (layout WindowLayout, columns int) {
	switch shape := spec.Shape; {
	case spec.DType == tensor.String:
	case len(shape) == 2 && shape[1] == tensor.Dynamic:
		return WindowFlat, tensor.Dynamic
	case len(shape) == 2 && shape[1]%window == 0:
		return WindowFlat, shape[1] / window
	case len(shape) != 3:
	case shape[1] == window || shape[1] == tensor.Dynamic:
		return WindowRows, shape[2]
	case shape[2] == window || shape[2] == tensor.Dynamic:
		return WindowChannels, shape[1]
	}
	return "", 0
}

// WindowLayouts returns the inputs that would take a window of so many rows, and how.
func (t Task) WindowLayouts(window int) map[string]WindowLayout {
	if window < 1 {
		return nil
	}
	_, layouts, _ := t.forOneRow(window) // Reading the data reports a model that takes none.
	return layouts
}

// forOneRow returns the task of encoding one row of a window, and the inputs that take the window:
// those with an axis for it, or else the first that has room.
func (t Task) forOneRow(window int) (Task, map[string]WindowLayout, error) {
	layouts, whole := map[string]WindowLayout{}, t.Inputs
	t.Inputs = slices.Clone(whole)
	for _, rank := range []int{3, 2} {
		for i, spec := range whole {
			layout, columns := layoutOf(spec, window)
			if layout != "" && len(spec.Shape) == rank && (rank == 3 || len(layouts) == 0) && (Task{Inputs: whole}).batchAxis(spec) == 0 {
				layouts[spec.Name], t.Inputs[i] = layout, tensor.Spec{Name: spec.Name, DType: spec.DType, Shape: []int{spec.Shape[0], columns}}
			}
		}
	}
	if len(layouts) == 0 || slices.ContainsFunc(whole, func(spec tensor.Spec) bool { return spec.DType == tensor.String }) {
		return t, nil, fmt.Errorf("data.Options.Window is %d, and the model takes %s; it needs numbers in the shape "+
			"[batch, %[1]d, columns], [batch, columns, %[1]d] or [batch, %[1]d × columns]", window, join(whole, " and "))
	}
	return t, layouts, nil
}
