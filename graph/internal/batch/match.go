// Package batch fits a user's batches to a model's inputs. It checks them, frees a batch size that
// the exporter fixed, and makes up inputs where there are none.
package batch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// Batch holds tensors by name.
type Batch = map[string]*tensor.Tensor

// Mismatch is a batch that fits a model but for the number of its examples. The zero value is a
// batch that fits.
type Mismatch struct {
	// Fixed is the model's batch size, and Rows the batch's.
	Fixed, Rows int
	// Axes holds the batch axis of each input that has one.
	Axes map[string]int
}

// Match checks a batch against a model's inputs. It may hold the extra names too.
func Match(inputs []tensor.Spec, b Batch, extra ...string) (Mismatch, error) {
	m, err := match(inputs, b, extra)
	if err != nil {
		return Mismatch{}, fmt.Errorf("%w; the model expects %s", err, List(inputs))
	}
	return m, nil
}

func match(inputs []tensor.Spec, b Batch, extra []string) (Mismatch, error) {
	for _, name := range slices.Sorted(maps.Keys(b)) {
		switch {
		case !slices.Contains(extra, name) && !slices.ContainsFunc(inputs, func(input tensor.Spec) bool { return input.Name == name }):
			return Mismatch{}, fmt.Errorf("the batch holds %q, which is not an input", name)
		case b[name] == nil:
			return Mismatch{}, fmt.Errorf("the batch's %q is nil", name)
		}
	}
	m := Mismatch{Axes: map[string]int{}}
	for _, input := range inputs {
		value := b[input.Name]
		switch {
		case !input.DType.Supported():
			return m, fmt.Errorf("the input %q is a sequence or a map, and only tensors can be given", input.Name)
		case value == nil:
			return m, fmt.Errorf("the batch has no %q", input.Name)
		case value.DType() != input.DType && (value.DType() != tensor.Float32 || !input.DType.IsFloat()):
			return m, fmt.Errorf("the batch's %q is %v, which is the wrong type", input.Name, value)
		case IsScalar(input) && (value.Len() == 0 || value.Len() > Rows(value)):
			return m, fmt.Errorf("the batch's %q is %v, and should be one number", input.Name, value)
		case !IsScalar(input) && !m.add(input, value.Shape()):
			return m, fmt.Errorf("the batch's %q is %v, which is the wrong shape", input.Name, value)
		}
	}
	for _, input := range inputs {
		_, found := m.Axes[input.Name]
		if !found && m.Fixed > 0 && len(input.Shape) > 0 && input.Shape[0] == tensor.Dynamic && Rows(b[input.Name]) == m.Rows {
			m.Axes[input.Name] = 0
		}
	}
	if len(inputs) > 0 && !slices.ContainsFunc(inputs, func(input tensor.Spec) bool { return b[input.Name].Len() > 0 }) {
		return m, errors.New("the batch is empty")
	}
	return m, nil
}

// add reports whether shape fits the input, or differs on one axis just as the other inputs do.
func (m *Mismatch) add(input tensor.Spec, shape []int) bool {
	if input.Shape == nil {
		return true
	}
	if len(shape) != len(input.Shape) {
		return false
	}
	for axis, want := range input.Shape {
		if want == tensor.Dynamic || want == shape[axis] {
			continue
		}
		_, twice := m.Axes[input.Name]
		// Only a recurrent model puts its batch second, after time or layers.
		if twice || axis > 1 || axis == 1 && len(shape) < 3 || m.Fixed > 0 && (m.Fixed != want || m.Rows != shape[axis]) {
			return false
		}
		m.Fixed, m.Rows, m.Axes[input.Name] = want, shape[axis], axis
	}
	return true
}

// IsScalar reports whether an input has no dimensions. A batch may give it one for each example.
func IsScalar(input tensor.Spec) bool { return input.Shape != nil && len(input.Shape) == 0 }

// TargetInput returns the input that frameworks name as the target, or "".
func TargetInput(inputs []tensor.Spec) string {
	for _, name := range []string{"target", "labels", "label", "targets"} {
		if _, ok := Find(inputs, name); ok {
			return name
		}
	}
	return ""
}

// Find returns the input or output of this name.
func Find(specs []tensor.Spec, name string) (tensor.Spec, bool) {
	if at := slices.IndexFunc(specs, func(spec tensor.Spec) bool { return spec.Name == name }); at >= 0 {
		return specs[at], true
	}
	return tensor.Spec{}, false
}

// List describes inputs for an error message.
func List(inputs []tensor.Spec) string {
	if len(inputs) == 0 {
		return "no inputs"
	}
	described := make([]string, len(inputs))
	for i, input := range inputs {
		described[i] = input.String()
	}
	return strings.Join(described, ", ")
}

// Rows returns the size of axis 0, or 1 for a scalar.
func Rows(t *tensor.Tensor) int {
	if len(t.Shape()) == 0 {
		return 1
	}
	return t.Shape()[0]
}

// Take returns the entries of t at these indices along an axis, where indices wrap around.
func Take(t *tensor.Tensor, axis int, indices []int) *tensor.Tensor {
	wrapped := make([]int, len(indices))
	for i, index := range indices {
		wrapped[i] = index % max(t.Shape()[axis], 1)
	}
	taken, err := t.Take(axis, wrapped)
	if err != nil {
		return t // the tensor has no entries to take
	}
	return taken
}
