package files_test

import (
	"context"
	"fmt"
	"log"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/graph"
)

func ExampleSource() {
	model, err := graph.Open("../../models/digits_mlp.onnx")
	if err != nil {
		log.Fatal(err)
	}
	task, err := data.NewTask(model, graph.CrossEntropy(), nil)
	if err != nil {
		log.Fatal(err)
	}
	source := files.Source("../../models/digits.csv", table.Options{})
	set, err := data.Load(context.Background(), source, task, nil, data.Options{Target: []string{"label"}})
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()
	fmt.Println(set.Len(), "rows")
	// Output: 1797 rows
}
