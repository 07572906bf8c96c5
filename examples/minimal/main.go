// Minimal is the first example of docs/embedding.md: it trains on the digits, and exports trained.onnx. Run it in the checkout's root.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
)

func main() {
	ctx := context.Background()

	runtime, err := onnxrt.Open(onnxrt.Config{})
	check(err)
	defer runtime.Close()
	model, err := graph.Open("models/digits_mlp.onnx")
	check(err)
	result, err := fit.Train(ctx, runtime, model, table.File("models/digits.csv", table.Options{}), fit.Config{
		Data: data.Options{Target: []string{"label"}}, Epochs: fit.Epochs{ValidationSplit: 0.2},
	})
	check(err)
	fmt.Println(result.Validation)
	check(result.Model.Save("trained.onnx"))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
