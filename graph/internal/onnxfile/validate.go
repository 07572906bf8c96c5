package onnxfile

import (
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// Validate checks a model's structure, its limits, and the faults that would kill a runtime's
// process instead of returning an error. Operators' schemas are left to the runtime.
func Validate(model *onnxpb.ModelProto) error {
	if len(model.GetOpsetImport()) == 0 {
		return errors.New("it names no operator set, so it is damaged or older than ONNX 1.0")
	}
	if len(model.GetGraph().GetOutput()) == 0 {
		return errors.New("it has no outputs")
	}
	for _, t := range Tensors(model) {
		if err := checkData(t); err != nil {
			return fmt.Errorf("tensor %q: %w", t.GetName(), err)
		}
	}
	if err := checkSparse(model); err != nil {
		return err
	}
	if err := checkGraph(model.GetGraph(), nil); err != nil {
		return err
	}
	for _, function := range model.GetFunctions() {
		if err := checkGraph(functionBody(function), nil); err != nil {
			return fmt.Errorf("function %q: %w", function.GetName(), err)
		}
	}
	return checkExpansion(model)
}

// checkSparse bounds the memory that sparse tensors take once they are made dense.
func checkSparse(model *onnxpb.ModelProto) error {
	var total int64
	for _, t := range listTensors(model).sparse {
		count, err := elements(t.GetDims(), 64)
		if total += 8 * count; err != nil || total > MaxFileBytes {
			return fmt.Errorf("the sparse tensor %q of shape %v is malformed, or takes the model over the limit of 2 GB",
				t.GetValues().GetName(), t.GetDims())
		}
	}
	return nil
}

// Describe names a node for an error message.
func Describe(node *onnxpb.NodeProto) string {
	if node.GetName() == "" && len(node.GetOutput()) > 0 {
		return fmt.Sprintf("the %s node that computes %q", node.GetOpType(), node.Output[0])
	}
	return fmt.Sprintf("%s node %q", node.GetOpType(), node.GetName())
}

// scope holds the names of one graph. A name maps to its tensor if the file fixes its value.
type scope struct {
	outer  *scope
	depth  int
	values map[string]*onnxpb.TensorProto
}

func (s *scope) lookUp(name string) (*onnxpb.TensorProto, bool) {
	for ; s != nil; s = s.outer {
		if value, ok := s.values[name]; ok {
			return value, true
		}
	}
	return nil, false
}

func newScope(graph *onnxpb.GraphProto, outer *scope) (*scope, error) {
	s := &scope{outer: outer, values: map[string]*onnxpb.TensorProto{}}
	if outer != nil {
		if s.depth = outer.depth + 1; s.depth > MaxNesting {
			return nil, fmt.Errorf("its subgraphs nest deeper than the limit of %d", MaxNesting)
		}
	}
	var err error
	define := func(name string, value *onnxpb.TensorProto) {
		if _, ok := s.values[name]; ok && name != "" {
			err = fmt.Errorf("the value %q is defined twice", name)
		}
		s.values[name] = value
	}
	for _, input := range graph.GetInput() {
		define(input.GetName(), nil)
	}
	for _, t := range graph.GetInitializer() {
		if s.values[t.GetName()] == nil {
			delete(s.values, t.GetName()) // an initializer may also be an input
		}
		define(t.GetName(), t)
	}
	for _, t := range graph.GetSparseInitializer() {
		s.values[t.GetValues().GetName()] = nil
	}
	for _, node := range graph.GetNode() {
		for _, output := range node.GetOutput() {
			define(output, ConstantValue(node))
		}
	}
	delete(s.values, "")
	return s, err
}

func checkGraph(graph *onnxpb.GraphProto, outer *scope) error {
	s, err := newScope(graph, outer)
	if err != nil {
		return err
	}
	for _, node := range graph.GetNode() {
		if err := checkNode(node, s); err != nil {
			return fmt.Errorf("%s: %w", Describe(node), err)
		}
		for _, inner := range Subgraphs(node) {
			if err := checkGraph(inner, s); err != nil {
				return err
			}
		}
	}
	for _, output := range graph.GetOutput() {
		if _, ok := s.lookUp(output.GetName()); !ok {
			return fmt.Errorf("nothing computes the output %q", output.GetName())
		}
	}
	_, err = Sorted(graph.GetNode())
	return err
}

func checkNode(node *onnxpb.NodeProto, s *scope) error {
	if node.GetOpType() == "" {
		return errors.New("it has no operator")
	}
	for _, input := range node.GetInput() {
		if _, ok := s.lookUp(input); !ok && input != "" {
			return fmt.Errorf("nothing computes its input %q", input)
		}
	}
	if !IsStandard(node.GetDomain()) {
		return nil
	}
	return checkHazards(node, s)
}

// Sorted returns nodes so that each follows those that it reads. ONNX demands this order, but
// runtimes do not, and some exporters rely on that.
func Sorted(nodes []*onnxpb.NodeProto) ([]*onnxpb.NodeProto, error) {
	pending := map[string]bool{}
	for _, node := range nodes {
		for _, output := range node.GetOutput() {
			pending[output] = true
		}
	}
	sorted := make([]*onnxpb.NodeProto, 0, len(nodes))
	waiting := map[string][]*onnxpb.NodeProto{}
	missing := map[*onnxpb.NodeProto]int{}
	released := 0
	for _, node := range nodes {
		for _, name := range Reads(node) {
			if pending[name] {
				waiting[name] = append(waiting[name], node)
				missing[node]++
			}
		}
		if missing[node] == 0 {
			sorted = append(sorted, node)
		}
		for ; released < len(sorted); released++ {
			for _, output := range sorted[released].GetOutput() {
				for _, reader := range waiting[output] {
					if missing[reader]--; missing[reader] == 0 {
						sorted = append(sorted, reader)
					}
				}
				delete(pending, output)
				delete(waiting, output)
			}
		}
	}
	for _, node := range nodes {
		if missing[node] > 0 {
			return nil, fmt.Errorf("the graph has a cycle, at or before %s", Describe(node))
		}
	}
	return sorted, nil
}

func functionBody(function *onnxpb.FunctionProto) *onnxpb.GraphProto {
	body := &onnxpb.GraphProto{Node: function.GetNode()}
	for i := range function.Input {
		body.Input = append(body.Input, &onnxpb.ValueInfoProto{Name: &function.Input[i]})
	}
	for i := range function.Output {
		body.Output = append(body.Output, &onnxpb.ValueInfoProto{Name: &function.Output[i]})
	}
	return body
}

// checkExpansion counts nodes as if local functions were inlined: a small file can call its way
// to billions.
func checkExpansion(model *onnxpb.ModelProto) error {
	type key struct{ domain, name, overload string }
	functions := map[key]*onnxpb.FunctionProto{}
	for _, function := range model.GetFunctions() {
		functions[key{function.GetDomain(), function.GetName(), function.GetOverload()}] = function
	}
	total := 0
	var expand func(nodes []*onnxpb.NodeProto, depth int) error
	expand = func(nodes []*onnxpb.NodeProto, depth int) error {
		if depth > MaxNesting {
			return fmt.Errorf("its functions and subgraphs call themselves, or nest deeper than the limit of %d", MaxNesting)
		}
		if total += len(nodes); total > MaxNodes {
			return fmt.Errorf("with its functions expanded it has more nodes than the limit of %d", MaxNodes)
		}
		for _, node := range nodes {
			bodies := Subgraphs(node)
			if function := functions[key{node.GetDomain(), node.GetOpType(), node.GetOverload()}]; function != nil {
				bodies = append(bodies, &onnxpb.GraphProto{Node: function.GetNode()})
			}
			for _, body := range bodies {
				if err := expand(body.GetNode(), depth+1); err != nil {
					return err
				}
			}
		}
		return nil
	}
	return expand(model.GetGraph().GetNode(), 0)
}
