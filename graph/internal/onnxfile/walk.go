package onnxfile

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// IsStandard reports whether a domain is that of the standard operators.
func IsStandard(domain string) bool { return domain == "" || domain == "ai.onnx" }

// TypeAttributes are the attributes that name an element type.
var TypeAttributes = []string{"to", "dtype", "output_datatype", "output_dtype", "stash_type", "softmax_precision"}

// Opset returns the version of the standard operators that a model uses, or 0 if it uses none.
func Opset(model *onnxpb.ModelProto) int {
	for _, opset := range model.GetOpsetImport() {
		if IsStandard(opset.GetDomain()) {
			return int(opset.GetVersion())
		}
	}
	return 0
}

// Attribute returns a node's attribute of that name, or nil.
func Attribute(node *onnxpb.NodeProto, name string) *onnxpb.AttributeProto {
	for _, a := range node.GetAttribute() {
		if a.GetName() == name {
			return a
		}
	}
	return nil
}

// Subgraphs returns the graphs in a node's attributes.
func Subgraphs(node *onnxpb.NodeProto) []*onnxpb.GraphProto {
	var graphs []*onnxpb.GraphProto
	for _, attribute := range node.GetAttribute() {
		if attribute.G != nil {
			graphs = append(graphs, attribute.G)
		}
		graphs = append(graphs, attribute.Graphs...)
	}
	return graphs
}

// Graphs returns a graph and every graph within it, outermost first.
func Graphs(graph *onnxpb.GraphProto) []*onnxpb.GraphProto {
	graphs := []*onnxpb.GraphProto{graph}
	for i := 0; i < len(graphs); i++ {
		for _, node := range graphs[i].GetNode() {
			graphs = append(graphs, Subgraphs(node)...)
		}
	}
	return graphs
}

// Reads returns the names that a node reads, and those that its subgraphs read from outside.
func Reads(node *onnxpb.NodeProto) []string {
	names := slices.DeleteFunc(slices.Clone(node.GetInput()), func(name string) bool { return name == "" })
	for _, graph := range Subgraphs(node) {
		var read []string
		for _, inner := range graph.GetNode() {
			read = append(read, Reads(inner)...)
		}
		for _, output := range graph.GetOutput() {
			read = append(read, output.GetName())
		}
		local := Defined(graph)
		names = append(names, slices.DeleteFunc(read, func(name string) bool { return local[name] })...)
	}
	return names
}

// Defined returns the names that a graph gives values of its own. They hide those of outer graphs.
func Defined(graph *onnxpb.GraphProto) map[string]bool {
	names := map[string]bool{}
	for _, input := range graph.GetInput() {
		names[input.GetName()] = true
	}
	for _, t := range graph.GetInitializer() {
		names[t.GetName()] = true
	}
	for _, node := range graph.GetNode() {
		for _, output := range node.GetOutput() {
			names[output] = true
		}
	}
	return names
}

// Tensors lists every tensor in a model, in a fixed order.
func Tensors(model *onnxpb.ModelProto) []*onnxpb.TensorProto {
	return slices.DeleteFunc(listTensors(model).dense, func(t *onnxpb.TensorProto) bool { return t == nil })
}

// tensorList holds the values and indices of its sparse tensors among the dense ones.
type tensorList struct {
	dense  []*onnxpb.TensorProto
	sparse []*onnxpb.SparseTensorProto
}

func listTensors(model *onnxpb.ModelProto) tensorList {
	var l tensorList
	l.addGraph(model.GetGraph())
	for _, function := range model.GetFunctions() {
		l.addAttributes(function.GetAttributeProto())
		l.addNodes(function.GetNode())
	}
	for _, info := range model.GetTrainingInfo() {
		l.addGraph(info.GetInitialization())
		l.addGraph(info.GetAlgorithm())
	}
	return l
}

func (l *tensorList) addGraph(graph *onnxpb.GraphProto) {
	l.dense = append(l.dense, graph.GetInitializer()...)
	l.addSparse(graph.GetSparseInitializer()...)
	l.addNodes(graph.GetNode())
}

func (l *tensorList) addNodes(nodes []*onnxpb.NodeProto) {
	for _, node := range nodes {
		l.addAttributes(node.GetAttribute())
	}
}

func (l *tensorList) addAttributes(attributes []*onnxpb.AttributeProto) {
	for _, attribute := range attributes {
		l.dense = append(append(l.dense, attribute.T), attribute.Tensors...)
		l.addSparse(attribute.SparseTensor)
		l.addSparse(attribute.SparseTensors...)
		l.addGraph(attribute.G)
		for _, graph := range attribute.Graphs {
			l.addGraph(graph)
		}
	}
}

func (l *tensorList) addSparse(tensors ...*onnxpb.SparseTensorProto) {
	for _, t := range tensors {
		if t != nil {
			l.dense, l.sparse = append(l.dense, t.Values, t.Indices), append(l.sparse, t)
		}
	}
}

// Clone copies every message of a model, so that any field can be set and any list of names or
// messages edited. Lists of numbers and bytes are shared, so it costs nothing per weight.
func Clone(model *onnxpb.ModelProto) *onnxpb.ModelProto {
	return cloneMessages(model.ProtoReflect()).Interface().(*onnxpb.ModelProto)
}

// CloneNode is like [Clone] for one node.
func CloneNode(node *onnxpb.NodeProto) *onnxpb.NodeProto {
	return cloneMessages(node.ProtoReflect()).Interface().(*onnxpb.NodeProto)
}

func cloneMessages(from protoreflect.Message) protoreflect.Message {
	to := from.New()
	from.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsList() && (field.Message() != nil || field.Kind() == protoreflect.StringKind):
			list := to.Mutable(field).List()
			for i := range value.List().Len() {
				list.Append(cloneValue(field, value.List().Get(i)))
			}
		default:
			to.Set(field, cloneValue(field, value))
		}
		return true
	})
	to.SetUnknown(from.GetUnknown())
	return to
}

func cloneValue(field protoreflect.FieldDescriptor, value protoreflect.Value) protoreflect.Value {
	if field.Message() == nil {
		return value
	}
	return protoreflect.ValueOfMessage(cloneMessages(value.Message()))
}

// Entry returns one pair of a model's metadata, or of a tensor's external location.
func Entry(key, value string) *onnxpb.StringStringEntryProto {
	return &onnxpb.StringStringEntryProto{Key: proto.String(key), Value: proto.String(value)}
}

// Entries returns such pairs as a map.
func Entries(entries []*onnxpb.StringStringEntryProto) map[string]string {
	pairs := make(map[string]string, len(entries))
	for _, entry := range entries {
		pairs[entry.GetKey()] = entry.GetValue()
	}
	return pairs
}
