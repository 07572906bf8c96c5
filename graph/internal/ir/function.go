package ir

import (
	"fmt"
	"maps"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

type functionID struct{ domain, name, overload string }

// call is one use of a local function. It is nil outside functions.
type call struct {
	function   *onnxpb.FunctionProto
	caller     *call
	prefix     string
	attributes map[string]*onnxpb.AttributeProto
}

func functionsOf(model *onnxpb.ModelProto) map[functionID]*onnxpb.FunctionProto {
	functions := map[functionID]*onnxpb.FunctionProto{}
	for _, function := range model.Functions {
		functions[functionID{domainOf(function.GetDomain()), function.GetName(), function.GetOverload()}] = function
	}
	return functions
}

// qualify puts the calling node's name before a name within the function.
func (c *call) qualify(name string) string {
	if c == nil || name == "" {
		return name
	}
	return c.prefix + "/" + name
}

// bind returns a node's attributes by name, with references to the function's own filled in.
func (c *call) bind(stored []*onnxpb.AttributeProto) map[string]*onnxpb.AttributeProto {
	bound := make(map[string]*onnxpb.AttributeProto, len(stored))
	for _, attribute := range stored {
		switch reference := attribute.GetRefAttrName(); {
		case reference == "":
			bound[attribute.GetName()] = attribute
		case c != nil && c.attributes[reference] != nil:
			bound[attribute.GetName()] = c.attributes[reference]
		}
	}
	return bound
}

func (s *scope) inline(function *onnxpb.FunctionProto, stored *onnxpb.NodeProto, arguments []*Value) error {
	if len(arguments) > len(function.Input) || len(stored.Output) > len(function.Output) {
		return fmt.Errorf("function %q has fewer inputs or outputs than its call", function.GetName())
	}
	inner, err := s.enter(function, stored)
	if err != nil {
		return err
	}
	for i, name := range function.Input {
		inner.values[name] = nil
		if i < len(arguments) {
			inner.values[name] = arguments[i]
		}
	}
	if err := inner.readNodes(function.Node); err != nil {
		return err
	}
	for i, name := range stored.Output {
		result, err := inner.resolve(function.Output[i])
		if err != nil {
			return err
		}
		if name != "" {
			s.values[name] = Op("Identity", result)
			s.values[name].Name = s.call.qualify(name)
		}
	}
	return nil
}

func (s *scope) enter(function *onnxpb.FunctionProto, stored *onnxpb.NodeProto) (*scope, error) {
	for c := s.call; c != nil; c = c.caller {
		if c.function == function {
			return nil, fmt.Errorf("function %q calls itself", function.GetName())
		}
	}
	name := stored.GetName()
	if name == "" {
		name = function.GetName()
	}
	attributes := (*call)(nil).bind(function.AttributeProto)
	maps.Copy(attributes, s.call.bind(stored.Attribute))

	opsets := maps.Clone(s.opsets)
	for domain, version := range opsetsOf(function.OpsetImport) {
		opsets[domain] = version
		s.graph.Opsets[domain] = max(s.graph.Opsets[domain], version)
	}
	return &scope{
		graph: s.graph, functions: s.functions, opsets: opsets, values: map[string]*Value{},
		call: &call{function: function, caller: s.call, prefix: s.call.qualify(name), attributes: attributes},
	}, nil
}
