package rewrite

import (
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Training says what changes in a model while it trains.
type Training struct {
	// Changing names the trained weights and the tracked inputs.
	Changing []string
	// Dropout says that a Dropout in training mode drops values.
	Dropout bool
	// BatchStatistics says, by a BatchNormalization's own training_mode, whether it uses the batch's statistics.
	BatchStatistics func(exportedTraining bool) bool
}

// unsteady returns the values that may differ between two runs on the same rows, or with the rows beside them.
func (t Training) unsteady(model *onnxpb.ModelProto, x index) map[string]bool {
	sources := slices.Clone(t.Changing)
	for _, node := range model.GetGraph().GetNode() {
		if t.varies(model, x, node) {
			sources = append(sources, node.Output...)
		}
	}
	return reach(sources, func(name string) (next []string) {
		for _, node := range x.readers[name] {
			next = append(next, node.Output...)
		}
		return next
	})
}

func (t Training) varies(model *onnxpb.ModelProto, x index, node *onnxpb.NodeProto) bool {
	switch op := node.GetOpType(); {
	case op == "Dropout":
		return t.Dropout && len(node.Input) > 2 && node.Input[2] != "" && !isFalse(model, x, node.Input[2])
	case op == "BatchNormalization":
		mode := onnxfile.Attribute(node, "training_mode")
		return t.BatchStatistics(mode.GetI() != 0 || mode.GetRefAttrName() != "" || len(node.Output) > 1)
	case strings.HasPrefix(op, "Random"), op == "Bernoulli", op == "Multinomial", strings.HasPrefix(op, "DynamicQuantize"):
		return true
	}
	var inner []*onnxpb.NodeProto
	for _, graph := range onnxfile.Subgraphs(node) {
		inner = append(inner, graph.GetNode()...)
	}
	for _, function := range model.GetFunctions() {
		if function.GetName() == node.GetOpType() && function.GetDomain() == node.GetDomain() {
			inner = append(inner, function.GetNode()...)
		}
	}
	// Names within a body are its own, so no constant is looked up there.
	return slices.ContainsFunc(inner, func(node *onnxpb.NodeProto) bool {
		return t.varies(&onnxpb.ModelProto{Functions: model.GetFunctions()}, index{}, node)
	})
}

// isFalse reports whether a value is a constant false.
func isFalse(model *onnxpb.ModelProto, x index, name string) bool {
	stored := onnxfile.Attribute(x.producer[name], "value").GetT()
	if at := slices.IndexFunc(model.GetGraph().GetInitializer(), func(t *onnxpb.TensorProto) bool { return t.GetName() == name }); at >= 0 {
		stored = model.GetGraph().GetInitializer()[at]
	}
	return slices.Equal(stored.GetRawData(), []byte{0}) || slices.Equal(stored.GetInt32Data(), []int32{0})
}

// Tables returns those of the changing weights that have at least so many rows and values, and are only looked
// up by row, at indices that follow from the model's inputs alone.
func (t Training) Tables(model *onnxpb.ModelProto, leastRows, leastValues int) (tables []string) {
	graph := model.GetGraph()
	x := newIndex(graph)
	unsteady, data := t.unsteady(model, x), x.downstream(inputNames(graph)...)
	for _, stored := range graph.GetInitializer() {
		name, shape := stored.GetName(), onnxfile.Shape(stored)
		isOther := func(node *onnxpb.NodeProto) bool {
			return node.GetOpType() != "Gather" || !onnxfile.IsStandard(node.GetDomain()) || onnxfile.Attribute(node, "axis").GetI() != 0 ||
				len(node.Input) != 2 || unsteady[node.Input[1]] || !data[node.Input[1]]
		}
		isLarge := len(shape) > 0 && shape[0] >= leastRows && tensor.Elements(shape) >= leastValues
		if isLarge && slices.Contains(t.Changing, name) && !slices.Contains(names(graph.Output), name) &&
			len(x.readers[name]) > 0 && !slices.ContainsFunc(x.readers[name], isOther) {
			tables = append(tables, name)
		}
	}
	return tables
}

func inputNames(graph *onnxpb.GraphProto) (inputs []string) {
	for _, input := range onnxfile.Inputs(graph) {
		inputs = append(inputs, input.Name)
	}
	return inputs
}
