package fit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// fruitExport is a model that trainer wrote. It tells ripe fruit by size, weight and colour.
const fruitExport = "../cmd/trainer/testdata/version1/trained/model.onnx"

// open returns ONNX Runtime, which it fetches on first need, and a model.
func open(path string) (*onnxrt.Runtime, *graph.Model) {
	runtime, err := onnxrt.Open(onnxrt.Config{Threads: 1})
	if errors.Is(err, onnxrt.ErrNotInstalled) {
		if _, err = onnxrt.Install(context.Background(), onnxrt.InstallConfig{}); err == nil {
			runtime, err = onnxrt.Open(onnxrt.Config{Threads: 1})
		}
	}
	model, modelErr := graph.Open(path)
	if err := errors.Join(err, modelErr); err != nil {
		log.Fatal(err)
	}
	return runtime, model
}

func ExampleTrain() {
	runtime, model := open("../models/digits_mlp.onnx")
	defer runtime.Close()

	result, err := fit.Train(context.Background(), runtime, model, table.File("../models/digits.csv", table.Options{}), fit.Config{
		Data:   data.Options{Target: []string{"label"}},
		Epochs: fit.Epochs{Count: 30, ValidationSplit: 0.2, EarlyStopping: fit.EarlyStopping{Patience: 3}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Validation["accuracy"] > 0.9) // result.Model.Save writes the best epoch's model.
	// Output: true
}

func ExampleLoad() {
	runtime, model := open(fruitExport)
	defer runtime.Close()

	predictor, err := fit.Load(runtime, model, fit.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer predictor.Close()
	type Fruit struct {
		Size   float64 `data:"size"`
		Weight float64 `data:"weight"`
		Colour string  `data:"colour"`
	}
	answers, err := predictor.Predict(context.Background(), Fruit{9, 190, "red"}, data.Record{"size": 4, "weight": 110, "colour": "green"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(answers[0].Label, answers[1].Label)
	// Output: ripe unripe
}

func ExampleOpen() {
	runtime, model := open(fruitExport)
	defer runtime.Close()
	dir, _ := os.MkdirTemp("", "state")
	defer os.RemoveAll(dir)

	for range 2 { // The second learner continues the first.
		learner, err := fit.Open(runtime, model, fit.Config{Dir: dir, Optimizer: vekf.Default()})
		if err != nil {
			log.Fatal(err)
		}
		answer, err := learner.Learn(context.Background(), data.Record{"size": 9, "weight": 190, "colour": "red", "ripe": "ripe"})
		if err := errors.Join(err, learner.Close()); err != nil {
			log.Fatal(err)
		}
		fmt.Println(answer.Label, learner.Status().Examples)
	}
	// Output:
	// ripe 1
	// ripe 2
}
