// Package blame marks an error as the fault of the model, or of what the caller gave it.
package blame

import (
	"context"
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The marks, which package graph exports.
var (
	ErrModel = errors.New("graph: invalid model")
	ErrInput = errors.New("graph: invalid input")
)

// Input returns a new error that matches [ErrInput].
func Input(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInput, fmt.Errorf(format, args...))
}

// Model marks an error as [ErrModel].
func Model(err error) error { return fmt.Errorf("%w: %w", ErrModel, err) }

// InputUnlessKnown marks an error as the input's, unless it has a cause already.
func InputUnlessKnown(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || errors.Is(err, ErrModel) || errors.Is(err, ErrInput) {
		return err
	}
	return Input("%w", err)
}

// Runtime says whose fault a failure is: a model that does not load is invalid, and one that loads
// but does not run has met a batch that does not fit.
type Runtime struct{ autodiff.Runtime }

// Provider tells the rules where the graph will run, as some of their forms suit only the CPU.
func (r Runtime) Provider() string {
	if placed, ok := r.Runtime.(interface{ Provider() string }); ok {
		return placed.Provider()
	}
	return "CPU"
}

// Describe blames the model.
func (r Runtime) Describe(ctx context.Context, model []byte) ([]tensor.Spec, error) {
	specs, err := r.Runtime.Describe(ctx, model)
	if err != nil && ctx.Err() == nil {
		err = Model(err)
	}
	return specs, err
}

// Run blames the inputs.
func (r Runtime) Run(ctx context.Context, model []byte, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	outputs, err := r.Runtime.Run(ctx, model, inputs)
	if err != nil && ctx.Err() == nil {
		err = Input("the model does not run on this batch: %w", err)
	}
	return outputs, err
}
