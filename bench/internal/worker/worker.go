// Package worker is the contender's side of a benchmark. Each contender is a process of its own, so
// that it has its own threads and memory, and is idle while the others run.
//
// A worker first takes [CheckedSteps] steps on batch 0 and prints "loss X" after each. Then, for
// each number that it reads, it takes that many steps and prints the last loss in the same way.
// python/worker.py does the same for the Python peers.
package worker

import (
	"fmt"
	"maps"
	"path/filepath"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const (
	// LearningRate is every contender's.
	LearningRate = 1e-4
	// CheckedSteps is how many losses are compared between contenders.
	CheckedSteps = 3
)

// Step trains on batch i and returns the loss from before the update.
type Step func(i int) (loss float64, err error)

// Serve follows the protocol until standard input ends.
func Serve(step Step) error {
	for range CheckedSteps {
		loss, err := step(0)
		if err != nil {
			return err
		}
		fmt.Println("loss", loss)
	}
	for done := 0; ; {
		var count int
		if _, err := fmt.Scanln(&count); err != nil {
			return nil
		}
		var loss float64
		for end := done + count; done < end; done++ {
			var err error
			if loss, err = step(done); err != nil {
				return err
			}
		}
		fmt.Println("loss", loss)
	}
}

// Batch is one step's data.
type Batch struct {
	Input, Target *tensor.Tensor
	// Tokens takes the place of Input for a published text model, and holds its inputs by name.
	Tokens map[string]*tensor.Tensor
}

// Named returns the batch as onnxtrain takes it.
func (b Batch) Named() map[string]*tensor.Tensor {
	named := map[string]*tensor.Tensor{graph.Target: b.Target}
	if maps.Copy(named, b.Tokens); b.Input != nil {
		named["input"] = b.Input
	}
	return named
}

// Loss returns the loss that suits the target.
func (b Batch) Loss() graph.Loss {
	if b.Target.DType().IsFloat() {
		return graph.MSE()
	}
	return graph.CrossEntropy()
}

// Batches reads what python/prepare.py wrote. Step i takes the batch at i modulo their number.
func Batches(folder string) ([]Batch, error) {
	file, err := safetensors.Read(filepath.Join(folder, "batches.safetensors"))
	if err != nil {
		return nil, err
	}
	batches := make([]Batch, file.Tensors["targets"].Shape()[0])
	for i := range batches {
		named := map[string]*tensor.Tensor{}
		for name, stack := range file.Tensors {
			if named[name], err = element(stack, i%stack.Shape()[0]); err != nil {
				return nil, err
			}
		}
		batches[i] = Batch{Input: named["inputs"], Target: named["targets"], Tokens: named}
		delete(named, "inputs")
		delete(named, "targets")
	}
	return batches, nil
}

func element(stack *tensor.Tensor, i int) (*tensor.Tensor, error) {
	row, err := stack.Slice(i, i+1)
	if err != nil {
		return nil, err
	}
	return row.Reshape(stack.Shape()[1:]...)
}
