package graph

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var (
	// ErrInvalidModel marks a file that is not a sound ONNX model, or is beyond the limits.
	ErrInvalidModel = errors.New("graph: invalid model")
	// ErrInvalidInput marks a batch, a name or a setting that does not fit the model.
	ErrInvalidInput = errors.New("graph: invalid input")
)

// Blocker is one reason why a model cannot be trained.
type Blocker struct {
	// Node and Operator are empty if the reason concerns the whole model.
	Node     string
	Operator string
	Reason   string
}

func (b Blocker) String() string {
	if b.Operator == "" {
		return b.Reason
	}
	return fmt.Sprintf("%s node %q: %s", b.Operator, b.Node, b.Reason)
}

// UnsupportedError says why a sound model cannot be trained as asked.
type UnsupportedError struct {
	Blockers []Blocker
}

func (e *UnsupportedError) Error() string {
	const shown = 10
	var lines []string
	for _, blocker := range e.Blockers[:min(len(e.Blockers), shown)] {
		lines = append(lines, blocker.String())
	}
	if more := len(e.Blockers) - shown; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	separator := " "
	if len(lines) > 1 {
		separator = "\n  "
	}
	return "graph: the model cannot be trained:" + separator + strings.Join(lines, separator)
}

func invalidInput(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalidInput, fmt.Errorf(format, args...))
}

func invalidModel(err error) error { return fmt.Errorf("%w: %w", ErrInvalidModel, err) }

func unsupported(blockers []autodiff.Blocker) *UnsupportedError {
	e := &UnsupportedError{}
	for _, blocker := range blockers {
		e.Blockers = append(e.Blockers, Blocker(blocker))
	}
	return e
}

// blamingRuntime says whose fault a failure is: a model that does not load is invalid, and one that
// loads but does not run has met a batch that does not fit.
type blamingRuntime struct{ Runtime }

// Provider tells the rules where the graph will run, as some of their forms suit only the CPU.
func (r blamingRuntime) Provider() string {
	if placed, ok := r.Runtime.(interface{ Provider() string }); ok {
		return placed.Provider()
	}
	return "CPU"
}

func (r blamingRuntime) Describe(ctx context.Context, model []byte) ([]tensor.Spec, error) {
	specs, err := r.Runtime.Describe(ctx, model)
	if err != nil && ctx.Err() == nil {
		err = invalidModel(err)
	}
	return specs, err
}

func (r blamingRuntime) Run(ctx context.Context, model []byte, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	outputs, err := r.Runtime.Run(ctx, model, inputs)
	if err != nil && ctx.Err() == nil {
		err = invalidInput("the model does not run on this batch: %w", err)
	}
	return outputs, err
}

// blame marks an error as the input's, unless it has a cause already.
func blame(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || errors.Is(err, ErrInvalidModel) || errors.Is(err, ErrInvalidInput) {
		return err
	}
	return invalidInput("%w", err)
}
