// Command onnxtrain is our own contender, written as a user of the library would write it.
//
//	onnxtrain train OPTIMIZER FOLDER   whole steps on a workload; a precision may follow
//	onnxtrain update OPTIMIZER         the optimizer alone
//	onnxtrain copy whole|pieces        a plain copy of as many bytes as the EKF's update must move
//	onnxtrain peak GIGAFLOPS           that much arithmetic, in registers
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/bench/internal/worker"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

func main() {
	log.SetFlags(0)
	step, err := chooseStep(os.Args[1:])
	if err == nil {
		err = worker.Serve(step)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func chooseStep(args []string) (worker.Step, error) {
	switch {
	case len(args) == 3 && args[0] == "train":
		return trainingStep(methodNamed(args[1]), args[2], onnxrt.Float32)
	case len(args) == 4 && args[0] == "train":
		return trainingStep(methodNamed(args[1]), args[2], onnxrt.Precision(args[3]))
	case len(args) == 2 && args[0] == "update" && args[1] == "alise":
		return updateAlone(alise.Auto()) // Only a training step needs a given rate, to match the others' losses.
	case len(args) == 2 && args[0] == "update":
		return updateAlone(methodNamed(args[1]))
	case len(args) == 2 && args[0] == "copy":
		return plainCopy(args[1] == "pieces"), nil
	case len(args) == 2 && args[0] == "peak":
		return peakArithmetic(args[1])
	}
	return nil, fmt.Errorf("unknown arguments %q", args)
}

func methodNamed(name string) optimizer.Method {
	switch name {
	case "vekf":
		return vekf.Default()
	case "adamw":
		adamw := optimizer.DefaultAdamW()
		adamw.LearningRate, adamw.WeightDecay = worker.LearningRate, 0
		return adamw
	default:
		adam := alise.DefaultAdam()
		adam.LearningRate = worker.LearningRate
		return adam
	}
}

func trainingStep(method optimizer.Method, folder string, precision onnxrt.Precision) (worker.Step, error) {
	data, err := worker.Batches(folder)
	if err != nil {
		return nil, err
	}
	batches := make([]train.Batch, len(data))
	for i, batch := range data {
		batches[i] = batch.Named()
	}
	config := train.Config{Loss: data[0].Loss(), Optimizer: method, BatchNorm: graph.BatchNormTraining, ReuseOutputs: true}
	rt, err := onnxrt.Open(onnxrt.Config{Precision: precision})
	if err != nil {
		return nil, err
	}
	model, err := graph.Open(filepath.Join(folder, "model.onnx"))
	if err != nil {
		return nil, err
	}
	trainer, err := train.New(rt, model, config)
	return func(i int) (float64, error) {
		result, err := trainer.Step(context.Background(), batches[i%len(batches)])
		return result.Loss, err
	}, err
}
