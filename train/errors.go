package train

import (
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/checkpoint"
)

// Errors to test for with [errors.Is]. A bad batch is [graph.ErrInvalidInput], and a refused step
// is optimizer.ErrNotFinite.
var (
	// ErrClosed reports a call after Close.
	ErrClosed = errors.New("train: the trainer is closed")
	// ErrInvalidConfig reports settings that make no sense, alone or for this model.
	ErrInvalidConfig = errors.New("invalid training config")
	// ErrCheckpointMismatch reports a checkpoint of another model or of other settings.
	ErrCheckpointMismatch = errors.New("the checkpoint does not fit")
	// ErrCheckpointDamaged reports a file that is cut short, altered, or no checkpoint at all.
	ErrCheckpointDamaged = checkpoint.ErrDamaged
	// ErrCheckpointTooNew reports a checkpoint in a format from a later release.
	ErrCheckpointTooNew = checkpoint.ErrTooNew
	// ErrLocked reports a [Store] that is already open, in this process or another.
	ErrLocked = checkpoint.ErrLocked
)

var errNoOptimizer = invalidConfig(errors.New("no optimizer is set, so the trainer only predicts, evaluates and exports; alise.Auto() is a good start"))

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrCheckpointDamaged, fmt.Errorf(format, args...))
}

func invalidConfig(cause error) error { return fmt.Errorf("%w: %w", ErrInvalidConfig, cause) }

func invalidInput(format string, args ...any) error {
	return fmt.Errorf("%w: %w", graph.ErrInvalidInput, fmt.Errorf(format, args...))
}

func mismatch(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrCheckpointMismatch, fmt.Errorf(format, args...))
}
