package rewrite

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// Inference puts every BatchNormalization and Dropout in inference mode, also within subgraphs and
// functions. A runtime would otherwise normalise by each request's own rows, and drop values at random.
func Inference(model *onnxpb.ModelProto) *onnxpb.ModelProto {
	model = onnxfile.Clone(model)
	oldest := onnxfile.Opset(model) < oldestOpset // whose nodes train unless they say is_test
	var switches []string
	read := readNames(model)
	for _, nodes := range nodeLists(model) {
		for _, node := range *nodes {
			switch op := node.GetOpType(); {
			case !onnxfile.IsStandard(node.GetDomain()):
				continue
			case op == "BatchNormalization" && len(node.Input) == 5:
				*nodes = freezeNorm(*nodes, node, read)
			case op == "Dropout" && len(node.Input) > 2:
				node.Input, switches = node.Input[:1], append(switches, node.Input[1:]...)
			case op != "Dropout":
				continue
			}
			if oldest {
				dropAttribute(node, "is_test")
				node.Attribute = append(node.Attribute, intAttribute("is_test", 1))
			}
		}
	}
	dropUnread(model.Graph, switches)
	return model
}

// dropUnread removes those of the named initializers that nothing reads, as runtimes warn of them.
func dropUnread(graph *onnxpb.GraphProto, candidates []string) {
	x, declared := newIndex(graph), names(slices.Concat(graph.Input, graph.Output))
	graph.Initializer = slices.DeleteFunc(graph.Initializer, func(t *onnxpb.TensorProto) bool {
		return slices.Contains(candidates, t.GetName()) && len(x.readers[t.GetName()]) == 0 && !slices.Contains(declared, t.GetName())
	})
}

// freezeNorm leaves the node one output. The statistics that it also returned become the stored ones.
func freezeNorm(nodes []*onnxpb.NodeProto, norm *onnxpb.NodeProto, read map[string]bool) []*onnxpb.NodeProto {
	dropAttribute(norm, "training_mode")
	var copies []*onnxpb.NodeProto
	for i, output := range norm.Output {
		if i > 0 && output != "" && read[output] {
			copies = append(copies, &onnxpb.NodeProto{OpType: new("Identity"), Input: []string{norm.Input[3+(i-1)%2]}, Output: []string{output}})
		}
	}
	norm.Output = norm.Output[:min(len(norm.Output), 1)]
	return slices.Insert(slices.Clone(nodes), slices.Index(nodes, norm)+1, copies...)
}

// readNames returns the names that any node or output of a model reads, in whatever scope.
func readNames(model *onnxpb.ModelProto) map[string]bool {
	var all []string
	for _, nodes := range nodeLists(model) {
		for _, node := range *nodes {
			all = append(all, node.Input...)
		}
	}
	for _, graph := range graphsOf(model) {
		all = append(all, names(graph.Output)...)
	}
	for _, function := range model.GetFunctions() {
		all = append(all, function.Output...)
	}
	return reach(all, func(string) []string { return nil })
}

func dropAttribute(node *onnxpb.NodeProto, name string) {
	node.Attribute = slices.DeleteFunc(node.Attribute, func(a *onnxpb.AttributeProto) bool { return a.GetName() == name })
}

// graphsOf returns every graph of a model, those within its functions included.
func graphsOf(model *onnxpb.ModelProto) []*onnxpb.GraphProto {
	graphs := onnxfile.Graphs(model.GetGraph())
	for _, function := range model.GetFunctions() {
		graphs = append(graphs, onnxfile.Graphs(&onnxpb.GraphProto{Node: function.Node})[1:]...)
	}
	return graphs
}

// nodeLists returns the nodes of every graph and function of a model, for editing in place.
func nodeLists(model *onnxpb.ModelProto) []*[]*onnxpb.NodeProto {
	var lists []*[]*onnxpb.NodeProto
	for _, graph := range graphsOf(model) {
		lists = append(lists, &graph.Node)
	}
	for _, function := range model.GetFunctions() {
		lists = append(lists, &function.Node)
	}
	return lists
}
