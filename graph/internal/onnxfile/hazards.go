package onnxfile

import (
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// divisors are the attributes that kernels divide by, whatever the operator.
var divisors = []string{"strides", "dilations", "kernel_shape", "group", "num_groups", "blocksize"}

// checkHazards refuses what makes ONNX Runtime 1.24 divide by zero or write out of bounds, as far
// as the file shows it.
func checkHazards(node *onnxpb.NodeProto, s *scope) error {
	for _, attribute := range node.GetAttribute() {
		if !slices.Contains(divisors, attribute.GetName()) {
			continue
		}
		values := attribute.GetInts()
		if attribute.I != nil && attribute.GetType() != onnxpb.AttributeProto_INTS {
			values = []int64{attribute.GetI()}
		}
		if len(values) > 0 && slices.Min(values) < 1 {
			return fmt.Errorf("its %s must be positive, got %v", attribute.GetName(), values)
		}
	}
	switch node.GetOpType() {
	case "Div", "Mod":
		if divisor := s.integers(node, 1); divisor != nil && anyValue(divisor, func(v float64) bool { return v == 0 }) {
			return fmt.Errorf("it divides integers by %q, which holds 0", node.Input[1])
		}
	case "MaxUnpool":
		size := unpooledSize(node, s)
		if indices := s.integers(node, 1); indices != nil && anyValue(indices, func(v float64) bool { return v < 0 || v >= size }) {
			return fmt.Errorf("its indices %q point outside its output", node.Input[1])
		}
	}
	return nil
}

// unpooledSize bounds the elements of a MaxUnpool's output, whose input has the shape of its indices.
func unpooledSize(node *onnxpb.NodeProto, s *scope) float64 {
	size := 1.0
	if len(node.Input) > 2 && node.Input[2] != "" {
		shape := s.integers(node, 2)
		if shape == nil {
			return math.Inf(1)
		}
		for axis := range shape.Len() {
			size *= shape.At(axis)
		}
		return size
	}
	indices := s.integers(node, 1)
	if indices == nil {
		return math.Inf(1)
	}
	setting := func(name string, i int, otherwise float64) float64 {
		for _, attribute := range node.GetAttribute() {
			if attribute.GetName() == name && i >= 0 && i < len(attribute.Ints) {
				return float64(attribute.Ints[i])
			}
		}
		return otherwise
	}
	spatial := len(indices.Shape()) - 2
	for axis, dim := range indices.Shape() {
		extent := float64(dim)
		if i := axis - 2; i >= 0 {
			extent = (extent-1)*setting("strides", i, 1) + setting("kernel_shape", i, 1) - setting("pads", i, 0) - setting("pads", i+spatial, 0)
		}
		size *= extent
	}
	return size
}

// integers returns a node's input if the file fixes it and it is not of a float type.
func (s *scope) integers(node *onnxpb.NodeProto, input int) *tensor.Tensor {
	if input >= len(node.Input) {
		return nil
	}
	stored, _ := s.lookUp(node.Input[input])
	if stored == nil || tensor.DType(stored.GetDataType()).IsFloat() {
		return nil
	}
	value, _ := Decode(stored)
	return value
}

func anyValue(t *tensor.Tensor, holds func(float64) bool) bool {
	for i := range t.Len() {
		if holds(t.At(i)) {
			return true
		}
	}
	return false
}
