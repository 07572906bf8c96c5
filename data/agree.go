package data

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const startAgain = "; to change that, start a new run"

// agree refuses options that contradict a schema which is in force, since they would have no effect.
func (c *contract) agree(s *Schema) error {
	o := c.options
	if o.Fill != nil && s.Missing == MissingFill && (s.Fill == nil || *s.Fill != *o.Fill) {
		return fmt.Errorf("data.Options.Fill is %v, but the model has learned with another filling of gaps"+startAgain, *o.Fill)
	}
	if image := s.Image; image != nil && (len(o.ImageSize) > 0 && (o.ImageSize[0] != image.Height || o.ImageSize[len(o.ImageSize)-1] != image.Width) ||
		!sameChannels(o.ImageMean, image.Mean) || !sameChannels(o.ImageStd, image.Std)) {
		return fmt.Errorf("the model has learned with data.Options.ImageSize [%d %d], data.Options.ImageMean %v and data.Options.ImageStd %v"+startAgain,
			image.Height, image.Width, image.Mean, image.Std)
	}
	if len(s.Inputs) > 0 && len(o.Target) > 0 && len(s.Targets) > 0 && !slices.Equal(o.Target, s.Targets) {
		header := pick.New(s.Header)
		if picked, err := header.Pick(o.Target); (err == nil || !s.Unnamed) && !slices.Equal(header.Of(picked), s.Targets) {
			return fmt.Errorf("data.Options.Target is %s, but the model has learned to predict %s"+startAgain, fault.List(o.Target), fault.List(s.Targets))
		}
	}
	if len(o.Classes) > 0 {
		if err := c.checkClasses(s.Labels, !s.OpenLabels); err != nil {
			return err
		}
	}
	return c.agreeOnColumns(s)
}

func sameChannels(given, stored []float64) bool {
	for i := 0; len(given) > 0 && len(stored) > 0 && i < max(len(given), len(stored)); i++ {
		if math.Abs(given[i%len(given)]-stored[i%len(stored)]) > 1e-9 {
			return false
		}
	}
	return true
}

func (c *contract) agreeOnColumns(s *Schema) error {
	o, header, used := c.options, pick.New(s.Header), s.columnNames()
	named := func(patterns ...string) (names []string) {
		for _, pattern := range patterns {
			columns, _ := header.Pick([]string{pattern}) // the data at hand may have columns that the schema lacks
			names = append(names, pick.Without(header.Of(columns), names)...)
		}
		return names
	}
	// same reports whether patterns pick these columns, and in this order if each pattern is one column.
	same := func(patterns, columns []string) bool {
		chosen, columns := pick.Without(named(patterns...), slices.Concat(named(o.Drop...), named(o.Time, o.ID, o.Weight), s.Targets)), pick.Without(pick.Among(columns, s.Header), s.Targets)
		if len(chosen) != len(patterns) || s.firstRelease() {
			slices.Sort(chosen)
			slices.Sort(columns)
		}
		return len(patterns) == 0 || slices.Equal(chosen, columns)
	}
	field := ""
	for _, input := range s.Inputs {
		columns := (&Schema{Inputs: []Input{input}}).columnNames()
		spec, _ := c.task.input(input.Name)
		for _, name := range slices.Sorted(maps.Keys(o.Inputs)) {
			if given, _ := c.task.input(name); given.Name == input.Name && !same(o.Inputs[name], columns) {
				field = "Inputs"
			}
		}
		if ids := named(o.Hash...); slices.ContainsFunc(input.Columns, func(c Column) bool { return !c.hashed() && slices.Contains(ids, c.Name) }) {
			field = "Hash"
		}
		codes := named(o.Categorical...)
		if spec.DType != tensor.String && slices.ContainsFunc(input.Columns, func(c Column) bool { return !c.categorical() && slices.Contains(codes, c.Name) }) {
			field = cmp.Or(field, "Categorical")
		}
	}
	if len(pick.Among(used, named(o.Drop...))) > 0 {
		field = "Drop"
	} else if len(s.Inputs) == 1 && len(o.Inputs) == 0 && !same(o.Columns, used) {
		field = "Columns"
	}
	if field != "" {
		return fmt.Errorf("data.Options.%s contradicts how the model has learned to read its columns, %s"+startAgain, field, fault.List(used))
	}
	return nil
}

// checkClasses refuses [Options.Classes] where it would change what the model's classes mean.
func (c *contract) checkClasses(known []string, numbered bool) error {
	given, classes := c.options.Classes, c.task.Classes()
	if classes > 0 && len(given) > classes {
		return fmt.Errorf("data.Options.Classes lists %d labels, and the model's output %v has %d classes", len(given), c.task.Output, classes)
	}
	index := c.vocabulary(given)
	if len(known) == 0 && numbered {
		for class := range given {
			known = append(known, strconv.Itoa(class))
			if _, ok := index.Index(known[class]); !ok {
				return nil // the classes get names for the first time
			}
		}
	}
	for class, label := range known {
		if at, ok := index.Index(label); label != "" && (!ok || at != class) {
			return fmt.Errorf("data.Options.Classes is %s, but the model has learned the classes %s; for others, start from untrained weights or a new head",
				fault.List(given), fault.List(known))
		}
	}
	return nil
}
