package gradcheck

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// memory spares one draw of a case from doing twice what is the same with and without custom operators. Most
// of a check's time goes into loading graphs.
type memory struct {
	autodiff.Runtime
	described map[string][]tensor.Spec
	ran       map[string]batch
	// checked holds the gradient graphs that have been compared with finite differences.
	checked map[string]bool
}

func newMemory(runtime autodiff.Runtime) *memory {
	return &memory{runtime, map[string][]tensor.Spec{}, map[string]batch{}, map[string]bool{}}
}

func (m *memory) Describe(ctx context.Context, model []byte) (_ []tensor.Spec, err error) {
	specs := m.described[string(model)]
	if specs == nil {
		specs, err = m.Runtime.Describe(ctx, model)
		m.described[string(model)] = specs
	}
	specs = slices.Clone(specs)
	for i := range specs {
		specs[i].Shape = slices.Clone(specs[i].Shape)
	}
	return specs, err
}

func (m *memory) Run(ctx context.Context, model []byte, inputs batch) (_ batch, err error) {
	key := slices.Clone(model)
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		key = append(fmt.Append(key, name, inputs[name].Shape()), inputs[name].Bytes()...)
	}
	outputs := m.ran[string(key)]
	if outputs == nil {
		outputs, err = m.Runtime.Run(ctx, model, inputs)
		m.ran[string(key)] = outputs
	}
	return maps.Clone(outputs), err
}
