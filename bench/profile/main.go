// Command profile shows where the gradient graph of a workload spends its time.
//
//	go run ./profile FOLDER
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/bench/internal/worker"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/train"
)

const steps = 12

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: profile FOLDER")
	}
	if err := profile(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func profile(folder string) error {
	scratch, err := os.MkdirTemp("", "profile")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := takeSteps(folder, filepath.Join(scratch, "trace")); err != nil {
		return err
	}
	traces, err := os.ReadDir(scratch)
	if err != nil || len(traces) != 1 {
		return errors.Join(err, fmt.Errorf("got %d traces, want 1", len(traces)))
	}
	return summarize(filepath.Join(scratch, traces[0].Name()))
}

func takeSteps(folder, trace string) error {
	batches, err := worker.Batches(folder)
	if err != nil {
		return err
	}
	model, err := graph.Open(filepath.Join(folder, "model.onnx"))
	if err != nil {
		return err
	}
	rt, err := onnxrt.Open(onnxrt.Config{Profile: trace})
	if err != nil {
		return err
	}
	defer rt.Close()
	adam := alise.DefaultAdam()
	adam.LearningRate = worker.LearningRate
	trainer, err := train.New(rt, model, train.Config{Loss: batches[0].Loss(), Optimizer: adam, BatchNorm: graph.BatchNormTraining})
	if err != nil {
		return err
	}
	defer trainer.Close()
	for i := range steps {
		if _, err := trainer.Step(context.Background(), batches[i%len(batches)].Named()); err != nil {
			return err
		}
	}
	return nil
}
