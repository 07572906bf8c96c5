// Minimal is the README's example: one pass over the digits, and an export to trained.onnx.
package main

import (
	"context"
	"encoding/csv"
	"fmt"
	"iter"
	"log"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/models"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

func main() {
	ctx := context.Background()

	runtime, err := onnxrt.Open(onnxrt.Config{})
	check(err)
	defer runtime.Close()
	model, err := graph.OpenFS(models.Files, "digits_mlp.onnx") // or graph.Open(path)
	check(err)
	t, err := train.New(runtime, model, train.Config{Loss: graph.CrossEntropy(), Optimizer: alise.DefaultAdam()})
	check(err)
	defer t.Close()
	for pixels, labels := range batches() { // []float32 and []int64
		x, y := tensor.MustNew(pixels, len(labels), 64), tensor.Vector(labels...)
		result, err := t.Step(ctx, train.Batch{"input": x, "target": y})
		check(err)
		fmt.Println(result.Loss)
	}
	check(t.Export("trained.onnx"))
}

// batches yields the digits, eight at a time. Each row is 64 pixels and a label.
func batches() iter.Seq2[[]float32, []int64] {
	file, err := models.Files.Open("digits.csv")
	check(err)
	defer file.Close()
	table, err := csv.NewReader(file).ReadAll()
	check(err)
	return func(yield func([]float32, []int64) bool) {
		for rows := range slices.Chunk(table[1:], 8) {
			var pixels []float32
			var labels []int64
			for _, row := range rows {
				for _, cell := range row[:64] {
					pixels = append(pixels, float32(number(cell)))
				}
				labels = append(labels, number(row[64]))
			}
			if !yield(pixels, labels) {
				return
			}
		}
	}
}

func number(cell string) int64 {
	value, err := strconv.ParseInt(cell, 10, 64)
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
