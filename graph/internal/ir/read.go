package ir

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Read returns a model's graph, sharing its weights and leaving it unchanged. Local functions are
// inlined, Constant nodes become constants, and inputs that have an initializer are constants too.
// Stored shapes of inner values and outputs are ignored, because they are often stale.
func Read(model *onnxpb.ModelProto) (*Graph, error) {
	if model.GetGraph() == nil {
		return nil, errors.New("the model has no graph")
	}
	g := &Graph{Opsets: opsetsOf(model.OpsetImport), named: map[string]*Value{}}
	s := &scope{graph: g, functions: functionsOf(model), opsets: maps.Clone(g.Opsets)}
	inputs, outputs, err := s.readGraph(model.Graph)
	if err != nil {
		return nil, err
	}
	g.Inputs = inputs
	for i, output := range outputs {
		g.Outputs = append(g.Outputs, Output{Name: model.Graph.Output[i].GetName(), Value: output})
	}
	maps.Copy(g.named, s.values)
	return g, nil
}

// scope resolves the names within one graph, body or function call.
type scope struct {
	graph     *Graph
	functions map[functionID]*onnxpb.FunctionProto
	opsets    map[string]int
	call      *call

	parent   *scope
	values   map[string]*Value
	pending  map[string]*onnxpb.NodeProto // by output name, as a file may list nodes in any order
	captures []*Value
}

func (s *scope) readGraph(stored *onnxpb.GraphProto) (inputs, outputs []*Value, err error) {
	s.values = map[string]*Value{}
	if err := s.readInitializers(stored); err != nil {
		return nil, nil, err
	}
	for _, info := range stored.Input {
		if s.values[info.GetName()] == nil {
			s.values[info.GetName()] = declared(info)
			inputs = append(inputs, s.values[info.GetName()])
		}
	}
	if err := s.readNodes(stored.Node); err != nil {
		return nil, nil, err
	}
	for _, info := range stored.Output {
		output, err := s.resolve(info.GetName())
		if err != nil {
			return nil, nil, fmt.Errorf("output: %w", err)
		}
		outputs = append(outputs, output)
	}
	return inputs, outputs, nil
}

func (s *scope) readInitializers(stored *onnxpb.GraphProto) error {
	for _, initializer := range stored.Initializer {
		v, err := constantFromProto(initializer)
		if err != nil {
			return err
		}
		s.defineConstant(initializer.GetName(), v)
	}
	for _, initializer := range stored.SparseInitializer {
		v, err := constantFromSparse(initializer)
		if err != nil {
			return err
		}
		s.defineConstant(initializer.Values.GetName(), v)
	}
	return nil
}

func (s *scope) defineConstant(name string, v *Value) {
	v.Name = s.call.qualify(name)
	s.values[name] = v
	if s.graph.named[v.Name] == nil {
		s.graph.named[v.Name] = v
	}
}

func (s *scope) readNodes(nodes []*onnxpb.NodeProto) error {
	s.pending = map[string]*onnxpb.NodeProto{}
	for _, node := range nodes {
		for _, name := range node.Output {
			if name != "" && (s.pending[name] != nil || s.values[name] != nil) {
				return fmt.Errorf("value %q is defined twice", name)
			}
			s.pending[name] = node
		}
	}
	for _, node := range nodes {
		for _, name := range node.Output {
			if name == "" {
				continue
			}
			if _, err := s.resolve(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// resolve reads a value's node on first need. A name that is neither read nor pending belongs to
// an outer scope, or is part of a cycle.
func (s *scope) resolve(name string) (*Value, error) {
	if v, ok := s.values[name]; ok {
		return v, nil
	}
	if node := s.pending[name]; node != nil {
		for _, output := range node.Output {
			delete(s.pending, output)
		}
		if err := s.readNode(node); err != nil {
			return nil, fmt.Errorf("%s node %q: %w", node.GetOpType(), node.GetName(), err)
		}
		return s.values[name], nil
	}
	if s.parent == nil {
		return nil, fmt.Errorf("value %q is not defined, or depends on itself", name)
	}
	v, err := s.parent.resolve(name)
	if err == nil && !slices.Contains(s.captures, v) {
		s.captures = append(s.captures, v)
	}
	return v, err
}

func (s *scope) readNode(stored *onnxpb.NodeProto) error {
	domain := domainOf(stored.GetDomain())
	node := &Node{Name: s.call.qualify(stored.GetName()), Domain: domain, Op: stored.GetOpType(), Opset: s.opsets[domain]}
	s.graph.nodesRead++
	node.Position = s.graph.nodesRead
	node.Inputs = make([]*Value, len(stored.Input))
	for i, name := range stored.Input {
		if name == "" {
			continue
		}
		input, err := s.resolve(name)
		if err != nil {
			return err
		}
		node.Inputs[i] = input
	}
	if function := s.functions[functionID{domain, node.Op, stored.GetOverload()}]; function != nil {
		return s.inline(function, stored, node.Inputs)
	}
	if node.Operator() == "Constant" {
		return s.readConstant(stored)
	}
	if err := s.readAttributes(stored, node); err != nil {
		return err
	}
	node.Outputs = make([]*Value, len(stored.Output))
	for i, name := range stored.Output {
		if name != "" {
			node.Out(i).Name = s.call.qualify(name)
			s.values[name] = node.Out(i)
		}
	}
	return nil
}

func (s *scope) readBody(stored *onnxpb.GraphProto) (*Body, error) {
	inner := &scope{graph: s.graph, functions: s.functions, opsets: s.opsets, call: s.call, parent: s}
	inputs, outputs, err := inner.readGraph(stored)
	if err != nil {
		return nil, err
	}
	for _, input := range inputs {
		keepRankOnly(input)
	}
	for i, output := range outputs {
		if output == nil {
			return nil, fmt.Errorf("output %q is an argument that was left out", stored.Output[i].GetName())
		}
		if output.Producer != nil && !slices.Contains(inner.captures, output) {
			keepRankOnly(output.Like(declared(stored.Output[i])))
		}
	}
	return &Body{Inputs: inputs, Outputs: outputs, Captures: inner.captures}, nil
}

// keepRankOnly forgets a body's declared sizes, which may be those of the batch it was traced with.
func keepRankOnly(v *Value) {
	if v.Shape != nil {
		v.Shape = append([]int{}, slices.Repeat([]int{tensor.Dynamic}, v.Rank())...)
	}
	v.DimNames = nil
}

func declared(info *onnxpb.ValueInfoProto) *Value {
	v := &Value{Name: info.GetName()}
	tensorType := info.GetType().GetTensorType()
	if tensorType == nil {
		v.Type, v.Sequence = info.GetType(), info.GetType().GetValue() != nil
		return v
	}
	v.DType = tensor.DType(tensorType.GetElemType())
	if tensorType.Shape == nil {
		return v
	}
	v.Shape = []int{}
	for _, dim := range tensorType.Shape.Dim {
		size := int(dim.GetDimValue())
		if size <= 0 {
			size = tensor.Dynamic
		}
		v.Shape, v.DimNames = append(v.Shape, size), append(v.DimNames, dim.GetDimParam())
	}
	return v
}

func opsetsOf(imports []*onnxpb.OperatorSetIdProto) map[string]int {
	opsets := map[string]int{}
	for _, imported := range imports {
		domain := domainOf(imported.GetDomain())
		opsets[domain] = max(opsets[domain], int(imported.GetVersion()))
	}
	return opsets
}

func domainOf(name string) string {
	if name == "ai.onnx" {
		return ""
	}
	return name
}
