package onnxfile

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Slot is a place where a model stores a tensor: an initializer or a Constant node, at any depth.
type Slot struct {
	// Name is unique in the model. It is Local, with "#2" and so on added where two subgraphs use one name.
	Name string
	// Local is the name that the nodes of Graph use.
	Local  string
	Graph  *onnxpb.GraphProto
	Tensor *onnxpb.TensorProto
	// Node is the Constant node, or nil for an initializer.
	Node *onnxpb.NodeProto
}

// Slots lists a model's stored tensors. The list of a [Clone] has the same names in the same order.
func Slots(model *onnxpb.ModelProto) []Slot {
	var slots []Slot
	seen := map[string]int{}
	add := func(slot Slot) {
		slot.Name = slot.Local
		for seen[slot.Name] > 0 {
			seen[slot.Local]++
			slot.Name = fmt.Sprintf("%s#%d", slot.Local, seen[slot.Local])
		}
		seen[slot.Name]++
		slots = append(slots, slot)
	}
	for _, graph := range Graphs(model.GetGraph()) {
		for _, t := range graph.GetInitializer() {
			add(Slot{Local: t.GetName(), Graph: graph, Tensor: t})
		}
		for _, node := range graph.GetNode() {
			if t := ConstantValue(node); t != nil {
				add(Slot{Local: node.Output[0], Graph: graph, Tensor: t, Node: node})
			}
		}
	}
	return slots
}

// Set replaces the tensor, in place: the slot must be a [Clone]'s.
func (s Slot) Set(value *tensor.Tensor) {
	SetData(s.Tensor, value)
	if s.Node != nil && s.Node.Attribute[0].T != s.Tensor {
		s.Node.Attribute[0] = &onnxpb.AttributeProto{
			Name: proto.String("value"), Type: onnxpb.AttributeProto_TENSOR.Enum(), T: s.Tensor,
		}
	}
}

// Inputs returns the inputs that a caller must supply: those without an initializer.
func Inputs(graph *onnxpb.GraphProto) []tensor.Spec {
	stored := map[string]bool{}
	for _, t := range graph.GetInitializer() {
		stored[t.GetName()] = true
	}
	var specs []tensor.Spec
	for _, input := range graph.GetInput() {
		if !stored[input.GetName()] {
			specs = append(specs, Spec(input))
		}
	}
	return specs
}

// Outputs returns the declared outputs, with a ZipMap's as the tensor of scores that it is made from.
func Outputs(graph *onnxpb.GraphProto) []tensor.Spec {
	zipped := map[string]int{}
	for _, node := range graph.GetNode() {
		if node.GetOpType() == "ZipMap" && len(node.Output) == 1 {
			for _, labels := range node.GetAttribute() {
				zipped[node.Output[0]] += len(labels.Ints) + len(labels.Strings)
			}
		}
	}
	var specs []tensor.Spec
	for _, output := range graph.GetOutput() {
		spec := Spec(output)
		if classes := zipped[spec.Name]; classes > 0 {
			spec.DType, spec.Shape = tensor.Float32, []int{tensor.Dynamic, classes}
		}
		specs = append(specs, spec)
	}
	return specs
}

// AddInitializer stores a new tensor in a model's main graph, in place.
func AddInitializer(model *onnxpb.ModelProto, name string, value *tensor.Tensor) {
	graph := model.GetGraph()
	graph.Initializer = append(graph.Initializer, Encode(name, value))
	if model.GetIrVersion() < 4 { // until then every initializer was also an input
		graph.Input = append(graph.Input, Declare(tensor.Spec{Name: name, DType: value.DType(), Shape: append([]int{}, value.Shape()...)}))
	}
}

// SlotsByName is [Slots] as a map.
func SlotsByName(model *onnxpb.ModelProto) map[string]Slot {
	slots := map[string]Slot{}
	for _, slot := range Slots(model) {
		slots[slot.Name] = slot
	}
	return slots
}
