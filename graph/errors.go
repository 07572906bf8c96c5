package graph

import (
	"fmt"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
)

var (
	// ErrInvalidModel marks a file that is not a sound ONNX model, or is beyond the limits.
	ErrInvalidModel = blame.ErrModel
	// ErrInvalidInput marks a batch, a name or a setting that does not fit the model.
	ErrInvalidInput = blame.ErrInput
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

func unsupported(blockers []autodiff.Blocker) *UnsupportedError {
	e := &UnsupportedError{}
	for _, blocker := range blockers {
		e.Blockers = append(e.Blockers, Blocker(blocker))
	}
	return e
}
