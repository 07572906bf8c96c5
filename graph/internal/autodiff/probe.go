package autodiff

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// InlineLimit is the size above which a graph that is not optimised reads a constant in place, as an input.
const InlineLimit = 1 << 14

// foldingRounds bounds how often a probe asks again. More rounds could only find more static sizes.
const foldingRounds = 2

// Probe gives facts to every value that the graph's outputs or the extra values need. The
// runtime's own inference says which dimensions are static, and one run gives every rank.
func (e *Engine) Probe(ctx context.Context, extra ...*ir.Value) error {
	if err := e.checkExamples(); err != nil {
		return err
	}
	roots := append(e.graph.Roots(), extra...)
	values := computedValues(roots)
	if err := e.describe(ctx, values); err != nil {
		return err
	}
	unranked := slices.DeleteFunc(slices.Clone(values), (*ir.Value).Known)
	unsteady := slices.DeleteFunc(slices.Clone(unranked), func(v *ir.Value) bool { return !rankMayVary(v) })
	if err := e.measure(ctx, values); err != nil {
		return err
	}
	for _, v := range unsteady {
		e.pins = append(e.pins, pin{node: v.Producer, value: ir.Op("Shape", ir.Op("Shape", v)), want: []int{v.Rank()}})
	}
	// Ranks and constants let the runtime's inference go on where it had stopped.
	for round := range foldingRounds {
		proved := e.proveSizes(roots, true)
		if !e.foldConstants(roots) && !proved && (round > 0 || len(unranked) == 0) {
			break
		}
		if err := e.describe(ctx, computedValues(roots)); err != nil {
			return err
		}
	}
	e.proveSizes(roots, false)
	for _, node := range ir.Sorted(roots...) {
		if output := outputOf(node, 0); output != nil && output.Source() != output {
			output.Facts = output.Source().Facts
		}
	}
	return nil
}

// computedValues lists the outputs of nodes other than Identity. A value that has replaced
// another takes over its facts.
func computedValues(roots []*ir.Value) []*ir.Value {
	var values []*ir.Value
	for _, node := range ir.Sorted(roots...) {
		for _, output := range node.Outputs {
			switch {
			case output == nil || output.Producer != node:
			case output.Source() == output:
				values = append(values, output)
			case output.Seen != nil:
				output.Source().Like(output)
			}
		}
	}
	return values
}

// rankMayVary reports whether other input sizes could give v another rank, which no rule allows for.
func rankMayVary(v *ir.Value) bool {
	node := v.Producer
	return node.Operator() == "If" || node.Operator() == "Squeeze" && node.In(1) == nil
}

func (e *Engine) checkExamples() error {
	for _, input := range e.graph.Inputs {
		if input.Example == nil {
			return fmt.Errorf("input %q has no example", input.Name)
		}
		input.Seen = append([]int{}, input.Example.Shape()...)
		if input.Shape == nil {
			input.Shape = append([]int{}, slices.Repeat([]int{tensor.Dynamic}, len(input.Seen))...)
		}
		if input.Rank() != len(input.Seen) {
			return fmt.Errorf("input %q has %d dimensions, and its example is %v", input.Name, input.Rank(), input.Example)
		}
		input.Symbols = make([]string, input.Rank())
		for axis := range input.Symbols {
			input.Symbols[axis] = ir.Symbol(input.Name, axis)
		}
	}
	return nil
}

func (e *Engine) describe(ctx context.Context, values []*ir.Value) error {
	if len(values) == 0 {
		return nil
	}
	sizes := e.symbolSizes()
	for _, v := range values {
		if v.Seen != nil {
			reconcile(v, v.Seen, sizes) // a symbol of our own would keep the runtime from finding an input's
		}
	}
	model, _, err := e.encode(values, true)
	if err != nil {
		return err
	}
	specs, err := e.runtime.Describe(ctx, model)
	if err != nil {
		return err
	}
	byName := make(map[string]tensor.Spec, len(specs))
	for _, spec := range specs {
		byName[spec.Name] = spec
	}
	for i, v := range values {
		spec := byName[probeName(i)]
		seen := v.Seen
		v.Facts = ir.Facts{DType: spec.DType, Shape: spec.Shape, Symbols: spec.DimNames, Sequence: spec.DType == 0}
		if seen != nil {
			reconcile(v, seen, sizes)
		}
	}
	return nil
}

