// Command predict compares package fit's predictions with those of a bare ONNX Runtime session on the
// exported file. Run it from the bench folder, on an idle Linux machine with two cores or more:
//
//	go run ./predict
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/onnxtrain/onnxtrain/bench/internal/dense"
	"github.com/onnxtrain/onnxtrain/bench/internal/must"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

var (
	modelPath = flag.String("model", "", "a classifier with float32 inputs, in place of a dense one")
	width     = flag.Int("width", 896, "the units in each of the dense model's two hidden layers; 896 makes 3.5 MB")
	rows      = flag.Int("rows", 1, "the rows in each prediction")
	slice     = flag.Duration("slice", 200*time.Millisecond, "how long a contender runs in each of the ten rounds")
	child     = flag.String("child", "", "print the memory of this contender alone; the command sets it")
	dir       = flag.String("dir", "", "the folder of the model and its run; the command sets it")
)

const startName = "start.onnx"

func main() {
	log.SetFlags(0)
	flag.Parse()
	runtime := must.Get(onnxrt.Open(onnxrt.Config{Threads: 1}))
	if *child != "" {
		printMemory(open(runtime, *child))
		return
	}
	*dir = must.Get(os.MkdirTemp("", "predict"))
	defer os.RemoveAll(*dir)
	model := must.Get(dense.Model(64, *width, *width, 10))
	if *modelPath != "" {
		model = must.Get(graph.Open(*modelPath))
	}
	must.Do(model.Save(filepath.Join(*dir, startName)))
	first := must.Get(fit.Open(runtime, model, fit.Config{Dir: filepath.Join(*dir, "run"), Optimizer: vekf.Default()}))
	learnOne(first, 0)
	must.Do(first.Close())

	bare, bareMB := open(runtime, "bare"), memoryOf("bare")
	for _, name := range []string{"export", "run folder"} {
		own, others := throughputs(open(runtime, name), bare)
		fmt.Printf("%-10s  throughput %.2f  (%.0f against %.0f a second)\n", name, own/others, own, others)
		megabytes := memoryOf(name)
		fmt.Printf("%-10s  memory     %.2f  (%.1f against %.1f MB)\n", name, megabytes/bareMB, megabytes, bareMB)
	}
	learner := must.Get(fit.Open(runtime, model, fit.Config{Optimizer: vekf.Default()}))
	own, others := percentiles(learner, bare)
	fmt.Printf("%-10s  p99        %.2f  (%v while learning, against %v with nothing beside it)\n", "learner", float64(own)/float64(others), own, others)
}

// open returns a call that makes one prediction.
func open(runtime *onnxrt.Runtime, contender string) func() {
	ctx, run := context.Background(), filepath.Join(*dir, "run")
	export, config := filepath.Join(run, fit.ModelName), fit.Config{}
	switch contender {
	case "bare":
		session := must.Get(runtime.Load(must.Get(os.ReadFile(export))))
		inputs := randomInputs(session.Inputs(), *rows)
		return func() { must.Get(session.Run(ctx, inputs)) }
	case "run folder":
		export, config.Dir = filepath.Join(*dir, startName), run
	}
	model := must.Get(graph.Open(export))
	predictor, inputs := must.Get(fit.Load(runtime, model, config)), randomInputs(model.Inputs(), *rows)
	return func() { must.Get(predictor.PredictTensors(ctx, inputs)) }
}

func learnOne(learner *fit.Learner, serial int) {
	ctx, id := context.Background(), strconv.Itoa(serial)
	must.Get(learner.PredictTensors(ctx, id, randomInputs(learner.Task().Inputs, 1)))
	must.Do(learner.LabelTensor(ctx, id, tensor.Vector(int64(serial%2))))
}

func randomInputs(specs []tensor.Spec, rows int) train.Batch {
	inputs := train.Batch{}
	for _, spec := range specs {
		shape := slices.Clone(spec.Shape)
		if shape[0] == tensor.Dynamic {
			shape[0] = rows
		}
		inputs[spec.Name] = random(shape...)
	}
	return inputs
}

func random(shape ...int) *tensor.Tensor {
	value := must.Get(tensor.Zeros(tensor.Float32, shape...))
	for i := range value.Float32s() {
		value.Float32s()[i] = float32(rand.NormFloat64())
	}
	return value
}
