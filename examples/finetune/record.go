package main

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// record holds what compare.py needs to repeat a run in PyTorch. A nil record keeps nothing.
type record struct {
	Rate    float64
	Head    map[string]array
	Batches []map[string]array
	Losses  []float64
}

type array struct {
	DType string
	Shape []int
	Data  []byte
}

func newRecord(trainer *train.Trainer) *record {
	if *recordPath == "" {
		return nil
	}
	weights := trainer.Weights()
	return &record{Rate: *rate, Head: arrays(map[string]*tensor.Tensor{"weight": weights["head.weight"], "bias": weights["head.bias"]})}
}

func (r *record) add(batch train.Batch, loss float64) {
	if r != nil {
		r.Batches, r.Losses = append(r.Batches, arrays(batch)), append(r.Losses, loss)
	}
}

func (r *record) save() error {
	if r == nil {
		return nil
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(*recordPath), 0o777); err != nil {
		return err
	}
	return os.WriteFile(*recordPath, data, 0o666)
}

func arrays(tensors map[string]*tensor.Tensor) map[string]array {
	converted := map[string]array{}
	for name, t := range tensors {
		converted[name] = array{t.DType().String(), t.Shape(), t.Bytes()}
	}
	return converted
}
