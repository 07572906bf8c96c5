package ir

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph/internal/fusion"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// irVersion is the oldest version of the file format that has the working opset.
const irVersion = 10

// Encode returns g as a serialised model that is safe to optimise: see [Write] and [fusion.Guard].
func Encode(g *Graph, inlineLimit int) ([]byte, map[string]*tensor.Tensor, error) {
	model, external, err := Write(g, inlineLimit)
	if err != nil {
		return nil, nil, err
	}
	fusion.Guard(model)
	data, err := proto.Marshal(model)
	return data, external, err
}

// Write returns g as a model, without the nodes that no root needs and without needless Identity
// nodes. If inlineLimit is above 0, constants of more bytes than that become inputs, and are
// returned by name.
func Write(g *Graph, inlineLimit int) (*onnxpb.ModelProto, map[string]*tensor.Tensor, error) {
	w := &writer{
		main:        &onnxpb.GraphProto{Name: new("graph")},
		inlineLimit: inlineLimit,
		external:    map[string]*tensor.Tensor{},
		names:       map[*Value]string{},
		valueNames:  namespace{},
		nodeNames:   namespace{},
		opsets:      map[string]int{"": cmp.Or(g.Opsets[""], WorkingOpset)},
	}
	for _, input := range g.Inputs {
		w.names[input] = w.reserve(input.Name)
		w.main.Input = append(w.main.Input, valueInfo(input.Name, input, true))
	}
	outputs := slices.Clone(g.Outputs)
	for _, output := range outputs {
		w.reserve(output.Name)
	}
	for _, check := range g.Checks {
		outputs = append(outputs, Output{Name: w.valueNames.fresh("check"), Value: check})
	}
	w.fill(w.main, g.Nodes(), outputs)

	model := &onnxpb.ModelProto{IrVersion: new(int64(irVersion)), ProducerName: new("onnxtrain"), Graph: w.main}
	for _, domain := range slices.Sorted(maps.Keys(w.opsets)) {
		version := int64(cmp.Or(g.Opsets[domain], w.opsets[domain]))
		model.OpsetImport = append(model.OpsetImport, &onnxpb.OperatorSetIdProto{Domain: &domain, Version: &version})
	}
	return model, w.external, w.err
}

type writer struct {
	main        *onnxpb.GraphProto
	inlineLimit int
	external    map[string]*tensor.Tensor
	names       map[*Value]string
	valueNames  namespace
	nodeNames   namespace
	opsets      map[string]int
	err         error
}

func (w *writer) fail(format string, arguments ...any) {
	if w.err == nil {
		w.err = fmt.Errorf(format, arguments...)
	}
}

func (w *writer) reserve(name string) string {
	if name == "" || w.valueNames.fresh(name) != name {
		w.fail("the name %q is empty, or belongs to more than one input or output", name)
	}
	return name
}

// fill writes nodes and outputs. Each output gets a node of its own, since ONNX Runtime silently
// leaves an output unwritten if it is an input.
func (w *writer) fill(stored *onnxpb.GraphProto, nodes []*Node, outputs []Output) {
	local := map[*Node]bool{}
	for _, node := range nodes {
		local[node] = true
	}
	direct := map[*Value]string{}
	for _, output := range outputs {
		if source := output.Value.Source(); local[source.Producer] && direct[source] == "" {
			direct[source] = output.Name
		}
	}
	for _, node := range nodes {
		if !node.isIdentity() {
			stored.Node = append(stored.Node, w.node(node, direct))
		}
	}
	for _, output := range outputs {
		if name := w.nameOf(output.Value); name != output.Name {
			identity := &onnxpb.NodeProto{OpType: new("Identity"), Input: []string{name}, Output: []string{output.Name}}
			stored.Node = append(stored.Node, identity)
		}
		stored.Output = append(stored.Output, valueInfo(output.Name, output.Value, output.Shaped))
	}
}

