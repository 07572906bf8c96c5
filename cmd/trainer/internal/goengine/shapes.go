package goengine

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/tensor"
)

func identity(c *call) (value, error) { return c.input(0), nil }

func constant(c *call) (value, error) {
	for _, stored := range c.attributes {
		switch stored := stored.(type) {
		case value:
			return stored, nil
		case float32:
			return fromTensor(tensor.Scalar(stored)), nil
		case int64:
			return fromTensor(tensor.Scalar(stored)), nil
		case []float32:
			return fromTensor(tensor.Vector(stored...)), nil
		case []int64:
			return fromTensor(tensor.Vector(stored...)), nil
		}
	}
	return value{}, errors.New("it has no value")
}

func cast(c *call) (value, error) {
	y := c.input(0)
	switch y.dtype = tensor.DType(c.integer("to", 0)); y.dtype {
	case tensor.Float64:
		return y, nil
	case tensor.Float32:
		return y.mapped(func(x float64) float64 { return float64(float32(x)) }), nil
	case tensor.Int32, tensor.Int64:
		return y.mapped(math.Trunc), nil
	default:
		return value{}, fmt.Errorf("it lacks the cast to %v", y.dtype)
	}
}

func shapeOf(c *call) (value, error) {
	shape := c.input(0).shape
	bound := func(name string, otherwise int) int {
		at := c.integer(name, otherwise)
		if at < 0 {
			return max(at+len(shape), 0)
		}
		return min(at, len(shape))
	}
	var dims []int64
	for axis := bound("start", 0); axis < bound("end", len(shape)); axis++ {
		dims = append(dims, int64(shape[axis]))
	}
	return fromTensor(tensor.Vector(dims...)), nil
}

func reshape(c *call) (value, error) {
	x, shape := c.input(0), c.input(1).integers()
	elements, inferred := 1.0, slices.Index(shape, -1)
	for axis, dim := range shape {
		if dim == 0 && axis < len(x.shape) && c.integer("allowzero", 0) == 0 {
			shape[axis] = x.shape[axis]
		}
		if axis != inferred {
			elements *= float64(shape[axis])
		}
	}
	if inferred >= 0 && elements > 0 {
		shape[inferred] = int(float64(len(x.data)) / elements)
		elements *= float64(shape[inferred])
	}
	if elements != float64(len(x.data)) || slices.ContainsFunc(shape, func(dim int) bool { return dim < 0 || dim > maxElements }) {
		return value{}, fmt.Errorf("the shape %v cannot become %v", x.shape, c.input(1).integers())
	}
	return value{x.dtype, shape, x.data}, nil
}

func flatten(c *call) (y value, err error) {
	y, axis := c.input(0), c.integer("axis", 1)
	if axis != len(y.shape) {
		axis, err = normalAxis(axis, len(y.shape))
	}
	y.shape = []int{tensor.Elements(y.shape[:axis]), tensor.Elements(y.shape[axis:])}
	return y, err
}

func squeeze(c *call) (value, error) {
	y := c.input(0)
	axes, err := c.axes("axes", len(y.shape))
	if slices.ContainsFunc(axes, func(axis int) bool { return y.shape[axis] != 1 }) {
		return value{}, fmt.Errorf("the axes %v of %v do not have length 1", axes, y.shape)
	}
	if y.shape = without(y.shape, axes); len(axes) == 0 {
		y.shape = slices.DeleteFunc(y.shape, func(dim int) bool { return dim == 1 })
	}
	return y, err
}

func without(shape, axes []int) (rest []int) {
	for axis, dim := range shape {
		if !slices.Contains(axes, axis) {
			rest = append(rest, dim)
		}
	}
	return rest
}

func unsqueeze(c *call) (value, error) {
	y := c.input(0)
	axes, err := c.axes("axes", len(y.shape)+len(c.listed("axes")))
	y.shape = slices.Clone(y.shape)
	for _, axis := range slices.Sorted(slices.Values(axes)) {
		y.shape = slices.Insert(y.shape, axis, 1)
	}
	return y, err
}

func transpose(c *call) (value, error) {
	x := c.input(0)
	order, err := c.axes("perm", len(x.shape))
	if len(order) == 0 {
		order = axesFrom(0, len(x.shape))
		slices.Reverse(order)
	}
	if err != nil || len(order) != len(x.shape) {
		return value{}, fmt.Errorf("%v is not an order of the axes of %v", c.listed("perm"), x.shape)
	}
	y := value{dtype: x.dtype, data: make([]float64, len(x.data))}
	var strides []int
	for _, axis := range order {
		y.shape, strides = append(y.shape, x.shape[axis]), append(strides, tensor.Elements(x.shape[axis+1:]))
	}
	for i := range y.data {
		y.data[i] = x.data[offset(i, y.shape, strides)]
	}
	return y, nil
}

func concat(c *call) (value, error) {
	first := c.input(0)
	axis, err := normalAxis(c.integer("axis", 1), len(first.shape))
	if err != nil {
		return value{}, err
	}
	shape := slices.Clone(first.shape)
	for _, part := range c.arguments[1:] {
		if part == nil || len(part.shape) != len(shape) || !slices.Equal(without(part.shape, []int{axis}), without(shape, []int{axis})) {
			return value{}, fmt.Errorf("an input cannot be joined to the shape %v along axis %d", first.shape, axis)
		}
		shape[axis] += part.shape[axis]
	}
	y, err := newValue(first.dtype, shape...)
	for outer, at := 0, 0; at < len(y.data); outer++ {
		for _, part := range c.arguments {
			width := tensor.Elements(part.shape[axis:])
			at += copy(y.data[at:], part.data[outer*width:][:width])
		}
	}
	return y, err
}

func gather(c *call) (value, error) {
	x, indices := c.input(0), c.input(1).integers()
	axis, err := normalAxis(c.integer("axis", 0), len(x.shape))
	if err != nil {
		return value{}, err
	}
	length, width := x.shape[axis], tensor.Elements(x.shape[axis+1:])
	if bad := slices.IndexFunc(indices, func(index int) bool { return index < -length || index >= length }); bad >= 0 {
		return value{}, fmt.Errorf("the index %d is out of range for an axis of length %d", indices[bad], length)
	}
	y, err := newValue(x.dtype, slices.Concat(x.shape[:axis], c.input(1).shape, x.shape[axis+1:])...)
	for outer, at := 0, 0; at < len(y.data); outer++ {
		for _, index := range indices {
			at += copy(y.data[at:], x.data[(outer*length+(index+length)%length)*width:][:width])
		}
	}
	return y, err
}