// symbolSizes returns the size that each of the inputs' symbols has in the probe.
func (e *Engine) symbolSizes() map[string]int {
	sizes := map[string]int{}
	for _, input := range e.graph.Inputs {
		for axis, symbol := range input.Symbols {
			sizes[symbol] = input.Seen[axis]
		}
	}
	return sizes
}

// measure runs the graph for the shapes of its values, and for the integers that may steer it.
func (e *Engine) measure(ctx context.Context, values []*ir.Value) error {
	values = slices.DeleteFunc(slices.Clone(values), func(v *ir.Value) bool { return v.Sequence || e.measured[v] })
	integers := slices.DeleteFunc(slices.Clone(values), func(v *ir.Value) bool { return !maySteer(v) })
	queries := make([]*ir.Value, 0, len(values)+len(integers))
	for _, v := range values {
		queries = append(queries, ir.Op("Shape", v))
	}
	answers, err := e.evaluate(ctx, append(queries, integers...), nil)
	if err != nil {
		return err
	}
	sizes := e.symbolSizes()
	for i, v := range values {
		reconcile(v, answers[i], sizes)
		e.measured[v] = true
	}
	for i, v := range integers {
		e.observed[v] = answers[len(values)+i]
	}
	return nil
}

func maySteer(v *ir.Value) bool {
	return (v.DType == tensor.Int64 || v.DType == tensor.Int32 || v.DType == tensor.Bool) && v.Shape != nil && v.Rank() <= 1
}

// reconcile records the shape that a value had, and drops whatever inference it contradicts. It
// also drops the symbols that the runtime made up, as the next probe would reuse them.
func reconcile(v *ir.Value, seen []int, symbolSizes map[string]int) {
	shape, symbols := make([]int, len(seen)), make([]string, len(seen))
	for axis, size := range seen {
		shape[axis] = tensor.Dynamic
		if v.Rank() == len(seen) && v.Shape[axis] == size {
			shape[axis] = size
		}
		if len(v.Symbols) == len(seen) {
			if symbolSize, ok := symbolSizes[v.Symbols[axis]]; ok && symbolSize == size {
				symbols[axis] = v.Symbols[axis]
			}
		}
	}
	v.Shape, v.Symbols, v.Seen = shape, symbols, seen
}

// evaluate returns the elements of integer or boolean values. The inputs are the examples, but
// for those that are overridden.
func (e *Engine) evaluate(ctx context.Context, values []*ir.Value, overrides map[string]*tensor.Tensor) ([][]int, error) {
	if len(values) == 0 {
		return nil, nil
	}
	flat := make([]*ir.Value, len(values))
	for i, v := range values {
		if flat[i] = v; v.From("Shape") == nil {
			flat[i] = ir.Op("Reshape", v, ir.Ints(-1))
		}
	}
	restore := UseStandIns(e.table, e.mode, flat...)
	model, inputs, err := e.encode(flat, false)
	restore()
	if err != nil {
		return nil, err
	}
	maps.Copy(inputs, overrides)
	results, err := e.runtime.Run(ctx, model, inputs)
	if err != nil {
		return nil, err
	}
	answers := make([][]int, len(values))
	for i := range answers {
		if results[probeName(i)] == nil {
			return nil, fmt.Errorf("the runtime returned no value for %s", flat[i].Producer.Label())
		}
		answers[i] = ir.IntsOf(results[probeName(i)])
	}
	return answers, nil
}

// encode returns a model whose outputs are the given values, and the inputs to run it on. It
// may declare what earlier probes found.
func (e *Engine) encode(values []*ir.Value, declare bool) ([]byte, map[string]*tensor.Tensor, error) {
	probe := &ir.Graph{Inputs: e.graph.Inputs, Opsets: e.graph.Opsets}
	for i, v := range values {
		output := ir.Output{Name: probeName(i), Value: ir.Op("Identity", v)}
		if declare && v.Seen != nil {
			output.Value, output.Shaped = v, true
		}
		probe.Outputs = append(probe.Outputs, output)
	}
	slices.Reverse(probe.Outputs) // The runtime starts from the last, and holds each value until its outputs are done.
	model, inputs, err := ir.Encode(probe, InlineLimit)
	if err != nil {
		return nil, nil, err
	}
	for _, input := range probe.Inputs {
		inputs[input.Name] = input.Example
	}
	return model, inputs, nil
}

func probeName(i int) string { return "onnxtrain/probe/" + strconv.Itoa(i) }
