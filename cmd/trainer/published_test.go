package main

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// These tests take models that other people have published through the commands that a new user would type.

type arrays = map[string]*tensor.Tensor

func (w *workspace) writeArrays(name string, data arrays) {
	w.Helper()
	var file bytes.Buffer
	w.check(safetensors.Write(&file, safetensors.File{Tensors: data}))
	w.write(name, file.String())
}

// published writes data.safetensors, and a config that holds only a third-party model and its loss.
func published(t *testing.T, model, loss string, data arrays) *workspace {
	t.Helper()
	path := orttest.ThirdParty(t, "models", model+".onnx")
	w := newWorkspace(t)
	w.writeArrays("data.safetensors", data)
	w.write("config.yaml", fmt.Sprintf("model: {path: '%s'}\nloss: %s\ndata: {train: data.safetensors}\nrun: {dir: run}\n", path, loss))
	return w
}

func generate[T float32 | int64](value func(i int) T, shape ...int) *tensor.Tensor {
	size := 1
	for _, dim := range shape {
		size *= dim
	}
	values := make([]T, size)
	for i := range values {
		values[i] = value(i)
	}
	return tensor.MustNew(values, shape...)
}

func uniform(shape ...int) *tensor.Tensor {
	random := rand.New(rand.NewPCG(1, uint64(len(shape))))
	return generate(func(int) float32 { return random.Float32() }, shape...)
}

// lowersLoss trains for one epoch and then for more, and returns the last scores.
func (w *workspace) lowersLoss(epochs int, factor float64) map[string]float64 {
	w.Helper()
	first := w.succeeds("train run.epochs=1").Train["loss"]
	last := w.succeeds(fmt.Sprintf("train run.epochs=%d", epochs)).Train
	if !(last["loss"] < factor*first) {
		w.Errorf("the loss went from %v to %v", first, last["loss"])
	}
	return last
}

func TestBERTTrainsWithOnlyALoss(t *testing.T) {
	published(t, "ort_bert_toy", "{kind: cross_entropy, output: seq_relationship_score}", arrays{
		"input_ids":      generate(func(i int) int64 { return int64(i * 7 % 99) }, 8, 6),
		"token_type_ids": generate(func(int) int64 { return 0 }, 8, 6),
		"input_mask":     generate(func(int) int64 { return 1 }, 8, 6),
		"target":         generate(func(i int) int64 { return int64(i % 2) }, 8),
	}).lowersLoss(30, 0.5)
}

func TestAGRUTrainsAtAnyLength(t *testing.T) {
	for _, length := range []int{1, 20} {
		data := arrays{"sensor_input": uniform(4, length, 4), "setpoint_input": uniform(4, 1), "target": uniform(4)}
		published(t, "gonnx_ndm", "{kind: mse}", data).lowersLoss(20, 0.5)
	}
}

// Silero's sigmoid is followed by an If and a mean. With a second sigmoid, no answer could be under a half.
func TestSileroTellsTonesFromSilence(t *testing.T) {
	const rows, samples = 8, 576
	w := published(t, "silero_vad_16k_op15", "{kind: bce_with_logits, output: output}", arrays{
		"input":  generate(func(i int) float32 { return float32(i/samples%2) * float32(math.Sin(float64(i)/9)) / 2 }, rows, samples),
		"state":  generate(func(int) float32 { return 0 }, 2, rows, 128),
		"sr":     tensor.Scalar[int64](16000),
		"target": generate(func(i int) float32 { return float32(i % 2) }, rows),
	})
	if last := w.lowersLoss(15, 0.2); last["accuracy"] != 1 || !(last["loss"] < 0.2) {
		t.Errorf("got %v", last)
	}
	if answers := w.prints("predict --data data.safetensors"); strings.Count(answers, "\n0,") != rows/2 {
		t.Errorf("half the rows are silent, and the answers are\n%s", answers)
	}
}

func TestOnlyParametersChange(t *testing.T) {
	w := published(t, "burn_mnist", "{kind: cross_entropy}", arrays{"input.1": uniform(3, 1, 28, 28), "target": tensor.Vector[int64](1, 2, 3)})
	w.succeeds("train run.epochs=2")
	before, err := graph.Open(orttest.ThirdParty(t, "models", "burn_mnist.onnx"))
	w.check(err)
	after, err := graph.Open(w.path("run/model.onnx"))
	w.check(err)
	for _, weight := range before.Weights() {
		old, err := before.Value(weight.Name)
		w.check(err)
		trained, err := after.Value(weight.Name)
		w.check(err)
		if changed := !bytes.Equal(old.Bytes(), trained.Bytes()); changed == strings.Contains(weight.Name, "running_") {
			t.Errorf("%s changed: %t", weight.Name, changed)
		}
	}
}

func TestExternalWeightsTrainFromAnotherFolder(t *testing.T) {
	w := published(t, "external/external_data", "{kind: mse}", arrays{"X": uniform(6, 4), "target": uniform(6, 4)})
	w.lowersLoss(10, 1)
	if run, export := w.succeeds("eval --data data.safetensors"), w.succeeds("eval run/model.onnx --data data.safetensors"); !maps.Equal(run.Validation, export.Validation) {
		t.Errorf("the run scores %v, and its export %v", run.Validation, export.Validation)
	}
	model, err := os.ReadFile(orttest.ThirdParty(t, "models", "external", "external_data.onnx"))
	w.check(err)
	w.write("alone.onnx", string(model))
	w.fails("train --fresh model.path=alone.onnx", 2, "external_data.bin")
}

func TestWrongArraysAreToldWhatTheModelTakes(t *testing.T) {
	w := project(t, corpus("cbow-legacy", "model.onnx"), "cross_entropy", "")
	model, err := graph.Open(corpus("cbow-legacy", "model.onnx"))
	w.check(err)
	input, labels := model.Inputs()[0], tensor.Vector[int64](0, 1, 0, 1, 0)
	shape := slices.Concat([]int{5}, input.Shape[1:])
	for _, data := range []arrays{{"words": uniform(shape...), "y": labels}, {input.Name: uniform(5, 3, 7), "y": labels}} {
		w.writeArrays("data.safetensors", data)
		w.fails("train data.train=data.safetensors", 2, input.String())
	}
	w.writeArrays("data.safetensors", arrays{input.Name: uniform(shape...), "y": labels})
	w.fails("train data.train=data.safetensors", 2, input.Name, "int64")
}
