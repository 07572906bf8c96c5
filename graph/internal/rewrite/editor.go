// Package rewrite edits a user's model in its own opset, so that the result can be exported: a new
// head, low-rank adapters, standardised inputs and outputs, and the forward half of a loss graph.
package rewrite

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// ConstantPrefix starts the name of every constant that a rewrite adds, so that it is not taken for
// a weight, even after export.
const ConstantPrefix = "onnxtrain/"

const (
	oldestOpset  = 7 // the first with NumPy's broadcasting
	defaultOpset = 13
)

// editor adds nodes to a copy of a model.
type editor struct {
	model *onnxpb.ModelProto
	graph *onnxpb.GraphProto
	opset int
	taken map[string]bool
}

func edit(model *onnxpb.ModelProto) *editor {
	model = onnxfile.Clone(model)
	e := &editor{model: model, graph: model.Graph, opset: onnxfile.Opset(model)}
	if e.opset == 0 {
		e.opset = defaultOpset
		model.OpsetImport = append(model.OpsetImport, &onnxpb.OperatorSetIdProto{Domain: proto.String(""), Version: proto.Int64(defaultOpset)})
	}
	e.listNames()
	return e
}

func (e *editor) listNames() {
	e.taken = map[string]bool{}
	for _, graph := range onnxfile.Graphs(e.graph) {
		maps.Copy(e.taken, onnxfile.Defined(graph))
		for _, node := range graph.GetNode() {
			e.taken[node.GetName()] = true
		}
	}
}

// finish orders the nodes, which were added at the end, and returns the model.
func (e *editor) finish() (*onnxpb.ModelProto, error) {
	if e.opset < oldestOpset {
		return nil, fmt.Errorf("the model uses opset %d, and editing it needs %d or later", e.opset, oldestOpset)
	}
	var err error
	e.graph.Node, err = onnxfile.Sorted(e.graph.Node)
	return e.model, err
}

// fresh returns wish, numbered if the model already has that name.
func (e *editor) fresh(wish string) string {
	name := wish
	for i := 2; e.taken[name]; i++ {
		name = fmt.Sprintf("%s_%d", wish, i)
	}
	e.taken[name] = true
	return name
}

func (e *editor) initializer(wish string, value *tensor.Tensor) string {
	name := e.fresh(wish)
	onnxfile.AddInitializer(e.model, name, value)
	return name
}

func (e *editor) constant(wish string, value *tensor.Tensor) string {
	return e.initializer(ConstantPrefix+wish, value)
}

// add appends a node and returns its output.
func (e *editor) add(op string, inputs []string, attributes ...*onnxpb.AttributeProto) string {
	output := e.fresh(ConstantPrefix + op)
	e.addAs(output, op, inputs, attributes...)
	return output
}

func (e *editor) addAs(output, op string, inputs []string, attributes ...*onnxpb.AttributeProto) {
	e.graph.Node = append(e.graph.Node, &onnxpb.NodeProto{
		Name: proto.String(e.fresh(output + "/node")), OpType: proto.String(op),
		Input: inputs, Output: []string{output}, Attribute: attributes,
	})
}

// axesBecameInput holds the opset from which an operator's axes are an input and not an attribute.
var axesBecameInput = map[string]int{"Unsqueeze": 13, "ReduceSum": 13, "ReduceMean": 18}

func (e *editor) addWithAxes(op, input string, axes []int64, attributes ...*onnxpb.AttributeProto) string {
	if e.opset >= axesBecameInput[op] {
		return e.add(op, []string{input, e.constant("axes", tensor.Vector(axes...))}, attributes...)
	}
	return e.add(op, []string{input}, append(attributes, intsAttribute("axes", axes))...)
}

func (e *editor) cast(input string, to tensor.DType) string {
	return e.add("Cast", []string{input}, intAttribute("to", int64(to)))
}

func intAttribute(name string, value int64) *onnxpb.AttributeProto {
	return &onnxpb.AttributeProto{Name: proto.String(name), Type: onnxpb.AttributeProto_INT.Enum(), I: proto.Int64(value)}
}

func intsAttribute(name string, values []int64) *onnxpb.AttributeProto {
	return &onnxpb.AttributeProto{Name: proto.String(name), Type: onnxpb.AttributeProto_INTS.Enum(), Ints: values}
}

// prune drops the nodes, weights and inputs that no output needs.
func (e *editor) prune() {
	needed := newIndex(e.graph).upstream(names(e.graph.Output)...)
	e.remove(func(name string) bool { return !needed[name] })
	e.listNames()
}

// remove drops the chosen values, and the nodes that compute nothing else.
func (e *editor) remove(chosen func(name string) bool) {
	g := e.graph
	chosenInfo := func(info *onnxpb.ValueInfoProto) bool { return chosen(info.GetName()) }
	g.Node = slices.DeleteFunc(g.Node, func(node *onnxpb.NodeProto) bool {
		return !slices.ContainsFunc(node.Output, func(name string) bool { return name != "" && !chosen(name) })
	})
	g.Initializer = slices.DeleteFunc(g.Initializer, func(t *onnxpb.TensorProto) bool { return chosen(t.GetName()) })
	g.SparseInitializer = slices.DeleteFunc(g.SparseInitializer, func(t *onnxpb.SparseTensorProto) bool { return chosen(t.GetValues().GetName()) })
	g.Input = slices.DeleteFunc(g.Input, chosenInfo)
	g.ValueInfo = slices.DeleteFunc(g.ValueInfo, chosenInfo)
}

func names(infos []*onnxpb.ValueInfoProto) []string {
	var list []string
	for _, info := range infos {
		list = append(list, info.GetName())
	}
	return list
}

// index finds a value's producer and readers in one graph.
type index struct {
	producer map[string]*onnxpb.NodeProto
	readers  map[string][]*onnxpb.NodeProto
}

func newIndex(graph *onnxpb.GraphProto) index {
	x := index{producer: map[string]*onnxpb.NodeProto{}, readers: map[string][]*onnxpb.NodeProto{}}
	for _, node := range graph.GetNode() {
		for _, name := range node.Output {
			if name != "" {
				x.producer[name] = node
			}
		}
		for _, name := range onnxfile.Reads(node) {
			x.readers[name] = append(x.readers[name], node)
		}
	}
	return x
}

// upstream returns these values and all that they are computed from.
func (x index) upstream(values ...string) map[string]bool {
	return reach(values, func(name string) []string { return onnxfile.Reads(x.producer[name]) })
}

// downstream returns these values and all whose elements, not just whose shape, they can change.
func (x index) downstream(values ...string) map[string]bool {
	return reach(values, func(name string) (next []string) {
		for _, node := range x.readers[name] {
			if !readsOnlyShape(node, name) {
				next = append(next, node.Output...)
			}
		}
		return next
	})
}

func readsOnlyShape(node *onnxpb.NodeProto, name string) bool {
	op := node.GetOpType()
	return op == "Shape" || op == "Size" || op == "CastLike" && node.Input[0] != name
}

func reach(start []string, next func(string) []string) map[string]bool {
	seen := map[string]bool{}
	for queue := slices.Clone(start); len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; name != "" && !seen[name] {
			seen[name] = true
			queue = append(queue, next(name)...)
		}
	}
	return seen
}
