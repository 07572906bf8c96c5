package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// cacheName fits what exporters call the keys and values of a language model's earlier tokens.
var cacheName = regexp.MustCompile(`^past_(key_values\.\d+\.(key|value)|(key_|value_)?\d+)$`)

// optionalCaches lists the inputs at which attention operators take a cache that may be left out.
var optionalCaches = map[string][]int{"GroupQueryAttention": {3, 4}, "MultiHeadAttention": {6, 7}}

// isCache reports whether an input is [..., batch, heads, earlier tokens, size], of any length.
func isCache(input tensor.Spec) bool {
	rank := len(input.Shape)
	return cacheName.MatchString(input.Name) && input.DType.IsFloat() && rank >= 4 && input.Shape[rank-2] == tensor.Dynamic
}

// WithoutCache returns a language model that reads each text whole: its cache of earlier tokens is
// empty, and is neither an input nor an output. Any other model is returned as it is.
func WithoutCache(model *onnxpb.ModelProto) *onnxpb.ModelProto {
	inputs := onnxfile.Inputs(model.GetGraph())
	tokens := slices.IndexFunc(inputs, func(input tensor.Spec) bool { return input.Name == "input_ids" || input.Name == "inputs_embeds" })
	if tokens < 0 || !slices.ContainsFunc(inputs, isCache) {
		return model
	}
	e := edit(model)
	x, own := newIndex(e.graph), len(e.graph.Node)
	rows := e.add("Gather", []string{e.add("Shape", []string{inputs[tokens].Name}), e.constant("rows", tensor.Vector[int64](0))})
	for _, cache := range inputs {
		if isCache(cache) {
			detach(x, cache.Name)
			e.addEmpty(cache, rows)
		}
	}
	e.graph.Node = slices.Concat(e.graph.Node[own:], e.graph.Node[:own])
	e.graph.Input = slices.DeleteFunc(e.graph.Input, func(info *onnxpb.ValueInfoProto) bool { return isCache(onnxfile.Spec(info)) })
	e.graph.Output = slices.DeleteFunc(e.graph.Output, func(info *onnxpb.ValueInfoProto) bool { return strings.HasPrefix(info.GetName(), "present") })
	return e.model
}

// detach leaves a cache out where it is optional, since such models may not declare its size.
func detach(x index, cache string) {
	for _, node := range x.readers[cache] {
		if node.GetOpType() == "Cast" && len(node.Output) == 1 {
			detach(x, node.Output[0])
		}
		for _, i := range optionalCaches[node.GetOpType()] {
			if i < len(node.Input) && node.Input[i] == cache {
				node.Input[i] = ""
			}
		}
	}
}

// addEmpty computes a cache of no tokens for the given number of rows.
func (e *editor) addEmpty(cache tensor.Spec, rows string) {
	sizes := make([]string, len(cache.Shape))
	for axis, size := range cache.Shape {
		if sizes[axis] = rows; axis != len(sizes)-4 {
			sizes[axis] = e.constant("size", tensor.Vector(int64(max(size, 0))))
		}
	}
	empty := e.add("ConstantOfShape", []string{e.add("Concat", sizes, intAttribute("axis", 0))})
	e.addAs(cache.Name, "Cast", []string{empty}, intAttribute("to", int64(cache.DType)))
}
