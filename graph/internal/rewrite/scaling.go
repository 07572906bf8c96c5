package rewrite

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Scaling is a graph.Scaling.
type Scaling struct {
	Name            string
	Mean, Deviation *tensor.Tensor
	Low, High       *tensor.Tensor
}

// The ends of the names of a scaling's constants.
const meanSuffix, deviationSuffix = "/mean", "/deviation"

// Scale makes an input x reach the model as (x-mean)/deviation, or an output y leave it as
// y*deviation+mean. Values of 16 bits are scaled as float32, and such an output becomes float32.
func Scale(model *onnxpb.ModelProto, s Scaling) (*onnxpb.ModelProto, error) {
	e := edit(model)
	spec, isInput, err := e.boundary(s.Name)
	if err != nil {
		return nil, err
	}
	if !isInput && (s.Low != nil || s.High != nil) {
		return nil, fmt.Errorf("only an input can have limits, and %q is an output", s.Name)
	}
	own := spec.DType
	if own != tensor.Float64 {
		spec.DType = tensor.Float32
	}
	constants := map[string]string{}
	for _, term := range []struct {
		suffix   string
		value    *tensor.Tensor
		floor    float64
		optional bool
	}{
		{meanSuffix, s.Mean, math.Inf(-1), false}, {deviationSuffix, s.Deviation, 0, false},
		{"/low", s.Low, math.Inf(-1), true}, {"/high", s.High, math.Inf(-1), true},
	} {
		if term.optional && term.value == nil {
			continue
		}
		value, err := scalingTerm(term.value, spec, term.floor)
		if err != nil {
			return nil, fmt.Errorf("the %s of %q: %w", term.suffix[1:], s.Name, err)
		}
		constants[term.suffix] = e.constant(s.Name+term.suffix, value)
	}
	inner := e.fresh(s.Name + "/standardized")
	Rename(e.graph, s.Name, inner)
	if isInput {
		e.scaleInput(s.Name, inner, constants, own, spec.DType)
		return e.finish()
	}
	if own != spec.DType {
		inner = e.widenOutput(s.Name, inner)
	}
	e.addAs(s.Name, "Add", []string{e.add("Mul", []string{inner, constants[deviationSuffix]}), constants[meanSuffix]})
	return e.finish()
}

func (e *editor) scaleInput(value, inner string, constants map[string]string, own, working tensor.DType) {
	const broadcastingLimits = 8 // this opset's only other changes add to Sum, Mean and MaxPool
	if own != working {
		value = e.cast(value, working)
	}
	for _, step := range [][2]string{{"Sub", meanSuffix}, {"Div", deviationSuffix}, {"Max", "/low"}, {"Min", "/high"}} {
		if constant := constants[step[1]]; constant != "" {
			value = e.add(step[0], []string{value, constant})
		}
	}
	isNoCast := func(reader *onnxpb.NodeProto) bool { return reader.GetOpType() != "Cast" }
	if own != working && slices.ContainsFunc(newIndex(e.graph).readers[inner], isNoCast) {
		e.cast(value, own) // a model that casts its input at once needs no rounding
	}
	e.graph.Node[len(e.graph.Node)-1].Output[0] = inner
	for _, set := range e.model.OpsetImport {
		if len(constants) > 2 && e.opset == oldestOpset && (set.GetDomain() == "" || set.GetDomain() == "ai.onnx") {
			set.Version = new(int64(broadcastingLimits))
		}
	}
}

// widenOutput declares an output of 16 bits as float32, since raw units would overflow it or lose
// their digits. It returns the inner value as float32, from before it was rounded if possible.
func (e *editor) widenOutput(name, inner string) string {
	e.graph.Output[slices.Index(names(e.graph.Output), name)].GetType().GetTensorType().ElemType = new(int32(tensor.Float32))
	e.graph.ValueInfo = slices.DeleteFunc(e.graph.ValueInfo, func(info *onnxpb.ValueInfoProto) bool { return info.GetName() == name })
	x := newIndex(e.graph)
	if to := onnxfile.Attribute(x.producer[inner], "to"); to != nil && x.producer[inner].GetOpType() == "Cast" && len(x.readers[inner]) == 0 {
		to.I = new(int64(tensor.Float32))
		return inner
	}
	return e.cast(inner, tensor.Float32)
}

// IsScaled reports whether [Scale] has been applied to an input or an output, and still holds.
func IsScaled(model *onnxpb.ModelProto, name string) bool {
	x := newIndex(model.GetGraph())
	nodes := []*onnxpb.NodeProto{x.producer[name]}
	if nodes[0] == nil { // an input
		nodes = x.readers[name]
		if len(nodes) == 1 && nodes[0].GetOpType() == "Cast" {
			nodes = x.readers[nodes[0].Output[0]]
		}
	}
	return slices.ContainsFunc(nodes, func(node *onnxpb.NodeProto) bool { return appliesTerm(node, meanSuffix) })
}

// appliesTerm reports whether [Scale] added a node to apply the mean or the deviation.
func appliesTerm(node *onnxpb.NodeProto, suffix string) bool {
	return len(node.Input) == 2 && strings.HasPrefix(node.Input[1], ConstantPrefix) &&
		strings.HasSuffix(strings.TrimRight(node.Input[1], "_0123456789"), suffix)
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
