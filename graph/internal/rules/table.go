// Package rules says how each ONNX operator is differentiated. There is a file for each family of
// operators, and network layers have a package of their own.
//
// Where a function has a kink, the rules choose the slope that PyTorch chooses.
package rules

import (
	"maps"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/layers"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Table returns every operator that is known.
func Table() autodiff.Table {
	table := autodiff.Table{}
	for _, family := range []autodiff.Table{
		arithmetic, functions, activations, products, reductions, movement, slicing, indexing,
		losses, signals, sequences, control, classical, fused, gradientFree(), layers.Table(),
	} {
		maps.Copy(table, family)
	}
	return table
}

type (
	call     = autodiff.Call
	operator = autodiff.Operator
)

// gradient is the operator whose first input alone has a gradient.
func gradient(rule func(c *call) *ir.Value) operator {
	return operator{Gradient: func(c *call) []*ir.Value { return list(rule(c)) }}
}

// lowering is the operator whose only output is computed by others.
func lowering(rule func(c *call) *ir.Value) operator {
	return operator{Lower: func(c *call) []*ir.Value { return list(rule(c)) }}
}

func noted(note string, o operator) operator {
	o.Note = note
	return o
}

func list(values ...*ir.Value) []*ir.Value { return values }

func zero() *ir.Value { return ir.Float(0) }
func one() *ir.Value  { return ir.Float(1) }

func int64s(v *ir.Value) *ir.Value { return v.Cast(tensor.Int64) }

// pinned returns an integer input as numbers, or refuses the node.
func pinned(c *call, input int, what string) ([]int, bool) {
	values, ok := c.PinInts(c.In(input))
	if !ok {
		c.Refuse("the data decide its %s, which must follow from constants and shapes", what)
	}
	return values, ok
}

// pinnedAxes returns an optional input of axes of x, counted from 0. It is nil if left out.
func pinnedAxes(c *call, input int, x *ir.Value) ([]int, bool) {
	if c.In(input) == nil {
		return nil, true
	}
	axes, ok := pinned(c, input, "axes")
	for i, axis := range axes {
		axes[i] = x.Axis(axis)
	}
	return axes, ok
}

// setting returns entry i of an optional list attribute.
func setting(c *call, name string, i, fallback int) int {
	if values := c.Ints(name); i < len(values) {
		return values[i]
	}
	return fallback
}
