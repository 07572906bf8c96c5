package onnxrt

import (
	"context"
	"slices"

	"github.com/onnxtrain/onnxtrain/onnxrt/internal/native"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Session is a loaded model. It is safe for concurrent use.
type Session struct {
	runtime  *Runtime
	native   *native.Session
	outputs  map[string]tensor.Spec
	bindings children
}

func newSession(r *Runtime, loaded *native.Session) *Session {
	s := &Session{runtime: r, native: loaded, outputs: make(map[string]tensor.Spec, len(loaded.Outputs))}
	for _, spec := range loaded.Outputs {
		s.outputs[spec.Name] = spec
	}
	return s
}

// Inputs describes the inputs that a run must supply.
func (s *Session) Inputs() []tensor.Spec { return slices.Clone(s.native.Inputs) }

// Outputs describes the model's outputs.
func (s *Session) Outputs() []tensor.Spec { return slices.Clone(s.native.Outputs) }

// Run runs the model and returns its outputs in new memory. It leaves out those that are not
// tensors of numbers: sequences, maps and strings.
func (s *Session) Run(ctx context.Context, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	outputs := make(map[string]*tensor.Tensor, len(s.outputs))
	for name, spec := range s.outputs {
		if spec.DType.Size() > 0 {
			outputs[name] = nil
		}
	}
	binding, err := s.Bind(inputs, outputs)
	if err != nil {
		return nil, err
	}
	defer binding.Close()
	if err := binding.Run(ctx); err != nil {
		return nil, err
	}
	return binding.outputs, nil
}

// Bind ties tensors to the model's inputs and outputs, and pins their memory until the Binding is
// closed. Nothing but strings is copied, and each run reads the inputs' current values.
//
// An output whose tensor is nil is allocated by each run. One that is left out is not fetched.
func (s *Session) Bind(inputs, outputs map[string]*tensor.Tensor) (*Binding, error) {
	return adopt(&s.bindings, func() (*Binding, error) { return newBinding(s, inputs, outputs) })
}

// Close waits for runs in progress, closes every Binding and unloads the model. It may be called
// more than once.
func (s *Session) Close() error {
	defer s.runtime.sessions.forget(s)
	return s.bindings.close(s.native.Close)
}
