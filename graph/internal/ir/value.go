package ir

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Value is an input, a constant or the output of a node.
type Value struct {
	// Name is binding for a graph's inputs. For other values it is a hint, and may be empty.
	Name string
	Facts

	// Producer is nil for inputs and constants.
	Producer *Node
	// Const holds a constant's data, which must not be changed.
	Const *tensor.Tensor
	// Opaque holds a constant that a tensor cannot, such as strings.
	Opaque *onnxpb.TensorProto

	// Example is what a probe feeds to an input.
	Example *tensor.Tensor
	// DimNames holds the model's names for an input's dynamic dimensions.
	DimNames []string
	// Type is the declared type of an input that is not a tensor.
	Type *onnxpb.TypeProto
}

// Facts is what is known of a value's type and shape. The slices are shared, so replace them
// rather than change them.
type Facts struct {
	// DType is 0 if it is unknown or the value is not a tensor.
	DType tensor.DType
	// Shape is nil if the rank is unknown. A dimension is [tensor.Dynamic] unless it is certain.
	Shape []int
	// Symbols is nil or as long as Shape. Dimensions that share a symbol are always equal.
	Symbols []string
	// Seen is the shape that the value had in the probe. Other runs may differ.
	Seen []int
	// Sequence marks a sequence of tensors, or any other value that is not a tensor.
	Sequence bool
}

// Input returns a value that is fed from outside a graph or a body. A nil shape has any rank.
func Input(name string, dtype tensor.DType, shape []int) *Value {
	return &Value{Name: name, Facts: Facts{DType: dtype, Shape: slices.Clone(shape)}}
}

// Known reports whether v has been probed, or needs no probe.
func (v *Value) Known() bool { return v.Sequence || v.DType != 0 && v.Shape != nil }

// Rank returns the number of dimensions. It is meaningful only if v is known.
func (v *Value) Rank() int { return len(v.Shape) }

// Axis turns an axis that may count from the end into one that counts from 0.
func (v *Value) Axis(axis int) int {
	if axis < 0 {
		return axis + v.Rank()
	}
	return axis
}

// Static reports whether every dimension is certain.
func (v *Value) Static() bool { return v.Shape != nil && !slices.Contains(v.Shape, tensor.Dynamic) }

// SameDim reports whether an axis of v and an axis of w are certain to have the same size.
func (v *Value) SameDim(axis int, w *Value, wAxis int) bool {
	axis, wAxis = v.Axis(axis), w.Axis(wAxis)
	switch {
	case v.Shape[axis] != tensor.Dynamic:
		return v.Shape[axis] == w.Shape[wAxis]
	case v.Source() == w.Source() && axis == wAxis:
		return true
	default:
		return v.Symbols != nil && w.Symbols != nil && v.Symbols[axis] != "" && v.Symbols[axis] == w.Symbols[wAxis]
	}
}

// Like records that v has the type and shape of w, and returns v.
func (v *Value) Like(w *Value) *Value {
	if !v.Known() && (w.Known() || v.DType == 0) {
		v.Facts = w.Facts
	}
	return v
}

// Become makes every reader of v read w, which must not depend on v.
func (v *Value) Become(w *Value) {
	if v == w {
		return
	}
	w.Like(v)
	v.Const, v.Opaque = nil, nil
	v.Producer = &Node{Op: "Identity", Inputs: []*Value{w}, Outputs: []*Value{v}}
}

// Source returns the value that v is a copy of, looking through Identity nodes.
func (v *Value) Source() *Value {
	for v.Producer != nil && v.Producer.isIdentity() {
		v = v.Producer.Inputs[0]
	}
	return v
}

// From returns the node that computes v if it is the given operator, and nil otherwise.
func (v *Value) From(operator string) *Node {
	if node := v.Source().Producer; node != nil && node.Operator() == operator {
		return node
	}
	return nil
}

// Constant returns v's data, or nil if v is nil or not a constant.
func (v *Value) Constant() *tensor.Tensor {
	if v == nil {
		return nil
	}
	return v.Source().Const
}

// ConstInts returns the elements of an integer or boolean constant.
func (v *Value) ConstInts() ([]int, bool) {
	data := v.Constant()
	if data == nil || data.DType().IsFloat() {
		return nil, false
	}
	return IntsOf(data), true
}

// ConstFloat returns the value of a constant that has one element.
func (v *Value) ConstFloat() (float64, bool) {
	data := v.Constant()
	if data == nil || data.Len() != 1 {
		return 0, false
	}
	return data.At(0), true
}
