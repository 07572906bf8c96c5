package gradcheck

import (
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Gradients returns the gradient of the sum of y in each input, at the inputs' examples.
func Gradients(t *testing.T, y *ir.Value, inputs ...*ir.Value) []*tensor.Tensor {
	t.Helper()
	outputs := RunSum(t, autodiff.Mode{}, y, inputs...)
	gradients := make([]*tensor.Tensor, len(inputs))
	for i, in := range inputs {
		gradients[i] = outputs[gradientName(in.Name)]
	}
	return gradients
}

// RunSum returns the sum of y and its gradients at the inputs' examples, named as in [Derived].
func RunSum(t *testing.T, mode autodiff.Mode, y *ir.Value, inputs ...*ir.Value) map[string]*tensor.Tensor {
	t.Helper()
	derived := deriveSum(t, mode, y, inputs)
	if len(derived.Blockers) > 0 {
		t.Fatalf("blocked: %v", derived.Blockers)
	}
	model, _, err := ir.Encode(derived.Graph, 0)
	if err != nil {
		t.Fatal(err)
	}
	feeds := examplesOf(inputs)
	feeds[cotangentName(0)] = tensor.Scalar[float32](1)
	session, err := orttest.Runtime(t).Load(model)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	outputs, err := session.Run(t.Context(), feeds)
	if err != nil {
		t.Fatal(err)
	}
	return outputs
}

// DeriveSum differentiates the sum of y in those inputs that are floats.
func DeriveSum(t *testing.T, y *ir.Value, inputs ...*ir.Value) Derived {
	t.Helper()
	return deriveSum(t, autodiff.Mode{}, y, inputs)
}

func deriveSum(t *testing.T, mode autodiff.Mode, y *ir.Value, inputs []*ir.Value) Derived {
	t.Helper()
	model, err := Model(0, inputs, []*ir.Value{y.SumAll()})
	if err != nil {
		t.Fatal(err)
	}
	var weights []string
	for _, in := range inputs {
		if in.DType.IsFloat() {
			weights = append(weights, in.Name)
		}
	}
	derived, err := Derive(t.Context(), orttest.Runtime(t), model, mode, examplesOf(inputs), weights...)
	if err != nil {
		t.Fatal(err)
	}
	return derived
}

// Fed returns an input with an example, whose dimensions are static but for the given axes.
func Fed(name string, example *tensor.Tensor, dynamicAxes ...int) *ir.Value {
	v := ir.Input(name, example.DType(), append([]int{}, example.Shape()...))
	for _, axis := range dynamicAxes {
		v.Shape[axis] = tensor.Dynamic
	}
	v.Example = example
	return v
}

func examplesOf(inputs []*ir.Value) map[string]*tensor.Tensor {
	examples := map[string]*tensor.Tensor{}
	for _, in := range inputs {
		examples[in.Name] = in.Example
	}
	return examples
}
