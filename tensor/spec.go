package tensor

import (
	"fmt"
	"strconv"
	"strings"
)

// Dynamic marks a dimension of a [Spec] that may take any size.
const Dynamic = -1

// Spec describes a model's input or output.
type Spec struct {
	Name string
	// DType is 0 for a value that is not a tensor, such as a sequence or a map.
	DType DType
	// Shape is nil if the rank is unknown, and empty but not nil for a scalar.
	Shape []int
	// DimNames holds the model's names for dynamic dimensions, such as "batch". It is nil or as
	// long as Shape.
	DimNames []string
}

// Accepts reports whether t has this type and shape.
func (s Spec) Accepts(t *Tensor) bool {
	if t == nil || t.dtype != s.DType {
		return false
	}
	if s.Shape == nil {
		return true
	}
	if len(s.Shape) != len(t.shape) {
		return false
	}
	for axis, dim := range s.Shape {
		if dim != Dynamic && dim != t.shape[axis] {
			return false
		}
	}
	return true
}

// String gives the name, type and shape, as in `"input" float32[batch 64]`.
func (s Spec) String() string {
	if s.Shape == nil {
		return fmt.Sprintf("%q %v of any shape", s.Name, s.DType)
	}
	dims := make([]string, len(s.Shape))
	for axis, dim := range s.Shape {
		switch {
		case dim != Dynamic:
			dims[axis] = strconv.Itoa(dim)
		case axis < len(s.DimNames) && s.DimNames[axis] != "":
			dims[axis] = s.DimNames[axis]
		default:
			dims[axis] = "?"
		}
	}
	return fmt.Sprintf("%q %v[%s]", s.Name, s.DType, strings.Join(dims, " "))
}
