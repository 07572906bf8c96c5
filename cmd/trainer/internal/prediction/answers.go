package prediction

import (
	"maps"
	"math"
	"slices"
	"strconv"

	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Model says what a model's outputs mean.
type Model struct {
	Task   dataset.Task
	Schema *dataset.Schema
	// Outputs names all the outputs, in order.
	Outputs []string
	// Activation is what the task's output ends in, as graph.Model.Activation names it.
	Activation string
}

// answer adds one example's cells to a record.
type answer func(r *record, row int)

func (m Model) answers(outputs map[string]*tensor.Tensor, rows int, style Style) (answer, error) {
	scores := outputs[m.Task.Output.Name]
	if scores != nil && rows == 1 && len(scores.Shape()) == 0 { // The model squeezes a batch of one away.
		var err error
		if scores, err = scores.Reshape(1); err != nil {
			return nil, err
		}
		outputs = maps.Clone(outputs)
		outputs[m.Task.Output.Name] = scores
	}
	if style.Raw || scores == nil || m.Task.Kind == dataset.None {
		return m.raw(outputs, rows)
	}
	if !hasRows(scores, rows) {
		return nil, usererr.Errorf("the output %q is %v, which has no row for each of %d examples", m.Task.Output.Name, scores, rows)
	}
	width := scores.Len() / rows
	switch m.Task.Kind {
	case dataset.Classes:
		return m.classes(scores, rows, style)
	case dataset.Binary:
		return m.decisions(scores, width, style), nil
	}
	return func(r *record, row int) {
		for i := range width {
			r.addElement("prediction", m.part(i, width), scores, row*width+i)
		}
	}, nil
}

func hasRows(value *tensor.Tensor, rows int) bool {
	return value != nil && len(value.Shape()) > 0 && value.Len() > 0 && (rows == 1 || value.Shape()[0] == rows)
}

// raw leaves out outputs that describe the whole batch, such as a loss.
func (m Model) raw(outputs map[string]*tensor.Tensor, rows int) (answer, error) {
	names := slices.DeleteFunc(slices.Clone(m.Outputs), func(name string) bool { return !hasRows(outputs[name], rows) })
	if len(names) == 0 {
		return nil, usererr.Errorf("none of the model's outputs %q has a row for each example", m.Outputs)
	}
	return func(r *record, row int) {
		for _, name := range names {
			width := outputs[name].Len() / rows
			for i := range width {
				r.addElement(name, index(i, width), outputs[name], row*width+i)
			}
		}
	}, nil
}

func (m Model) classes(output *tensor.Tensor, rows int, style Style) (answer, error) {
	layout := metric.LayoutOf(output.Shape(), m.classAxis(output.Shape()))
	if layout.Classes < 2 || layout.Positions%rows != 0 {
		return nil, usererr.Errorf("the output %q is %v, which does not score classes: set loss.kind, or add --raw", m.Task.Output.Name, output)
	}
	scores, positions := output.Float32s(), layout.Positions/rows
	probabilities := make([]float64, layout.Classes)
	return func(r *record, row int) {
		for i := range positions {
			position, part := row*positions+i, m.part(i, positions)
			for class := range probabilities {
				probabilities[class] = float64(scores[layout.First(position)+class*layout.Stride])
			}
			if m.Activation != "softmax" {
				softmax(probabilities) // Right for log-probabilities too.
			}
			m.addChoice(r, part, layout.Best(scores, position), probabilities, style)
		}
	}, nil
}

// classAxis falls back on the last axis that is longer than 1.
func (m Model) classAxis(shape []int) int {
	if axis := m.Task.ClassAxis; axis != nil {
		return (*axis + len(shape)) % len(shape)
	}
	axis := len(shape) - 1
	for axis > 1 && shape[axis] == 1 {
		axis--
	}
	return axis
}

func softmax(values []float64) {
	largest, sum := slices.Max(values), 0.0
	for i, value := range values {
		values[i] = math.Exp(value - largest)
		sum += values[i]
	}
	for i := range values {
		values[i] /= sum
	}
}

// decisions answers yes or no for each of an example's width values.
func (m Model) decisions(output *tensor.Tensor, width int, style Style) answer {
	return func(r *record, row int) {
		for i := range width {
			p := output.At(row*width + i)
			if m.Activation != "sigmoid" {
				p = 1 / (1 + math.Exp(-p))
			}
			class := 0
			if p > 0.5 {
				class = 1
			}
			m.addChoice(r, m.part(i, width), class, []float64{1 - p, p}, style)
		}
	}
}

// addChoice adds the chosen label and its probability.
func (m Model) addChoice(r *record, part string, class int, probabilities []float64, style Style) {
	if len(m.Schema.Labels) == 0 {
		r.addNumber("prediction", part, strconv.Itoa(class))
	} else {
		r.addText("prediction", part, m.Schema.Label(class))
	}
	r.addProbability(part, probabilities[class])
	if !style.Probabilities {
		return
	}
	if part != "" {
		part += "_"
	}
	for class, p := range probabilities {
		r.addProbability(part+m.Schema.Label(class), p)
	}
}

// part names one of an example's count answers, by its target column if there is one for each.
func (m Model) part(i, count int) string {
	if count > 1 && len(m.Schema.Targets) == count {
		return m.Schema.Targets[i]
	}
	return index(i, count)
}

func index(i, count int) string {
	if count == 1 {
		return ""
	}
	return strconv.Itoa(i)
}
