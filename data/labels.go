package data

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// fitLabels returns the label of each class, or nothing if the labels are class numbers as they stand.
// With lenient, labels beyond the model's classes are left out, rarest first, instead of being an error.
func fitLabels(seen tally, task Task, o Options, lenient bool) ([]string, error) {
	classes := task.Classes()
	if len(o.Classes) > 0 {
		if classes > 0 && len(o.Classes) > classes {
			return nil, fmt.Errorf("data.classes lists %d labels, and the model's output %v has %d classes", len(o.Classes), task.Output, classes)
		}
		return o.Classes, nil
	}
	if o.Inherited.knowsLabels(seen, classes) {
		return o.Inherited.Labels, nil
	}
	if numbers, ok := numericLabels(seen, task); ok {
		return renumber(numbers, classes), nil
	}
	if len(seen) != classes {
		seen = seen.merged()
	}
	if ranked := seen.byCount(); classes > 0 && len(seen) > classes {
		if rarest := ranked[len(ranked)-1]; !lenient {
			return nil, fmt.Errorf("there are %d different labels (%s), and the model's output %v has %d classes; the rarest is %s%s",
				len(seen), fault.List(ranked), task.Output, classes, fault.Quote(rarest), onLine(seen[rarest].line))
		}
		for _, label := range ranked[classes:] {
			delete(seen, label)
		}
	}
	labels := seen.sorted()
	if classes == 2 && len(labels) > 0 && affirms(labels[0]) && !affirms(labels[len(labels)-1]) {
		slices.Reverse(labels)
	} else if classes == 2 && len(labels) == 1 && affirms(labels[0]) {
		labels = []string{"", labels[0]}
	}
	return labels, nil
}

func onLine(line int) string {
	if line == 0 {
		return ""
	}
	return fmt.Sprintf(", first on line %d", line)
}

func (s *Schema) knowsLabels(seen tally, classes int) bool {
	if s == nil || len(s.Labels) == 0 || classes > 0 && len(s.Labels) > classes {
		return false
	}
	known := newVocabulary(s.Labels)
	for label := range seen {
		if _, ok := known.index(label); !ok {
			return false
		}
	}
	return true
}

