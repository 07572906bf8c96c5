package goengine

import (
	"fmt"
	"maps"
	"slices"

	onnx "github.com/owulveryck/onnx-go"
	gonum "gonum.org/v1/gonum/graph"
	"gonum.org/v1/gonum/graph/simple"
	gorgonia "gorgonia.org/tensor"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// operation is one node of the model.
type operation struct {
	operator string
	// inputs holds the names of values. An optional input that is left out has the empty name.
	inputs     []string
	attributes map[string]any
}

// decode has onnx-go read a model, and returns its weights and the node that computes each value.
func decode(model []byte) (weights map[string]value, producers map[string]*operation, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("onnx-go cannot read it: %v", cause)
		}
	}()
	b := &backend{simple.NewWeightedDirectedGraph(0, 0), map[string]value{}, map[string]*operation{}}
	if err := onnx.NewModel(b).UnmarshalBinary(model); err != nil {
		return nil, nil, err
	}
	return b.weights, b.producers, nil
}

// backend is the [onnx.Backend] that receives a model. Its vertices are the model's values.
type backend struct {
	*simple.WeightedDirectedGraph
	weights   map[string]value
	producers map[string]*operation
}

func (b *backend) NewNode() gonum.Node {
	return &vertex{Node: b.WeightedDirectedGraph.NewNode(), backend: b}
}

// SetWeightedEdge is called for each input of a node, in order. The graph would merge the two edges
// of x*x, so the vertex keeps them.
func (b *backend) SetWeightedEdge(edge gonum.WeightedEdge) {
	output := edge.From().(*vertex)
	output.inputs = append(output.inputs[:int(edge.Weight())], edge.To().(*vertex).name)
}

func (b *backend) ApplyOperation(op onnx.Operation, outputs ...gonum.Node) error {
	known, output := operators[op.Name], outputs[0].(*vertex)
	for _, name := range slices.Sorted(maps.Keys(op.Attributes)) {
		if !slices.Contains(known.attributes, name) {
			return fmt.Errorf("it lacks %q with the attribute %q", op.Name, name)
		}
		if stored, ok := op.Attributes[name].(gorgonia.Tensor); ok {
			op.Attributes[name] = fromGorgonia(stored)
		}
	}
	inputs := output.inputs
	switch op.Name {
	case "Constant": // onnx-go invents an input
		inputs = nil
	case "Dropout": // the ratio and the mode matter only in training
		inputs = inputs[:1]
	}
	b.producers[output.name] = &operation{op.Name, inputs, op.Attributes}
	return nil
}

type vertex struct {
	gonum.Node
	backend *backend
	name    string
	inputs  []string
}

func (v *vertex) SetName(name string)        { v.name = name }
func (v *vertex) GetName() string            { return v.name }
func (v *vertex) GetTensor() gorgonia.Tensor { return nil }

func (v *vertex) SetTensor(stored gorgonia.Tensor) error {
	v.backend.weights[v.name] = fromGorgonia(stored)
	return nil
}

func fromGorgonia(stored gorgonia.Tensor) value {
	var t *tensor.Tensor
	switch data := stored.Data().(type) {
	case []float32:
		t = tensor.Vector(data...)
	case []float64:
		t = tensor.Vector(data...)
	case []int32:
		t = tensor.Vector(data...)
	case []int64:
		t = tensor.Vector(data...)
	case float32:
		t = tensor.Vector(data)
	case float64:
		t = tensor.Vector(data)
	case int32:
		t = tensor.Vector(data)
	case int64:
		t = tensor.Vector(data)
	}
	v := fromTensor(t)
	v.shape = slices.Clone(stored.Shape())
	return v
}
