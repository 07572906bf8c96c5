// Command profile writes a workload's gradient graph, and values for its inputs, into the
// workload's folder. python/node_times.py then shows where a step's time goes.
//
//	go run ./profile FOLDER && python3 python/node_times.py FOLDER
package main

import (
	"context"
	"io"
	"log"
	"maps"
	"os"
	"path/filepath"

	"github.com/onnxtrain/onnxtrain/bench/internal/worker"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: profile FOLDER")
	}
	if err := writeProgram(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func writeProgram(folder string) error {
	batches, err := worker.Batches(folder)
	if err != nil {
		return err
	}
	model, err := graph.Open(filepath.Join(folder, "model.onnx"))
	if err != nil {
		return err
	}
	program, err := compile(model, batches[0])
	if err != nil {
		return err
	}
	inputs := batches[0].Named()
	maps.Copy(inputs, program.Constants)
	for _, p := range program.Parameters {
		if inputs[p.Input], err = value(model, p.Name, p.Shape); err != nil {
			return err
		}
	}
	for _, s := range program.Statistics {
		if inputs[s.Input], err = value(model, s.Name, s.Shape); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(folder, "gradient.onnx"), program.ONNX, 0o666); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(folder, "gradient.safetensors"), func(w io.Writer) error {
		return safetensors.Write(w, safetensors.File{Tensors: inputs})
	})
}

func compile(model *graph.Model, batch worker.Batch) (*graph.Program, error) {
	rt, err := onnxrt.Open(onnxrt.Config{})
	if err != nil {
		return nil, err
	}
	defer rt.Close()
	names, err := model.Select(nil, nil)
	if err != nil {
		return nil, err
	}
	return graph.Compile(context.Background(), rt, model, graph.Request{
		Pass: graph.PassGradient, Parameters: names, Loss: batch.Loss(), Example: batch.Named(), BatchNorm: graph.BatchNormTraining,
	})
}

func value(model *graph.Model, name string, shape []int) (*tensor.Tensor, error) {
	stored, err := model.Value(name)
	if err != nil {
		return nil, err
	}
	return stored.Reshape(shape...)
}