// numericLabels returns the different labels in order, if most rows have a number for a label.
func numericLabels(seen tally, task Task) ([]float64, bool) {
	var numbers []float64
	lead := 0
	for label, s := range seen {
		number, ok := plainNumber(label)
		if !ok {
			lead -= s.count
			continue
		}
		if lead += s.count; task.IgnoreLabel == nil || number != float64(*task.IgnoreLabel) {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), lead >= 0
}

// renumber maps numeric labels to classes where they plainly are a scheme of their own, such as 1 to
// 10, or -1 and 1. Any other number outside the classes is more likely a mistake, and stays one.
func renumber(numbers []float64, classes int) []string {
	if len(numbers) != classes || classes == 0 || slices.ContainsFunc(numbers, func(x float64) bool { return x != math.Trunc(x) }) {
		return nil
	}
	first, last := numbers[0], numbers[classes-1]
	run := first != 0 && last-first == float64(classes-1)
	signs := classes == 2 && first == -1 && last == 1
	if !run && !signs && first < float64(classes) {
		return nil
	}
	labels := make([]string, classes)
	for i, number := range numbers {
		labels[i] = fmt.Sprintf("%.0f", number)
	}
	return labels
}

func affirms(label string) bool {
	return slices.Contains([]string{"true", "t", "yes", "y", "ja", "oui", "positive", "pos", "up", "on"}, looseKey(label))
}

func denies(label string) bool {
	return slices.Contains([]string{"false", "f", "no", "n", "nein", "non", "negative", "neg", "down", "off"}, looseKey(label))
}

// yesOrNo reads one of several answers in a row, which have no labels of their own.
func yesOrNo(label string) (float64, error) {
	switch {
	case affirms(label):
		return 1, nil
	case denies(label):
		return 0, nil
	}
	return 0, fmt.Errorf("%s is neither a number from 0 to 1, nor yes or no", fault.Quote(label))
}

func describeLabels(labels []string) string {
	const shown = 12
	var parts []string
	for class, label := range labels[:min(len(labels), shown)] {
		if label != "" {
			parts = append(parts, fmt.Sprintf("%s = %d", fault.Quote(label), class))
		}
	}
	if len(labels) > shown {
		parts = append(parts, fmt.Sprintf("and %d more", len(labels)-shown))
	}
	return strings.Join(parts, ", ")
}

// labeller turns labels into classes, and notices when they come sorted.
type labeller struct {
	schema *Schema
	task   Task
	known  vocabulary

	previous      float64
	rows, changes int
	met           map[float64]bool
}

func newLabeller(schema *Schema, task Task) *labeller {
	return &labeller{schema: schema, task: task, known: newVocabulary(schema.Labels), met: map[float64]bool{}}
}

// class returns a label's class. Parse reads the label as a number.
func (l *labeller) class(label string, parse func(string) (float64, error)) (float64, error) {
	if class, ok := l.known.index(label); ok {
		return float64(class), nil
	}
	number, err := parse(label)
	_, numeric := plainNumber(label)
	switch {
	case err == nil && l.task.IgnoreLabel != nil && number == float64(*l.task.IgnoreLabel):
		return number, nil
	case l.schema.OpenLabels && (len(l.schema.Labels) > 0 || !numeric):
		return l.admit(label)
	case len(l.schema.Labels) > 0:
		return 0, l.unknown(label)
	case err != nil && len(l.schema.Targets) > 1 && l.task.Kind == Binary:
		return yesOrNo(label)
	case err != nil:
		return 0, fmt.Errorf("%w, and the other labels are class numbers", err)
	}
	if err := l.checkNumber(number); err != nil {
		return 0, err
	}
	l.schema.OpenLabels = false
	return number, nil
}

func (l *labeller) checkNumber(number float64) error {
	const advice = "; if the labels have a scheme of their own, list them in data.classes"
	classes := l.task.Classes()
	switch {
	case l.task.Kind == Binary && (number < 0 || number > 1):
		return fmt.Errorf("the label %v is out of range: it must be from 0 to 1"+advice, number)
	case l.task.Kind == Binary:
		return nil
	case number != math.Trunc(number):
		return fmt.Errorf("the label %v is not a whole number; to predict quantities, set loss.kind to mse", number)
	case classes > 0 && (number < 0 || number >= float64(classes)):
		return fmt.Errorf("the label %v is out of range: the model has %d classes, 0 to %d"+advice, number, classes, classes-1)
	case number < 0:
		return fmt.Errorf("the label %v is out of range: classes count from 0"+advice, number)
	}
	return nil
}

func (l *labeller) unknown(label string) error {
	return fmt.Errorf("the label %s is not one of %s", fault.Quote(label), fault.List(l.schema.Labels))
}

// admit gives a label that is new to a stream the next free class. Of two classes, yes is 1.
func (l *labeller) admit(label string) (float64, error) {
	labels := l.schema.Labels
	class := slices.Index(labels, "")
	switch {
	case class >= 0:
	case len(labels) == 0 && l.task.Classes() == 2 && affirms(label):
		labels, class = make([]string, 2), 1
	case len(labels) < l.task.Classes():
		labels, class = append(labels, ""), len(labels)
	default:
		return 0, l.unknown(label)
	}
	labels[class] = strings.Clone(label)
	l.schema.Labels, l.known = labels, newVocabulary(labels)
	return float64(class), nil
}

// follow records the class of the next row.
func (l *labeller) follow(class float64) {
	if l.rows == 0 || class != l.previous {
		l.changes++
		if len(l.met) < maxValuesPerColumn {
			l.met[class] = true
		}
	}
	l.previous = class
	l.rows++
}

// sorted reports whether the classes came in a few long runs.
func (l *labeller) sorted() bool {
	const shortestRun = 4
	return len(l.met) > 1 && l.changes <= 2*len(l.met) && l.rows >= shortestRun*l.changes
}
