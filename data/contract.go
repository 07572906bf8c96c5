package data

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// contract is a schema in force for a task. It decides what single labels and values become.
type contract struct {
	task    Task
	options Options
	// schema is replaced, and never changed, once it has been handed out.
	schema *Schema
	// fitting says that the schema is still being made.
	fitting bool

	labels    profile.Vocabulary
	sequences *sequences
	// filled and unknown count the missing values that were filled in, and the unknown categories.
	filled, unknown int
	// streaming says that the rows come one by one, and so may add classes. Otherwise classesToCome counts those that would.
	streaming     bool
	classesToCome int
}

// newContract applies the options to a schema. Without one it starts a new schema from the task's.
func newContract(task Task, schema *Schema, o Options) (*contract, error) {
	if err := task.check(o); err != nil {
		return nil, err
	}
	c := &contract{task: task, options: o, schema: &Schema{}}
	c.keepAddedClasses(cmp.Or(schema, task.Schema, c.schema))
	if schema == nil {
		c.startFitting(task.Schema)
		err := c.useText(cmp.Or(task.Schema, c.schema).Text)
		if c.schema.Text = c.sequences.text; err == nil {
			err = c.useSeries(cmp.Or(task.Schema, c.schema).Series)
		}
		return c, fileFault("", err)
	}
	*c.schema = *schema
	c.options.ID, c.schema.Weight = cmp.Or(o.ID, schema.ID), cmp.Or(o.Weight, schema.Weight)
	c.schema.Missing, c.schema.Fill = cmp.Or(o.Missing, schema.Missing), cmp.Or(o.Fill, schema.Fill)
	if err := cmp.Or(c.useText(schema.Text), c.useSeries(schema.Series), c.agree(schema)); err != nil {
		return nil, fault.File("", "%w", err)
	}
	if c.setLabels(schema.Labels); len(o.Classes) > 0 {
		c.setLabels(c.options.Classes)
	}
	return c, nil
}

// startFitting begins a schema that keeps the meanings of an earlier one, which may be nil.
func (c *contract) startFitting(earlier *Schema) {
	rule := cmp.Or(earlier, &Schema{})
	c.task.Schema, c.fitting = earlier, true
	c.options.ID = cmp.Or(c.options.ID, rule.ID)
	c.schema = &Schema{Version: schemaVersion, ID: c.options.ID, Missing: cmp.Or(c.options.Missing, rule.Missing), Fill: cmp.Or(c.options.Fill, rule.Fill), Classes: rule.Classes}
	c.schema.Weight = cmp.Or(c.options.Weight, rule.Weight)
}

func (c *contract) setLabels(labels []string) {
	c.schema.Labels, c.labels = labels, c.vocabulary(labels)
}

func (c *contract) vocabulary(values []string) profile.Vocabulary {
	return profile.NewVocabulary(values, c.schema.firstRelease())
}

// labelled reports whether rows need a target of their own.
func (c *contract) labelled() bool {
	return !c.options.Unlabelled && c.task.Kind != graph.TargetNone && c.schema.TargetInput == ""
}

// expectLabels lets later rows bring new labels, if the model has classes to spare.
func (c *contract) expectLabels() {
	c.streaming = true
	if n := len(c.schema.Labels); 0 < n && n < c.task.Classes() && len(c.options.Classes) == 0 {
		c.schema.OpenLabels = true
	}
}

// missing is the outcome of a gap that is not filled.
func (c *contract) missing(text, choices string) error {
	if c.schema.Missing == MissingSkip {
		return ErrSkipped
	}
	return fmt.Errorf("the value is missing (%s); set data.Options.Missing to %s", fault.Quote(text), choices)
}

// fillNumber returns what stands for a missing number. The mean may be nil.
func (c *contract) fillNumber(text string, dtype tensor.DType, model *graph.Preprocessing, mean *float64) (float64, error) {
	fill := c.schema.Fill
	switch rule := c.schema.Missing; {
	case model.FillsGaps && dtype.IsFloat() && (rule != MissingSkip && fill == nil && mean == nil):
		return math.NaN(), nil
	case rule != MissingFill:
		return 0, c.missing(text, "skip or fill")
	case fill == nil && (!dtype.IsFloat() || model.Index && mean == nil): // a gap in tokens or in a mask is padding, which is 0
		fill = new(0.0)
	case fill == nil && mean == nil:
		return 0, fmt.Errorf("the value is missing, and no mean is known; set data.Options.Fill to a number")
	}
	c.filled++
	return *cmp.Or(fill, mean), nil
}

// checkNumber refuses a value that the model's own look-up or encoder has no place for.
func checkNumber(value float64, model *graph.Preprocessing) error {
	switch {
	case math.IsNaN(value):
	case model.Lookup > 0 && (value < 0 || value >= float64(model.Lookup)):
		return fmt.Errorf("the id %v is out of range: the model looks it up in a table of %d, 0 to %d", value, model.Lookup, model.Lookup-1)
	case model.RefusesOthers && !slices.Contains(model.Categories, strconv.FormatFloat(value, 'f', -1, 64)):
		return fmt.Errorf("%v is not one of the model's categories, %s", value, fault.List(model.Categories))
	}
	return nil
}

