package rewrite

import (
	"maps"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Unroll returns a model that takes so many steps of a recurrent one, with shared weights. State
// maps inputs to the outputs that continue them. Every other input and output has the steps along
// axis 0, and shapes gives those of the inputs.
func Unroll(model *onnxpb.ModelProto, state map[string]string, steps int, shapes map[string][]int) (*onnxpb.ModelProto, error) {
	e := edit(model)
	inputs, outputs, x := onnxfile.Inputs(e.graph), onnxfile.Outputs(e.graph), newIndex(e.graph)
	varies := reach(names(declare(inputs)), func(name string) (next []string) {
		for _, node := range x.readers[name] {
			next = append(next, node.Output...)
		}
		return next
	})
	isFixed := func(node *onnxpb.NodeProto) bool {
		return !slices.ContainsFunc(node.Output, func(name string) bool { return varies[name] })
	}
	body := slices.DeleteFunc(slices.Clone(e.graph.Node), isFixed)
	e.graph.Node = slices.DeleteFunc(e.graph.Node, func(node *onnxpb.NodeProto) bool { return !isFixed(node) })

	axis := &onnxpb.AttributeProto{Name: new("axis"), Type: onnxpb.AttributeProto_INT.Enum(), I: new(int64(0))}
	results := map[string][]string{}
	for step := range steps {
		renamed := map[string]string{}
		for _, input := range inputs {
			if from := results[state[input.Name]]; len(from) > 0 {
				renamed[input.Name] = from[step-1]
			} else if state[input.Name] == "" {
				renamed[input.Name] = e.add("Gather", []string{input.Name, e.constant("step", tensor.Vector(int64(step)))}, axis)
			}
		}
		e.addCopy(body, renamed, "/step"+strconv.Itoa(step))
		for _, output := range outputs {
			results[output.Name] = append(results[output.Name], or(renamed, output.Name))
		}
	}
	for i, output := range outputs {
		outputs[i].Shape = nil
		if slices.Contains(slices.Collect(maps.Values(state)), output.Name) {
			e.addAs(output.Name, "Identity", results[output.Name][steps-1:])
		} else if varies[output.Name] {
			e.addAs(output.Name, "Concat", results[output.Name], axis)
		}
	}
	for i, input := range inputs {
		inputs[i] = tensor.Spec{Name: input.Name, DType: input.DType, Shape: shapes[input.Name]}
	}
	weights := slices.DeleteFunc(e.graph.Input, func(info *onnxpb.ValueInfoProto) bool { return varies[info.GetName()] })
	e.graph.Input, e.graph.Output, e.graph.ValueInfo = append(declare(inputs), weights...), declare(outputs), nil
	return e.finish()
}

func declare(specs []tensor.Spec) (infos []*onnxpb.ValueInfoProto) {
	for _, spec := range specs {
		infos = append(infos, onnxfile.Declare(spec))
	}
	return infos
}

func or(renamed map[string]string, name string) string {
	if to, ok := renamed[name]; ok {
		return to
	}
	return name
}

// addCopy appends nodes once more, under new names, which it adds to renamed.
func (e *editor) addCopy(nodes []*onnxpb.NodeProto, renamed map[string]string, suffix string) {
	for _, node := range nodes {
		for _, name := range node.Output {
			if name != "" {
				renamed[name] = e.fresh(name + suffix)
			}
		}
	}
	for _, node := range nodes {
		node = onnxfile.CloneNode(node)
		if node.GetName() != "" {
			node.Name = new(e.fresh(node.GetName() + suffix))
		}
		renameValues(node, renamed)
		e.graph.Node = append(e.graph.Node, node)
	}
}

// renameValues follows a node into its subgraphs, whose own names hide those of the graph around them.
func renameValues(node *onnxpb.NodeProto, renamed map[string]string) {
	for _, list := range [][]string{node.Input, node.Output} {
		for i, name := range list {
			list[i] = or(renamed, name)
		}
	}
	for _, graph := range onnxfile.Subgraphs(node) {
		local, outer := onnxfile.Defined(graph), maps.Clone(renamed)
		maps.DeleteFunc(outer, func(name, _ string) bool { return local[name] })
		for _, inner := range graph.Node {
			renameValues(inner, outer)
		}
		for _, output := range graph.Output {
			output.Name = new(or(outer, output.GetName()))
		}
	}
}
