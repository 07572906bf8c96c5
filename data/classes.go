package data

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// WithClasses returns the task of a model that [graph.Model.WithClasses] has given these labels.
func (t Task) WithClasses(labels ...string) Task {
	if len(t.Labels) > 0 {
		t.Labels = slices.Concat(t.Labels, labels)
	}
	return t.widenedTo(t.Classes() + len(labels))
}

func (t Task) widenedTo(classes int) Task {
	if has := t.Classes(); t.Kind == graph.TargetClasses && 0 < has && has < classes {
		t.Output.Shape = slices.Clone(t.Output.Shape)
		t.Output.Shape[t.ClassAxis()] = classes
	}
	return t
}

// WithLabels returns the schema with a class for each label that lacks one, beyond the model's if need be.
// It takes no notice of [Options.MaxClasses].
func (t Task) WithLabels(schema *Schema, labels ...string) (*Schema, error) {
	c, err := newContract(t, schema, Options{})
	if err != nil {
		return nil, err
	}
	if len(c.schema.Targets) > 1 {
		return nil, fault.File("", "the target has a column for each class, so there can be no others")
	}
	c.expectLabels()
	const mostAtOnce = 1000 // so that one stray number cannot fill the memory
	c.options.MaxClasses = c.task.Classes() + max(len(labels), mostAtOnce)
	for _, label := range labels {
		if c.lacksTarget(label) {
			return nil, fault.File("", "%s stands for a missing value, and cannot name a class", fault.Quote(label))
		}
		if _, err := c.class(label, parsePlain); err != nil {
			return nil, fault.File("", "%w", err)
		}
	}
	return c.schema, nil
}

// errClassToCome leaves a row out of a set, since only a stream may add its class.
var errClassToCome = fmt.Errorf("its class is yet to come: %w", ErrSkipped)

// mayGrow reports whether the model may get more classes than it has.
func (c *contract) mayGrow() bool {
	return c.task.Kind == graph.TargetClasses && c.options.MaxClasses > c.task.Classes()
}

// addClass gives a label that the model has no class for the next free one, or a new one.
func (c *contract) addClass(label string) (float64, error) {
	labels := slices.Clone(c.schema.Labels)
	number, numeric := profile.Number(label)
	numbered := len(labels) == 0
	if (!numeric || number != math.Trunc(number)) && !slices.ContainsFunc(labels, func(known string) bool { return !isNumber(known) }) {
		return 0, fmt.Errorf("the label %s is not a whole number, as the other labels are", fault.Quote(label))
	}
	if !c.streaming {
		c.classesToCome++
		return 0, errClassToCome
	}
	c.schema = new(*c.schema)
	if numbered && number < float64(c.options.MaxClasses) { // a class number keeps its place
		c.setClasses(int(number) + 1)
		return number, nil
	}
	for class := 0; numbered && class < c.task.Classes(); class++ {
		labels = append(labels, c.schema.Label(class))
	}
	c.setLabels(append(labels, strings.Clone(label)))
	c.setClasses(len(labels) + 1)
	return float64(len(labels)), nil
}

func (c *contract) setClasses(classes int) {
	c.task = c.task.widenedTo(classes)
	c.schema.Classes, c.schema.OpenLabels = c.task.Classes(), false
}

// keepAddedClasses lets options that list the model's first classes stand for those added since, too.
func (c *contract) keepAddedClasses(earlier *Schema) {
	c.task = c.task.widenedTo(earlier.Classes)
	if given := c.options.Classes; earlier.Classes > 0 && len(given) > 0 && len(given) < len(earlier.Labels) {
		c.options.Classes = slices.Concat(given, earlier.Labels[len(given):])
	}
}

// atLimit adds the way out to the error for a label that has no class.
func (c *contract) atLimit(err error) error {
	if !c.streaming || c.task.Kind != graph.TargetClasses {
		return err
	}
	return fmt.Errorf("%w; for a new class, raise fit.Config.Stream.NewClasses", err)
}

// firstToCome returns the labels that the model begins with, if it may grow for the others. Labels
// that include 0 are class numbers, which need no choosing.
func (c *contract) firstToCome(seen profile.Tally) profile.Tally {
	if _, hasZero := byNumber(seen)[0]; !c.mayGrow() || len(seen) <= c.task.Classes() || hasZero && mostlyNumbers(seen) {
		return seen
	}
	seen = seen.Merged()
	first := seen.Sorted()
	slices.SortStableFunc(first, func(a, b string) int { return cmp.Compare(seen[a].Line, seen[b].Line) })
	first = first[:min(len(first), c.task.Classes())]
	return seen.Where(func(label string) bool { return slices.Contains(first, label) })
}

// noteUnseen tells of a category that the schema lacks.
func (e *encoder) noteUnseen(s *slot) {
	if e.streaming && e.options.OnUnseen != nil {
		e.options.OnUnseen(s.Name)
	}
}
