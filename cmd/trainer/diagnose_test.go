package main

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/safetensors"
)

// corpusCase returns the absolute path of a case's folder.
func corpusCase(w *workspace, name string) string {
	path, err := filepath.Abs(filepath.Join("..", "..", "testdata", "corpus", name))
	w.check(err)
	return path
}

func TestGradShowsBothRoutes(t *testing.T) {
	w := newWorkspace(t)
	for name, flags := range map[string]string{
		"gpt-dynamo":           "CASE/model.onnx --loss cross_entropy --class-axis 2",
		"train_dropout-legacy": "CASE/model.onnx --loss cross_entropy --no-dropout",
		"two_input-legacy":     "CASE/model.onnx --loss bce_with_logits --output output --train log_scale --train *.weight --train *.bias",
		"lenet-joint":          "--gradient CASE/model.onnx --weights CASE/weights.safetensors",
	} {
		folder := corpusCase(w, name)
		w.prints(strings.ReplaceAll("grad "+flags+" --batch CASE/batch.safetensors --out got.safetensors", "CASE", folder))
		got, err := safetensors.Read(w.path("got.safetensors"))
		w.check(err)
		want, err := safetensors.Read(filepath.Join(folder, "expected.safetensors"))
		w.check(err)
		delete(want.Tensors, "output")
		for key, expected := range want.Tensors {
			if len(got.Tensors) != len(want.Tensors) || got.Tensors[key] == nil || got.Tensors[key].String() != expected.String() {
				t.Fatalf("%s: %s is %v among %d tensors, want %v", name, key, got.Tensors[key], len(got.Tensors), expected)
			}
			worst, largest := 0.0, 0.0
			for i := range expected.Len() {
				worst, largest = max(worst, math.Abs(got.Tensors[key].At(i)-expected.At(i))), max(largest, math.Abs(expected.At(i)))
			}
			if !(worst <= 1e-4*(largest+0.001)) {
				t.Errorf("%s: %s is off by %g", name, key, worst)
			}
		}
	}
}

func TestInspectCheckAndGradReportBadInput(t *testing.T) {
	w := newWorkspace(t)
	mlp, other := corpusCase(w, "mlp-legacy"), corpusCase(w, "cbow-legacy")
	w.write("notes.onnx", "not a model")
	if out := w.prints("inspect " + mlp + "/model.onnx --json"); !strings.Contains(out, `"trainable":true,"blockers":[]`) {
		t.Errorf("inspect printed %s", out)
	}
	if out := w.prints("check " + mlp + "/model.onnx"); !strings.Contains(out, "passed: 6 of 6") {
		t.Errorf("check printed %s", out)
	}
	w.fails("inspect notes.onnx", 2, "notes.onnx", "not an ONNX file")
	w.fails("check", 2, "name an ONNX model")
	w.fails("check "+mlp+"/model.onnx --train nothing*", 2, `"nothing*" matches no weight`)
	w.fails("grad "+mlp+"/model.onnx --batch "+mlp+"/batch.safetensors --out g", 2, "--loss")
	w.fails("grad "+mlp+"/model.onnx --batch "+other+"/batch.safetensors --loss mse --out g", 2, "input_ids", `expects "input" float32[batch 10]`)
}
