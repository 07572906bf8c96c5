package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

const (
	maxBodyBytes = 1 << 20
	imagePixels  = 64
	maxPixel     = 16
)

var errBadRequest = errors.New("bad request")

// request holds pointers because encoding/json would read a null as the number 0.
type request struct {
	Images [][]*float32 `json:"images"`
	Labels []*int64     `json:"labels"`
}

type response struct {
	// Digits is the model's answer for each image. From /learn, it is the answer before learning.
	Digits []int    `json:"digits"`
	Loss   *float64 `json:"loss,omitempty"`
}

type handler struct {
	*learner
	metrics *metrics
}

func newHandler(l *learner) http.Handler {
	h := handler{learner: l, metrics: newMetrics(l)}
	mux := http.NewServeMux()
	mux.Handle("POST /predict", h.metrics.instrument("predict", serveJSON(h.predict)))
	mux.Handle("POST /learn", h.metrics.instrument("learn", serveJSON(h.learn)))
	mux.HandleFunc("GET /model.onnx", h.model)
	mux.HandleFunc("GET /healthz", h.health)
	mux.Handle("GET /metrics", h.metrics.handler())
	// Otherwise any web page that is open on this machine could teach the model.
	return http.NewCrossOriginProtection().Handler(mux)
}

func (h handler) predict(ctx context.Context, r request) (response, error) {
	images, err := r.images()
	if err != nil {
		return response{}, err
	}
	outputs, err := h.trainer.Predict(ctx, train.Batch{"input": images})
	if err != nil {
		return response{}, err
	}
	return response{Digits: likeliest(outputs["logits"])}, nil
}

func (h handler) learn(ctx context.Context, r request) (response, error) {
	images, err := r.images()
	if err != nil {
		return response{}, err
	}
	if len(r.Labels) != len(r.Images) || slices.Contains(r.Labels, nil) {
		return response{}, fmt.Errorf("%w: each of the %d images needs a label", errBadRequest, len(r.Images))
	}
	labels := make([]int64, len(r.Labels))
	for i, label := range r.Labels {
		labels[i] = *label
	}
	result, err := h.trainer.Step(ctx, train.Batch{"input": images, graph.Target: tensor.Vector(labels...)})
	if err != nil {
		return response{}, err
	}
	digits := likeliest(result.Scores)
	h.metrics.score(result.Loss, digits, labels)
	return response{Digits: digits, Loss: &result.Loss}, nil
}

func (h handler) model(w http.ResponseWriter, _ *http.Request) {
	model, err := h.trainer.Model()
	if err != nil {
		fail(w, err)
		return
	}
	data, err := model.Bytes()
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = w.Write(data) // an error means that the client has left
}

func (h handler) health(w http.ResponseWriter, _ *http.Request) {
	if h.saveFailed.Load() {
		reply(w, http.StatusServiceUnavailable, map[string]string{"error": "the last checkpoint could not be written"})
		return
	}
	reply(w, http.StatusOK, map[string]int64{"steps": h.trainer.Progress().Steps, "saved_steps": h.savedSteps.Load()})
}

func (r request) images() (*tensor.Tensor, error) {
	if len(r.Images) == 0 {
		return nil, fmt.Errorf("%w: there are no images", errBadRequest)
	}
	var pixels []float32
	for i, image := range r.Images {
		if len(image) != imagePixels {
			return nil, fmt.Errorf("%w: image %d has %d pixels, want %d", errBadRequest, i, len(image), imagePixels)
		}
		for j, pixel := range image {
			if pixel == nil || *pixel < 0 || *pixel > maxPixel {
				return nil, fmt.Errorf("%w: pixel %d of image %d is not from 0 to %d", errBadRequest, j, i, maxPixel)
			}
			pixels = append(pixels, *pixel)
		}
	}
	return tensor.New(pixels, len(r.Images), imagePixels)
}

func likeliest(logits *tensor.Tensor) []int {
	var digits []int
	for row := range slices.Chunk(logits.Float32s(), logits.Shape()[1]) {
		digits = append(digits, slices.Index(row, slices.Max(row)))
	}
	return digits
}

func serveJSON(answer func(context.Context, request) (response, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		var asked request
		if err == nil {
			err = json.Unmarshal(body, &asked)
		}
		if err != nil {
			fail(w, fmt.Errorf("%w: %w", errBadRequest, err))
			return
		}
		answered, err := answer(r.Context(), asked)
		if err != nil {
			fail(w, err)
			return
		}
		reply(w, http.StatusOK, answered)
	}
}

func fail(w http.ResponseWriter, err error) {
	var tooLarge *http.MaxBytesError
	status := http.StatusInternalServerError
	switch {
	case errors.As(err, &tooLarge):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, errBadRequest), errors.Is(err, graph.ErrInvalidInput):
		status = http.StatusBadRequest
	case errors.Is(err, optimizer.ErrNotFinite):
		status = http.StatusUnprocessableEntity
	case errors.Is(err, train.ErrClosed), errors.Is(err, context.Canceled):
		status = http.StatusServiceUnavailable
	default:
		slog.Error("a request failed", "cause", err)
	}
	reply(w, status, map[string]string{"error": err.Error()})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // an error means that the client has left
}
