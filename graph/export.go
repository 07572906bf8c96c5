package graph

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/fusion"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// ForInference returns the model with these trained values, in the form in which any runtime
// computes what training scored. Adapters of float weights are merged, and BatchNormalization and
// Dropout are in inference mode. A model of float16 or bfloat16 holds the values, and computes, in float32, since
// 16 bits would round small updates away; its inputs and outputs keep their types.
// What ONNX Runtime would fuse or size wrongly, such as a zero Pad before a MaxPool, gets an equal form.
func (m *Model) ForInference(values map[string]*tensor.Tensor) (*Model, error) {
	changing := func(name string) bool { return values[name] != nil || m.isAdapted(name) || m.isAdapter(name) }
	proto, err := rewrite.Widen(m.working(), changing)
	if err != nil {
		return nil, blame.Input("%w", err)
	}
	trained, err := m.with(proto).WithValues(values)
	if err != nil {
		return nil, err
	}
	if trained, err = trained.Merged(); err != nil {
		return nil, err
	}
	export, err := rewrite.FloorPools(rewrite.Inference(trained.outline))
	if err != nil {
		return nil, blame.Input("%w", err)
	}
	fusion.Guard(export)
	trained = trained.withChanges(export, trained.changes)
	trained.head = nil // It is no longer new, so the labels that the model is given count.
	return trained, nil
}

func (m *Model) isAdapted(name string) bool {
	return slices.ContainsFunc(m.adapters, func(a rewrite.Adapter) bool { return a.Weight == name })
}