func (w *writer) node(node *Node, direct map[*Value]string) *onnxpb.NodeProto {
	stored := &onnxpb.NodeProto{Name: new(w.nodeNames.fresh(node.Label())), OpType: &node.Op}
	if node.Domain != "" {
		stored.Domain, w.opsets[node.Domain] = &node.Domain, 1
	}
	for _, input := range node.Inputs {
		stored.Input = append(stored.Input, w.nameOf(input))
	}
	for _, name := range slices.Sorted(maps.Keys(node.Attributes)) {
		stored.Attribute = append(stored.Attribute, w.attribute(node, name))
	}
	for _, output := range node.Outputs {
		var name string
		switch {
		case output == nil:
		case output.Producer != node: // the output has become another value, and only keeps its place here
			name = w.valueNames.fresh("unused")
		default:
			if name = direct[output]; name == "" {
				name = w.valueNames.fresh(cmp.Or(output.Name, node.Op))
			}
			w.names[output] = name
		}
		stored.Output = append(stored.Output, name)
	}
	stored.Input, stored.Output = trimOmitted(stored.Input), trimOmitted(stored.Output)
	return stored
}

func (w *writer) body(body *Body, shaped bool) *onnxpb.GraphProto {
	outer := w.names
	w.names = maps.Clone(outer)
	stored := &onnxpb.GraphProto{Name: new(w.nodeNames.fresh("body"))}
	for _, input := range body.Inputs {
		w.names[input] = w.valueNames.fresh(cmp.Or(input.Name, "argument"))
		stored.Input = append(stored.Input, valueInfo(w.names[input], input, true))
	}
	outputs := make([]Output, len(body.Outputs))
	for i, output := range body.Outputs {
		outputs[i] = Output{Name: w.valueNames.fresh("result"), Value: output, Shaped: shaped}
	}
	w.fill(stored, body.Nodes(), outputs)
	for v, name := range w.names {
		if v.Const != nil || v.Opaque != nil {
			outer[v] = name
		}
	}
	w.names = outer
	return stored
}

// nameOf writes a constant when it is first read.
func (w *writer) nameOf(v *Value) string {
	if v == nil {
		return ""
	}
	v = v.Source()
	if name, ok := w.names[v]; ok {
		return name
	}
	name := w.valueNames.fresh(cmp.Or(v.Name, "constant"))
	w.names[v] = name
	switch {
	case v.Opaque != nil:
		stored := proto.CloneOf(v.Opaque)
		stored.Name = &name
		w.main.Initializer = append(w.main.Initializer, stored)
	case v.Const == nil:
		w.fail("value %q is read but is not an input", v.Name)
	case w.inlineLimit > 0 && len(v.Const.Bytes()) > w.inlineLimit:
		w.external[name] = v.Const
		w.main.Input = append(w.main.Input, valueInfo(name, Const(v.Const), true))
	default:
		w.main.Initializer = append(w.main.Initializer, onnxfile.Encode(name, v.Const))
	}
	return name
}

func valueInfo(name string, v *Value, shaped bool) *onnxpb.ValueInfoProto {
	info := &onnxpb.ValueInfoProto{Name: &name, Type: v.Type}
	if v.DType == 0 {
		return info
	}
	tensorType := &onnxpb.TypeProto_Tensor{ElemType: new(int32(v.DType))}
	info.Type = &onnxpb.TypeProto{Value: &onnxpb.TypeProto_TensorType{TensorType: tensorType}}
	if !shaped || v.Shape == nil {
		return info
	}
	tensorType.Shape = &onnxpb.TensorShapeProto{}
	for axis, size := range v.Shape {
		dim := &onnxpb.TensorShapeProto_Dimension{}
		switch {
		case size != tensor.Dynamic:
			dim.Value = &onnxpb.TensorShapeProto_Dimension_DimValue{DimValue: int64(size)}
		case v.Example != nil:
			dim.Value = &onnxpb.TensorShapeProto_Dimension_DimParam{DimParam: Symbol(name, axis)}
		case axis < len(v.Symbols) && v.Symbols[axis] != "":
			dim.Value = &onnxpb.TensorShapeProto_Dimension_DimParam{DimParam: v.Symbols[axis]}
		}
		tensorType.Shape.Dim = append(tensorType.Shape.Dim, dim)
	}
	return info
}

// Symbol returns the name under which an input's dynamic axis is written. Each axis has its own,
// because models give one name to axes that differ, and the runtime would take them to be equal.
func Symbol(input string, axis int) string { return input + ":" + strconv.Itoa(axis) }

func trimOmitted(names []string) []string {
	for len(names) > 0 && names[len(names)-1] == "" {
		names = names[:len(names)-1]
	}
	return names
}

// namespace counts the requests for each name.
type namespace map[string]int

func (n namespace) fresh(hint string) string {
	name := hint
	for n[name] > 0 {
		n[hint]++
		name = hint + "#" + strconv.Itoa(n[hint])
	}
	n[name] = 1
	return name
}
