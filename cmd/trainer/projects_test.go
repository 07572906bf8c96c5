package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
)

func corpus(name, file string) string {
	return filepath.Join(repository, "testdata", "corpus", name, file)
}

// table makes rows of normal numbers under the names x0, x1 and so on, and a last column y.
func table(rows, columns int, y func(x []float64) any) string {
	random := rand.New(rand.NewPCG(uint64(rows), uint64(columns)))
	var text strings.Builder
	for i := range columns {
		fmt.Fprintf(&text, "x%d,", i)
	}
	text.WriteString("y\n")
	x := make([]float64, columns)
	for range rows {
		for i := range x {
			x[i] = float64(int(random.NormFloat64()*1000)) / 1000
			fmt.Fprint(&text, x[i], ",")
		}
		fmt.Fprintln(&text, y(x))
	}
	return text.String()
}

// project writes data.csv, and a config.yaml whose run.dir is "run".
func project(t *testing.T, model, loss, data string) *workspace {
	t.Helper()
	w := newWorkspace(t)
	w.write("data.csv", data)
	w.write("config.yaml", fmt.Sprintf(`
model: {path: '%s'}
loss: {kind: %s}
data: {train: data.csv, target: y, validation_split: 0.2, batch_size: 16}
optimizer: {learning_rate: 0.01}
run: {dir: run, epochs: 3}
`, model, loss))
	return w
}

// animals would run as a formula in a spreadsheet, or need quotes in a table.
var animals = []string{"cat", "=dog()", "Émeu", `"fox, red"`}

// classifier is an MLP of 4 classes. It trains on 204 rows, in 13 steps an epoch.
func classifier(t *testing.T) *workspace {
	t.Helper()
	return project(t, corpus("mlp-legacy", "model.onnx"), "cross_entropy", table(250, 10, func(x []float64) any {
		return animals[2*positive(x[0])+positive(x[1])]
	}))
}

// randomized is a CNN with dropout and BatchNorm in training mode. It takes 5 steps an epoch.
func randomized(t *testing.T) *workspace {
	t.Helper()
	return project(t, corpus("train_dropout-legacy", "model.onnx"), "cross_entropy", table(90, 72, func(x []float64) any {
		return positive(x[0]) + positive(x[1])
	}))
}

func price(x []float64) float64 { return 5000 + 300*x[0] - 200*x[1] }

// regression is a linear model of a target that is far from unit scale.
func regression(t *testing.T) *workspace {
	t.Helper()
	return project(t, corpus("linear-legacy", "model.onnx"), "mse", table(250, 5, func(x []float64) any { return price(x) }))
}

func positive(x float64) int {
	if x > 0 {
		return 1
	}
	return 0
}
