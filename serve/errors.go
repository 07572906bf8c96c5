package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/train"
)

// refusal is an error that names its own status.
type refusal struct {
	error
	status int
}

func refuse(status int, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), status}
}

func badRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, format, args...)
}

func statusOf(err error) int {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status
	}
	switch {
	case errors.Is(err, fit.ErrUnknownID):
		return http.StatusNotFound
	case errors.Is(err, fit.ErrRepeatedID):
		return http.StatusConflict
	case errors.Is(err, train.ErrClosed), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	case errors.As(err, new(*fit.DivergedError)):
		return http.StatusInternalServerError
	case errors.As(err, new(*data.Error)), errors.Is(err, graph.ErrInvalidInput), errors.Is(err, onnxrt.ErrRejected), errors.Is(err, fit.ErrShortSeries):
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

func (h *handler) failure(err error) reply {
	status := statusOf(err)
	if status == http.StatusInternalServerError {
		h.options.Warn(fmt.Errorf("a request failed: %w", err))
	}
	answer, _ := jsonReply(map[string]string{"error": h.options.Reword(err.Error())}) // Every string has an encoding.
	answer.status = status
	return answer
}
