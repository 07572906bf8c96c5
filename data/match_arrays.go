package data

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// matcher gives a source's arrays to the model's inputs and target.
type matcher struct {
	*loader
	free []*Array
}

// take returns the first free array that has one of the names, or nil.
func (m *matcher) take(candidates ...string) *Array {
	names := make([]string, len(m.free))
	for i, a := range m.free {
		names[i] = a.Name
	}
	index := pick.New(names)
	for _, name := range candidates {
		if i := index.Find(name); i != absent {
			return m.takeIf(func(a *Array) bool { return a == m.free[i] })
		}
	}
	return nil
}

// takeIf returns the only free array for which chosen holds, or nil.
func (m *matcher) takeIf(chosen func(*Array) bool) *Array {
	i := slices.IndexFunc(m.free, chosen)
	if i < 0 || slices.ContainsFunc(m.free[i+1:], chosen) {
		return nil
	}
	a := m.free[i]
	m.free = slices.Delete(slices.Clone(m.free), i, i+1)
	return a
}

func (m *matcher) held() string { return cmp.Or(join(m.content.Arrays, ", "), "no arrays") }

// takeTarget returns nil if there is no target among the arrays.
func (m *matcher) takeTarget() (*Array, error) {
	task, names := m.task, m.options.Target
	if len(names) == 0 && len(m.schema.Inputs) == 0 {
		names = slices.Clone(m.schema.Targets)
	}
	marked := m.takeIf(func(a *Array) bool { return a.Target })
	if input, ok := task.input(cmp.Or(append(slices.Clip(names), m.schema.TargetInput)...)); ok && task.Kind != graph.TargetClasses && task.Kind != graph.TargetNone {
		m.schema.TargetInput = input.Name
		return nil, nil
	}
	switch {
	case marked != nil && m.fitting && len(names) == 1 && filepath.Ext(names[0]) != "":
		m.schema.Source = filepath.Base(m.name)
		return marked, nil
	case marked != nil || task.Kind == graph.TargetNone || len(m.free) == 1:
		return marked, nil
	case len(names) > 1:
		return nil, m.faultf("data.Options.Target lists %d names, and arrays have one target; there are %s", len(names), m.held())
	case len(m.options.Target) > 0 && names[0] != Target:
		return m.take(names[0]), nil
	}
	names = slices.Concat(names, targetNames, []string{task.Output.Name, "output_0"})
	if m.options.GuessArrays {
		names = append(names, "y_train", "train_labels", "arr_1")
	}
	target := m.take(slices.DeleteFunc(names, func(name string) bool { _, isInput := task.input(name); return isInput })...)
	if input := task.Inputs[0].Shape; target == nil && m.options.GuessArrays && len(task.Inputs) == 1 && len(m.free) == 2 {
		target = m.takeIf(func(a *Array) bool { return len(a.Shape) == 0 || len(input) == 0 || !fitsDims(input[1:], a.Shape[1:]) })
	}
	return target, nil
}

// takeInputs matches arrays to the model's inputs by name. If one input is left, it may take an array of any name.
func (m *matcher) takeInputs(target *Array) ([]*Array, error) {
	inputs := make([]*Array, len(m.task.Inputs))
	for i, spec := range m.task.Inputs {
		inputs[i] = m.take(m.namesFor(spec, i)...)
	}
	open := slices.Index(inputs, nil)
	if open < 0 {
		return inputs, nil
	}
	spec := m.task.Inputs[open]
	if !slices.Contains(inputs[open+1:], nil) {
		inputs[open] = m.guessInput(target)
	}
	switch a := inputs[open]; {
	case a == nil:
		return nil, m.faultf("nothing here is named for the input %q: the model takes %s, and the data holds %s; match them in data.Options.Inputs",
			spec.Name, join(m.task.Inputs, " and "), m.held())
	case a.Picture == nil && m.fitting:
		m.notef("%v fills the input %q", a, spec.Name)
		m.schema.Arrays = map[string]string{spec.Name: a.Name}
	}
	return inputs, nil
}

func (m *matcher) namesFor(spec tensor.Spec, position int) []string {
	for name, given := range m.options.Inputs {
		if mapped, _ := m.task.input(name); mapped.Name == spec.Name {
			return given
		}
	}
	// The ONNX project numbers the inputs of its test data.
	names := []string{spec.Name, fmt.Sprintf("input_%d", position), m.schema.Arrays[spec.Name]}
	if labels, ok := m.task.labelInput(); ok && labels.Name == spec.Name {
		names = slices.Concat(m.options.Target, names, []string{Target})
	}
	return names
}

func (m *matcher) guessInput(target *Array) *Array {
	if picture := m.takeIf(func(a *Array) bool { return a.Picture != nil }); picture != nil {
		return picture
	}
	if len(m.free) == 0 || !m.free[0].Loose && (!m.options.GuessArrays || len(m.options.Inputs) > 0) {
		return nil
	}
	if len(m.free) == 1 {
		return m.free[0]
	}
	names := []string{"x", "input", "inputs", "features", "images", "data"}
	if target != nil {
		names = append(pick.Respell(target.Name, pick.TargetWord, names...), names...)
	}
	return m.take(names...)
}
