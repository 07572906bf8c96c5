package main

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
)

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheReadmeShowsThisProgram(t *testing.T) {
	_, rest, _ := strings.Cut(read(t, "../../README.md"), "```go\n")
	example, _, _ := strings.Cut(rest, "```")
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	if example == "" || !strings.Contains(words(read(t, "main.go")), words(example)) {
		t.Errorf("main.go does not hold the README's example:\n%s", example)
	}
}

func TestItLearnsAndExports(t *testing.T) {
	orttest.Runtime(t)
	t.Chdir(t.TempDir())
	printed, err := os.Create("losses")
	if err != nil {
		t.Fatal(err)
	}
	defer printed.Close()
	stdout := os.Stdout
	os.Stdout = printed
	main()
	os.Stdout = stdout

	losses := strings.Fields(read(t, "losses"))
	first, _ := strconv.ParseFloat(losses[0], 64)
	last, _ := strconv.ParseFloat(losses[len(losses)-1], 64)
	if !(last < first/2) {
		t.Errorf("the loss went from %v to %v", first, last)
	}
	if _, err := graph.Open("trained.onnx"); err != nil {
		t.Error(err)
	}
}
