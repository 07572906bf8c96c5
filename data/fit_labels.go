package data

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// fitLabels settles the label of each class: as the options, an earlier schema or the model has them,
// or else from the data. Seen holds its labels, and all also the words, such as NA, that may mean a gap.
func (l *loader) fitLabels(all, seen profile.Tally) (err error) {
	if classes := l.task.Classes(); len(all) == classes && !mostlyNumbers(seen) {
		seen = all // the model has a class for NA or the like
	} else if len(seen) > classes {
		seen = seen.Where(func(label string) bool { return label != "NA" })
	}
	labels, numbered := l.knownLabels(seen)
	switch {
	case len(l.options.Classes) > 0:
		labels, err = l.options.Classes, l.checkClasses(labels, numbered)
	case len(labels) > 0:
		l.schema.OpenLabels = l.task.Schema != nil && l.task.Schema.OpenLabels && len(l.task.Schema.Labels) > 0
	case l.options.Unlabelled && len(seen) > 0 && len(seen) < l.task.Classes(): // a file to predict lacks some labels, so their order is unknown
	case !numbered:
		labels, err = l.guessLabels(l.firstToCome(seen))
		l.schema.OpenLabels = l.streamed && len(seen) == 0 || l.partial && len(labels) > 0
	}
	if l.setLabels(labels); len(labels) > 0 {
		l.notef("the classes are %s", describeLabels(labels))
	} else {
		l.schema.Spellings = l.spellings(seen)
		if len(l.task.Labels) > 0 && !isNumber(l.task.Labels[0]) {
			l.guessf("the labels are taken for the numbers of the model's classes, which are %s", describeLabels(l.task.Labels))
		}
	}
	return err
}

// knownLabels returns the labels that the model was trained with, or reports that they are class numbers.
func (c *contract) knownLabels(seen profile.Tally) (labels []string, numbered bool) {
	earlier, own := c.task.Schema, c.task.Labels
	counted := len(own) > 0
	for class, label := range own {
		counted = counted && label == strconv.Itoa(class)
	}
	switch {
	case earlier != nil && len(earlier.Labels) > 0:
		return earlier.Labels, false
	case earlier != nil && earlier.Classes > 0:
		return nil, true
	case len(own) == 0 || counted:
		return nil, counted || earlier != nil && !earlier.OpenLabels
	case len(seen) > 0 && mostlyNumbers(seen) && !slices.ContainsFunc(own, isNumber) && len(c.options.Classes) == 0:
		return nil, true // the model names its classes, and the data gives their numbers
	}
	return own, false
}

// guessLabels orders labels as scikit-learn does, and folders as torchvision does. It returns nothing
// for class numbers. A stream leaves out the rarest labels that the model has no room for.
func (l *loader) guessLabels(seen profile.Tally) ([]string, error) {
	classes, numeric := l.task.Classes(), mostlyNumbers(seen)
	if ignored := l.task.Loss.IgnoreLabel; ignored != nil {
		seen = seen.Where(func(label string) bool { return profile.Key(label) != strconv.FormatInt(*ignored, 10) })
	}
	if byText := slices.Sorted(slices.Values(seen.Sorted())); l.content.Files != nil && len(seen) == classes && !slices.Equal(byText, seen.Sorted()) {
		return byText, nil
	}
	if numbers := byNumber(seen); numeric && (len(seen) != classes || len(numbers) == len(seen.Where(isNumber))) {
		return renumber(numbers, classes), nil
	}
	if len(seen) != classes {
		seen = seen.Merged()
	}
	if ranked := seen.ByCount(); classes > 0 && len(seen) > classes {
		if rarest := ranked[len(ranked)-1]; !l.streamed {
			return nil, fmt.Errorf("there are %d different labels (%s), and the model's output %v has %d classes; the rarest is %s%s",
				len(seen), fault.List(ranked), l.task.Output, classes, fault.Quote(rarest), onLine(seen[rarest].Line))
		}
		for _, label := range ranked[classes:] {
			delete(seen, label)
		}
	}
	labels := seen.Sorted()
	if classes == 2 && len(labels) == 1 && affirms(labels[0]) {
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

func mostlyNumbers(seen profile.Tally) bool {
	lead := 0
	for label, sighting := range seen {
		if isNumber(label) {
			lead += sighting.Count
		} else {
			lead -= sighting.Count
		}
	}
	return lead >= 0
}

// byNumber returns the most frequent spelling of each number among the labels.
func byNumber(seen profile.Tally) map[float64]string {
	numbers := map[float64]string{}
	for _, label := range slices.Backward(seen.ByCount()) {
		if number, ok := profile.Number(label); ok {
			numbers[number] = label
		}
	}
	return numbers
}

// renumber maps numeric labels to classes where they plainly are a scheme of their own, such as 1 to
// 10, or -1 and 1. Any other number outside the classes is more likely a mistake, and stays one.
func renumber(spelled map[float64]string, classes int) (labels []string) {
	numbers := slices.Sorted(maps.Keys(spelled))
	if len(numbers) != classes || classes == 0 || slices.ContainsFunc(numbers, func(x float64) bool { return x != math.Trunc(x) }) {
		return nil
	}
	first, last := numbers[0], numbers[classes-1]
	run, signs := first != 0 && last-first == float64(classes-1), classes == 2 && first == -1 && last == 1
	if !run && !signs && first < float64(classes) {
		return nil
	}
	for _, number := range numbers {
		labels = append(labels, spelled[number])
	}
	return labels
}

// spellings returns how the class numbers are written, or nothing if all are plain.
func (c *contract) spellings(seen profile.Tally) (spellings []string) {
	for number, label := range byNumber(seen) {
		if class := int(number); float64(class) == number && 0 <= class && class < c.task.Classes() && label != strconv.Itoa(class) {
			spellings = append(spellings, make([]string, max(class+1-len(spellings), 0))...)
			spellings[class] = label
		}
	}
	return spellings
}

func describeLabels(labels []string) string {
	var parts []string
	for class, label := range labels {
		if label != "" {
			parts = append(parts, fmt.Sprintf("%s = %d", fault.Quote(label), class))
		}
	}
	return join(parts, ", ")
}
