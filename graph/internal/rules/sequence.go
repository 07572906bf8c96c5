package rules

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// sequences holds the operators on sequences and optional values. Each sequence is spelled out as
// a SequenceConstruct, whose readers then take its elements directly.
var sequences = autodiff.Table{
	"SequenceConstruct": {Gradient: unresolved},
	"SplitToSequence":   {Lower: splitToSequence, Note: "The number of parts must follow from constants and shapes."},
	"SequenceAt": onElements(func(c *call, elements []*ir.Value) []*ir.Value {
		if at, ok := position(c, 1, len(elements), 0); ok {
			return elements[at : at+1]
		}
		return nil
	}),
	"SequenceInsert": onElements(func(c *call, elements []*ir.Value) []*ir.Value {
		at, _ := position(c, 2, len(elements), len(elements))
		return sequenceOf(slices.Insert(elements, at, c.In(1)))
	}),
	"SequenceErase": onElements(func(c *call, elements []*ir.Value) []*ir.Value {
		at, _ := position(c, 1, len(elements), len(elements)-1)
		return sequenceOf(slices.Delete(elements, at, at+1))
	}),
	"ConcatFromSequence": onElements(func(c *call, elements []*ir.Value) []*ir.Value {
		if c.Int("new_axis", 0) != 0 {
			return list(stack(c.Int("axis", 0), elements))
		}
		return list(ir.Concat(c.Int("axis", 0), elements...))
	}),
	"SequenceMap": onElements(sequenceMap),

	"Optional": {Gradient: unresolved},
	"OptionalGetElement": {Gradient: unresolved, Lower: func(c *call) []*ir.Value {
		if optional := c.X.From("Optional"); optional != nil {
			return list(optional.In(0))
		} else if !c.X.Sequence {
			return list(c.X)
		}
		return nil
	}},
}

func unresolved(c *call) []*ir.Value {
	return c.Refuse("the elements of its sequence cannot be told from constants and shapes")
}

// onElements is the operator whose first input is a sequence. It waits until that is spelled out.
func onElements(rule func(c *call, elements []*ir.Value) []*ir.Value) operator {
	return operator{Gradient: unresolved, Lower: func(c *call) []*ir.Value {
		if elements, ok := elementsOf(c, c.X); ok {
			return rule(c, elements)
		}
		return nil
	}}
}

func elementsOf(c *call, sequence *ir.Value) ([]*ir.Value, bool) {
	if construct := sequence.From("SequenceConstruct"); construct != nil {
		return slices.Clone(construct.Inputs), true
	}
	if sequence.From("SequenceEmpty") != nil {
		return nil, true
	}
	if c.Varies(sequence) {
		return nil, false
	}
	length, ok := c.PinInts(ir.Op("SequenceLength", sequence))
	if !ok {
		return nil, false
	}
	elements := make([]*ir.Value, length[0])
	for i := range elements {
		elements[i] = ir.Op("SequenceAt", sequence, ir.Int(i))
	}
	return elements, true
}

func sequenceOf(elements []*ir.Value) []*ir.Value {
	if len(elements) == 0 {
		return list(ir.Op("SequenceEmpty"))
	}
	return list(ir.Op("SequenceConstruct", elements...))
}

// position returns an optional index into a sequence, counted from 0.
func position(c *call, input, length, fallback int) (int, bool) {
	if c.In(input) == nil {
		return fallback, true
	}
	at, ok := pinned(c, input, "position")
	if !ok {
		return fallback, false
	}
	if at[0] < 0 {
		return at[0] + length, true
	}
	return at[0], true
}

func splitToSequence(c *call) []*ir.Value {
	axis, sizes := c.X.Axis(c.Int("axis", 0)), c.In(1)
	if sizes != nil && sizes.Rank() == 1 {
		count := c.Pin(sizes, 0)
		return sequenceOf(ir.NewNode("Split", c.X, int64s(sizes)).With("axis", axis).Outs(count))
	}
	chunk := []int{1}
	if sizes != nil {
		var ok bool
		if chunk, ok = pinned(c, 1, "part size"); !ok {
			return nil
		}
	}
	var lengths []int
	for left := c.Pin(c.X, axis); left > 0; left -= chunk[0] {
		lengths = append(lengths, min(left, chunk[0]))
	}
	parts := c.X.Split(axis, lengths...)
	if sizes == nil && c.Int("keepdims", 1) == 0 {
		for i, part := range parts {
			parts[i] = part.Squeeze(axis)
		}
	}
	return sequenceOf(parts)
}

func sequenceMap(c *call, first []*ir.Value) []*ir.Value {
	columns := [][]*ir.Value{first}
	for _, input := range c.Inputs[1:] {
		if !input.Sequence {
			columns = append(columns, slices.Repeat(list(input), len(first)))
			continue
		}
		elements, ok := elementsOf(c, input)
		if !ok {
			return nil
		}
		columns = append(columns, elements)
	}
	body := c.Body("body")
	results := make([][]*ir.Value, len(body.Outputs))
	for row := range first {
		var arguments []*ir.Value
		for _, column := range columns {
			arguments = append(arguments, column[row])
		}
		for i, result := range body.Inline(arguments, nil) {
			results[i] = append(results[i], result)
		}
	}
	var outputs []*ir.Value
	for _, elements := range results {
		outputs = append(outputs, sequenceOf(elements)...)
	}
	return outputs
}
