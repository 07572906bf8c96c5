package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/models"
)

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestItLearnsAndExports(t *testing.T) {
	orttest.Runtime(t)
	t.Chdir(t.TempDir())
	if err := os.CopyFS("models", models.Files); err != nil {
		t.Fatal(err)
	}
	printed, err := os.Create("scores")
	if err != nil {
		t.Fatal(err)
	}
	defer printed.Close()
	stdout := os.Stdout
	os.Stdout = printed
	main()
	os.Stdout = stdout

	var loss, accuracy float64
	if _, err := fmt.Sscanf(read(t, "scores"), "loss %f  accuracy %f", &loss, &accuracy); err != nil || accuracy < 0.9 {
		t.Errorf("it printed %q", read(t, "scores"))
	}
	if _, err := graph.Open("trained.onnx"); err != nil {
		t.Error(err)
	}
}
