package fusion

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// index is what a file says of its values, by name.
type index struct {
	producers map[string]*onnxpb.NodeProto
	constants map[string]*onnxpb.TensorProto
	shapes    map[string][]int
}

func newIndex(model *onnxpb.ModelProto) *index {
	x := emptyIndex()
	for _, graph := range onnxfile.Graphs(model.GetGraph()) {
		for _, info := range slices.Concat(graph.Input, graph.ValueInfo) {
			x.shapes[info.GetName()] = onnxfile.Spec(info).Shape
		}
		for _, t := range graph.Initializer {
			x.addConstant(t.GetName(), t)
		}
		x.addNodes(graph.Node)
	}
	return x
}

func newFunctionIndex(function *onnxpb.FunctionProto) *index {
	x := emptyIndex()
	x.addNodes(function.Node)
	return x
}

func emptyIndex() *index {
	return &index{map[string]*onnxpb.NodeProto{}, map[string]*onnxpb.TensorProto{}, map[string][]int{}}
}

func (x *index) addNodes(nodes []*onnxpb.NodeProto) {
	for _, node := range nodes {
		if t := onnxfile.ConstantValue(node); t != nil {
			x.addConstant(node.Output[0], t)
		}
		for _, name := range node.Output {
			if name != "" {
				x.producers[name] = node
			}
		}
	}
}

func (x *index) addConstant(name string, t *onnxpb.TensorProto) {
	x.constants[name], x.shapes[name] = t, append([]int{}, onnxfile.Shape(t)...)
}

// removable lists the operators that the optimiser may take out from between two others.
var removable = []string{"Identity", "Cast", "CastLike", "Dropout"}

// behind steps back from a value over the removable operators and some others.
func (x *index) behind(name string, others ...string) string {
	for range len(x.producers) { // a malformed file may have a cycle
		op := x.producers[name].GetOpType()
		if !slices.Contains(removable, op) && !slices.Contains(others, op) {
			break
		}
		name = input(x.producers[name], 0)
	}
	return name
}

// from returns the node that computes input i of a node, which may be nil, if that is the given
// operator. It looks through the others.
func (x *index) from(node *onnxpb.NodeProto, i int, op string, others ...string) *onnxpb.NodeProto {
	if producer := x.producers[x.behind(input(node, i), others...)]; producer.GetOpType() == op {
		return producer
	}
	return nil
}

// numbers returns the elements of input i, or nil unless it is a short constant.
func (x *index) numbers(node *onnxpb.NodeProto, i int) []float64 {
	const longest = 16
	stored := x.constants[x.behind(input(node, i))]
	if stored == nil {
		return nil
	}
	data, err := onnxfile.Decode(stored)
	if err != nil || data.Len() > longest || data.DType().Size() == 0 {
		return nil
	}
	numbers := make([]float64, data.Len())
	for j := range numbers {
		numbers[j] = data.At(j)
	}
	return numbers
}

// setting returns what older opsets have as an attribute, and newer ones as input i.
func (x *index) setting(node *onnxpb.NodeProto, name string, i int) []float64 {
	numbers := x.numbers(node, i)
	for _, n := range onnxfile.Attribute(node, name).GetInts() {
		numbers = append(numbers, float64(n))
	}
	return numbers
}

func input(node *onnxpb.NodeProto, i int) string {
	if i >= len(node.GetInput()) {
		return ""
	}
	return node.Input[i]
}

func intAttribute(node *onnxpb.NodeProto, name string, fallback int64) int64 {
	if a := onnxfile.Attribute(node, name); a != nil {
		return a.GetI()
	}
	return fallback
}
