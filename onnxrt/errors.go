package onnxrt

import (
	"errors"
	"fmt"
)

var (
	// ErrUnavailable means that there is no usable library or execution provider.
	ErrUnavailable = errors.New("onnxrt: ONNX Runtime is unavailable")
	// ErrNotInstalled is the case of [ErrUnavailable] that [Install] cures: no library was named,
	// and none was found.
	ErrNotInstalled = fmt.Errorf("%w: it is not installed", ErrUnavailable)
	// ErrRejected means that ONNX Runtime refused a model, or the values given to it.
	ErrRejected = errors.New("onnxrt: ONNX Runtime refused")
	// ErrClosed means that the Runtime, Session or Binding has been closed.
	ErrClosed = errors.New("onnxrt: closed")
)