func (c *contract) lacksTarget(text string) bool {
	return profile.IsGap(text) && (text == "" || !c.labels.Has(text))
}

// putTarget stores a cell as value i of a target. Parse reads the cell as a number.
func (c *contract) putTarget(field *store.Field, row []byte, i int, text string, parse func(string) (float64, error)) (value float64, err error) {
	switch {
	case text == "" && c.sequences.takesIDs(): // the end of a shorter list
		value = float64(c.sequences.ignored)
	case c.lacksTarget(text) && c.schema.Missing == MissingFill: // a target is never made up
		return 0, ErrSkipped
	case c.lacksTarget(text) && text != "" && len(c.schema.Labels) > 0:
		return 0, c.missing(text, "skip, or list it in data.Options.Classes if it is a class")
	case c.lacksTarget(text):
		return 0, c.missing(text, "skip")
	case field.DType == tensor.Int64 || c.task.Kind == graph.TargetBinary:
		value, err = c.class(text, parse)
	default:
		value, err = parse(text)
	}
	if err != nil {
		return 0, err
	}
	return value, store.Put(row, field.DType, i, value)
}

func (c *contract) class(label string, parse func(string) (float64, error)) (float64, error) {
	if class, ok := c.labels.Index(label); ok {
		return float64(class), nil
	}
	number, err := parse(label)
	switch ignored, named := c.task.Loss.IgnoreLabel, len(c.schema.Labels) > 0; {
	case err == nil && ignored != nil && number == float64(*ignored):
		return number, nil
	case named || c.schema.OpenLabels && !isNumber(label):
		return c.admit(label)
	case err != nil && len(c.schema.Targets) > 1 && c.task.Kind == graph.TargetBinary:
		return yesOrNo(label)
	case err != nil:
		return 0, fmt.Errorf("%w, and the labels are class numbers; to name the classes, list them in data.Options.Classes", err)
	}
	if beyond := number >= float64(c.task.Classes()) && number == math.Trunc(number); beyond && c.mayGrow() {
		return c.addClass(label)
	} else if err := c.checkClassNumber(number); err != nil && beyond {
		return 0, c.atLimit(err)
	} else if err != nil {
		return 0, err
	}
	if c.schema.OpenLabels {
		c.schema = new(*c.schema)
		c.schema.OpenLabels = false
	}
	return number, nil
}

func (c *contract) checkClassNumber(number float64) error {
	const advice = "; if the labels have a scheme of their own, list them in data.Options.Classes"
	switch classes, binary := c.task.Classes(), c.task.Kind == graph.TargetBinary; {
	case binary && (number < 0 || number > 1):
		return fmt.Errorf("the label %v is out of range: it must be from 0 to 1"+advice, number)
	case binary:
	case number != math.Trunc(number):
		return fmt.Errorf("the label %v is not a whole number; to predict quantities, set graph.Loss.Kind to mse", number)
	case classes > 0 && (number < 0 || number >= float64(classes)):
		return fmt.Errorf("the label %v is out of range: the model has %d classes, 0 to %d"+advice, number, classes, classes-1)
	case number < 0:
		return fmt.Errorf("the label %v is out of range: classes count from 0"+advice, number)
	}
	return nil
}

// admit gives a new label the next free class, while the labels are open. Of two classes, a word
// such as yes takes class 1 even if it comes first.
func (c *contract) admit(label string) (float64, error) {
	labels := slices.Clone(c.schema.Labels)
	class := slices.Index(labels, "")
	switch full := !c.schema.OpenLabels || class < 0 && len(labels) >= c.task.Classes(); {
	case full && c.mayGrow():
		return c.addClass(label)
	case full:
		return 0, c.atLimit(fmt.Errorf("the label %s is not one of %s", fault.Quote(label), fault.List(labels)))
	case len(labels) == 0 && c.task.Classes() == 2 && affirms(label):
		labels, class = make([]string, 2), 1
	case class < 0:
		labels, class = append(labels, ""), len(labels)
	}
	labels[class], c.schema = strings.Clone(label), new(*c.schema)
	c.setLabels(labels)
	return float64(class), nil
}

// parsePlain reads a number from a record or an array, where the decimal mark is a point.
func parsePlain(text string) (float64, error) { return cell.NewNumbers(1, ".", true).Parse(0, text) }

func isNumber(label string) bool {
	_, ok := profile.Number(label)
	return ok
}

func affirms(label string) bool {
	return slices.Contains([]string{"true", "t", "yes", "y", "ja", "oui", "positive", "pos", "up", "on"}, profile.Key(label))
}

// yesOrNo reads one of several answers in a row, which have no labels of their own.
func yesOrNo(label string) (float64, error) {
	switch {
	case affirms(label):
		return 1, nil
	case slices.Contains([]string{"false", "f", "no", "n", "nein", "non", "negative", "neg", "down", "off"}, profile.Key(label)):
		return 0, nil
	}
	return 0, fmt.Errorf("%s is neither a number from 0 to 1, nor yes or no", fault.Quote(label))
}
