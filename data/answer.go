package data

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Answer is what a model says about one row. Most have one part, which is the embedded one.
type Answer struct {
	Part
	// Parts has one for each target column or position, the first included.
	Parts []Part
	// Words has the tag of each word of a text, which the one part then joins with spaces.
	Words []Part
}

// Part is one choice of a class, or one value.
type Part struct {
	// Output names the model's output, in a raw answer only.
	Output string
	// Name tells the parts of an answer apart, by their target column or their index. A lone part has none.
	Name string
	// Label is the class as the user spelled it, or the value with all the digits that its type holds.
	Label string
	// Number says that Label is a number, which may be NaN or infinite.
	Number bool
	// Value is the value, or the index of the class.
	Value float64
	// Interval is nil unless one was asked for.
	Interval *Interval

	// Probability is that of the chosen class. Probabilities has every class's, and Classes their labels.
	Probability   float64
	Probabilities []float64
	Classes       []string
}

// Interval is a range in which a true value probably lies.
type Interval struct{ Lower, Upper float64 }

// Decode turns a model's outputs for so many rows into answers. Without a schema, the labels are the
// model's own. A model that computes its own loss gets raw answers.
func (t Task) Decode(schema *Schema, outputs Batch, rows int) ([]Answer, error) {
	scores := outputs[t.Output.Name]
	if scores != nil && schema != nil && schema.Text != nil && t.form() != whole {
		return t.decodeText(schema, scores, outputs[Target])
	}
	if scores == nil || t.Kind == graph.TargetNone {
		return t.Raw(outputs, rows)
	}
	if !hasRows(scores, rows) && (rows != 1 || scores.Len() != 1) { // a model may squeeze a batch of one away
		return nil, fault.File("", "the output %q is %v, which has no row for each of %d examples", t.Output.Name, scores, rows)
	}
	schema = cmp.Or(schema, &Schema{Labels: t.Labels})
	var parts []Part
	switch t.Kind {
	case graph.TargetClasses:
		layout := metric.LayoutOf(scores.Shape(), t.axisIn(scores.Shape()))
		if layout.Classes < 2 || layout.Positions%rows != 0 {
			return nil, fault.File("", "the output %q is %v, which does not score classes: set graph.Loss.Kind, or ask for raw outputs", t.Output.Name, scores)
		}
		parts = choose(schema, t.classProbabilities(scores, layout), layout.Classes)
	case graph.TargetBinary:
		parts = choose(schema, t.binaryProbabilities(scores), 2)
	default:
		parts = values(scores)
	}
	answers := make([]Answer, rows)
	for row := range answers {
		answers[row].add(parts[row*len(parts)/rows:(row+1)*len(parts)/rows], "", schema.Targets)
	}
	return answers, nil
}

// Raw gives the model's outputs as they are, but for those that describe the whole batch, such as a loss.
func (t Task) Raw(outputs Batch, rows int) ([]Answer, error) {
	answers, names := make([]Answer, max(rows, 0)), t.outputs
	if names == nil {
		names = []string{t.Output.Name}
	}
	for _, name := range names {
		output := outputs[name]
		squeezed := output != nil && rows == 1 && output.Len() == 1 && name == t.Output.Name && t.Kind != graph.TargetNone
		if hasRows(output, rows) || squeezed {
			parts := values(output)
			for row := range answers {
				answers[row].add(parts[row*len(parts)/rows:(row+1)*len(parts)/rows], name, nil)
			}
		}
	}
	if len(answers) == 0 || answers[0].Parts == nil {
		return nil, fault.File("", "none of the model's outputs %q has a row for each example", names)
	}
	return answers, nil
}

// add names the parts by the columns, if there is one for each.
func (a *Answer) add(parts []Part, output string, columns []string) {
	for i := range parts {
		if parts[i].Output = output; len(parts) > 1 && len(columns) == len(parts) {
			parts[i].Name = columns[i]
		} else if len(parts) > 1 {
			parts[i].Name = strconv.Itoa(i)
		}
	}
	if a.Parts == nil {
		a.Part, a.Parts = parts[0], slices.Clip(parts)
	} else {
		a.Parts = append(a.Parts, parts...)
	}
}

func hasRows(t *tensor.Tensor, rows int) bool {
	return t != nil && rows > 0 && len(t.Shape()) > 0 && t.Len() > 0 && (rows == 1 || t.Shape()[0] == rows)
}

// axisIn falls back on the last axis that is longer than 1.
func (t Task) axisIn(shape []int) int {
	if axis := t.Loss.ClassAxis; axis != nil && len(shape) > 0 {
		return (*axis + len(shape)) % len(shape)
	}
	axis := len(shape) - 1
	for axis > 1 && shape[axis] == 1 {
		axis--
	}
	return axis
}

// classProbabilities returns those of each position in turn.
func (t Task) classProbabilities(output *tensor.Tensor, layout metric.Layout) []float64 {
	all := make([]float64, output.Len())
	for position := range layout.Positions {
		p := all[position*layout.Classes:][:layout.Classes]
		for class := range p {
			p[class] = output.At(layout.First(position) + class*layout.Stride)
		}
		if t.activation == "softmax" {
			continue
		}
		largest, sum := slices.Max(p), 0.0 // a softmax is right for log-probabilities too
		for class := range p {
			p[class] = math.Exp(p[class] - largest)
			sum += p[class]
		}
		for class := range p {
			p[class] /= sum
		}
	}
	return all
}

func (t Task) binaryProbabilities(output *tensor.Tensor) []float64 {
	all := make([]float64, 0, 2*output.Len())
	for i := range output.Len() {
		p := output.At(i)
		if t.activation != "sigmoid" {
			p = 1 / (1 + math.Exp(-p))
		}
		all = append(all, 1-p, p)
	}
	return all
}

// choose picks the most probable class at each position. The first wins a tie.
func choose(schema *Schema, probabilities []float64, classes int) []Part {
	labels, numbers := make([]string, classes), true
	for class := range labels {
		labels[class] = schema.Label(class)
		numbers = numbers && (len(schema.Labels)+len(schema.Spellings) == 0 || isNumber(labels[class]) && json.Valid([]byte(labels[class])))
	}
	parts := make([]Part, 0, len(probabilities)/classes)
	for p := range slices.Chunk(probabilities, classes) {
		best := max(slices.Index(p, slices.Max(p)), 0)
		parts = append(parts, Part{Label: labels[best], Number: numbers, Value: float64(best), Probability: p[best], Probabilities: p, Classes: labels})
	}
	return parts
}

func values(t *tensor.Tensor) []Part {
	parts := make([]Part, t.Len())
	words, _ := tensor.Data[string](t) // nil for numbers
	for i := range parts {
		part := Part{Value: t.At(i), Number: words == nil}
		switch dtype := t.DType(); {
		case words != nil:
			part.Label = words[i]
		case dtype == tensor.Float64:
			part.Label = strconv.FormatFloat(part.Value, 'g', -1, 64)
		case dtype.IsFloat():
			part.Label = strconv.FormatFloat(part.Value, 'g', -1, 32)
		default:
			part.Label = strconv.FormatFloat(part.Value, 'f', 0, 64)
		}
		parts[i] = part
	}
	return parts
}
