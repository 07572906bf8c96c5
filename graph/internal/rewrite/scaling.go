package rewrite

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Scale makes an input x reach the model as (x-mean)/deviation, or an output y leave it as
// y*deviation+mean.
func Scale(model *onnxpb.ModelProto, name string, mean, deviation *tensor.Tensor) (*onnxpb.ModelProto, error) {
	e := edit(model)
	spec, isInput, err := e.boundary(name)
	if err != nil {
		return nil, err
	}
	if mean, err = scalingTerm(mean, spec, math.Inf(-1)); err != nil {
		return nil, fmt.Errorf("the mean of %q: %w", name, err)
	}
	if deviation, err = scalingTerm(deviation, spec, 0); err != nil {
		return nil, fmt.Errorf("the deviation of %q: %w", name, err)
	}
	inner := e.fresh(name + "/standardized")
	Rename(e.graph, name, inner)
	shift, scale := e.constant(name+"/mean", mean), e.constant(name+"/deviation", deviation)
	if isInput {
		e.addAs(inner, "Div", []string{e.add("Sub", []string{name, shift}), scale})
	} else {
		e.addAs(name, "Add", []string{e.add("Mul", []string{inner, scale}), shift})
	}
	return e.finish()
}

func (e *editor) boundary(name string) (spec tensor.Spec, isInput bool, err error) {
	inputs := onnxfile.Inputs(e.graph)
	if at := slices.IndexFunc(inputs, func(input tensor.Spec) bool { return input.Name == name }); at >= 0 {
		spec, isInput = inputs[at], true
	} else if at := slices.Index(names(e.graph.Output), name); at >= 0 && newIndex(e.graph).producer[name] != nil {
		spec = onnxfile.Spec(e.graph.Output[at])
	} else {
		return spec, false, fmt.Errorf("the model has no input or computed output %q", name)
	}
	if !spec.DType.IsFloat() {
		return spec, false, fmt.Errorf("%v cannot be standardized, as it is not of a float type", spec)
	}
	return spec, isInput, nil
}

// scalingTerm returns a copy of term in the value's type, if all of it is finite and above floor,
// and it broadcasts without changing the value's shape.
func scalingTerm(term *tensor.Tensor, value tensor.Spec, floor float64) (*tensor.Tensor, error) {
	if term == nil {
		return nil, errors.New("it is missing")
	}
	term, err := term.Clone().Convert(value.DType)
	if err != nil {
		return nil, err
	}
	for i := range term.Len() {
		if v := term.At(i); !(v > floor) || math.IsInf(v, 0) {
			return nil, fmt.Errorf("element %d is %v", i, v)
		}
	}
	for value.Shape != nil && len(term.Shape()) > len(value.Shape) && term.Shape()[0] == 1 {
		term, _ = term.Reshape(term.Shape()[1:]...) // the axis would stay in the result
	}
	for i, dim := range term.Shape() {
		axis := len(value.Shape) - len(term.Shape()) + i
		if value.Shape != nil && (axis < 0 || dim != 1 && value.Shape[axis] != dim && value.Shape[axis] != tensor.Dynamic) {
			return nil, fmt.Errorf("its shape %v does not broadcast to %v", term.Shape(), value)
		}
	}
	return term, nil
}

// Rename changes a name, in place, wherever a node of graph or of its subgraphs reads or writes it.
func Rename(graph *onnxpb.GraphProto, from, to string) {
	for _, node := range graph.GetNode() {
		for _, list := range [][]string{node.Input, node.Output} {
			for i := range list {
				if list[i] == from {
					list[i] = to
				}
			}
		}
		for _, inner := range onnxfile.Subgraphs(node) {
			if onnxfile.Defined(inner)[from] {
				continue
			}
			Rename(inner, from, to)
			for _, output := range inner.Output {
				if output.GetName() == from {
					output.Name = &to
				}
			}
		}
	}
}
