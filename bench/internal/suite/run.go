package suite

import (
	"context"
	"fmt"
	"math"
	"path/filepath"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

const (
	// unscored is how many rows at the start of a stream are left out of its score.
	unscored = 100
	// late is how many rows a late label is withheld for.
	late = 48
	// mostLogLoss is that of a probability of 0.001, as which a smaller one counts. A forest's can be 0.
	mostLogLoss = 3 * math.Ln10
)

// Contender is an optimizer of this module.
type Contender struct {
	Method optimizer.Method
	// Anneal gives a run by epochs a warm-up over its first twentieth, and then a cosine down to 0.
	Anneal bool
	// burst replaces a run by epochs with a stream of its rows that ends in wrong labels. See [Task.BurstCost].
	burst bool
	// AlsoLate follows a stream a second time, with late labels.
	AlsoLate bool
}

// Run trains one seed of a task.
func (t Task) Run(ctx context.Context, runtime *onnxrt.Runtime, c Contender, seed int) (Score, error) {
	score, err := t.run(ctx, runtime, c, seed, t.delay)
	if err != nil || !t.Stream || !c.AlsoLate {
		return score, err
	}
	delayed, err := t.run(ctx, runtime, c, seed, late)
	score.LateLoss, score.LateAccuracy = delayed.Loss, delayed.Accuracy
	return score, err
}

func (t Task) run(ctx context.Context, runtime *onnxrt.Runtime, c Contender, seed, delay int) (Score, error) {
	file, err := safetensors.Read(filepath.Join(t.Folder, "data.safetensors"))
	if err != nil {
		return Score{}, err
	}
	model, err := graph.Open(filepath.Join(t.Folder, fmt.Sprintf("model-%d.onnx", seed)))
	if err != nil {
		return Score{}, err
	}
	training := table{file.Tensors["inputs"], file.Tensors["targets"]}
	batches := file.Tensors[fmt.Sprint("batches_", seed)]
	config := train.Config{Loss: graph.CrossEntropy(), Optimizer: c.Method, Train: t.Train, ReuseOutputs: true}
	if training.targets.DType().IsFloat() {
		config.Loss = graph.MSE()
	}
	if c.Anneal {
		steps := int64(batches.Shape()[0])
		config.Schedule = optimizer.Warmup(steps/20, optimizer.Cosine(steps-steps/20, 0))
	}
	trainer, err := train.New(runtime, model, config)
	if err != nil {
		return Score{}, err
	}
	defer trainer.Close()
	if t.Stream {
		return follow(ctx, trainer, training, file.Tensors["units"], delay)
	}
	held := table{file.Tensors["validation_inputs"], file.Tensors["validation_targets"]}
	if c.burst {
		return mislead(ctx, trainer, training, held, batches)
	}
	size := batches.Shape()[1]
	trainer.SetEpochs(int64(training.rows()/size), 0) // as fit.Train does
	for step := range batches.Shape()[0] {
		batch := training.gather(size, func(i int) int { return int(batches.At(step*size + i)) })
		if _, err := trainer.Step(ctx, batch); err != nil {
			return Score{}, err
		}
	}
	return validate(ctx, trainer, held)
}

// follow scores each row, and learns it delay rows later. Its unit turns a loss back into the data's own units.
func follow(ctx context.Context, trainer *train.Trainer, stream table, units *tensor.Tensor, delay int) (Score, error) {
	var score Score
	var served []train.Served
	isRegression := stream.targets.DType().IsFloat()
	scored := float64(stream.rows() - unscored)
	for row := range stream.rows() {
		batch := stream.gather(1, func(int) int { return row })
		answer := trainer.Step
		if delay > 0 {
			answer = trainer.Evaluate
		}
		result, err := answer(ctx, batch)
		if err != nil {
			return Score{}, err
		}
		if row >= unscored {
			loss := result.Loss
			if !isRegression {
				loss = min(loss, mostLogLoss)
			}
			score.Loss += loss * units.At(row) / scored
			score.Accuracy += accuracy(result, batch[graph.Target]) / scored
		}
		if delay == 0 {
			continue
		}
		served = append(served, train.Served{Age: int64(delay), Loss: result.Loss, Values: result.Scores.Clone().Float32s()})
		if due := row - delay; due >= 0 {
			if _, err := trainer.StepLate(ctx, stream.gather(1, func(int) int { return due }), served[due]); err != nil {
				return Score{}, err
			}
		}
	}
	return score, nil
}

func validate(ctx context.Context, trainer *train.Trainer, held table) (Score, error) {
	const most = 64
	var score Score
	for start := 0; start < held.rows(); start += most {
		size := min(most, held.rows()-start)
		batch := held.gather(size, func(i int) int { return start + i })
		result, err := trainer.Evaluate(ctx, batch)
		if err != nil {
			return Score{}, err
		}
		share := float64(size) / float64(held.rows())
		score.Loss += share * result.Loss
		score.Accuracy += share * accuracy(result, batch[graph.Target])
	}
	return score, nil
}

// accuracy expects the classes along axis 1 of the scores.
func accuracy(result train.Result, labels *tensor.Tensor) float64 {
	if labels.DType().IsFloat() {
		return 0
	}
	scores, classes, places := result.Scores.Float32s(), result.Scores.Shape()[1], labels.Len()/result.Examples
	hits := 0
	for i := range labels.Len() {
		row, best := scores[i/places*classes*places+i%places:], 0
		for class := range classes {
			if row[class*places] > row[best*places] {
				best = class
			}
		}
		if best == int(labels.At(i)) {
			hits++
		}
	}
	return float64(hits) / float64(labels.Len())
}

type table struct{ inputs, targets *tensor.Tensor }

func (t table) rows() int { return t.inputs.Shape()[0] }

// gather returns a batch of count examples, of which number i is the table's row(i).
func (t table) gather(count int, row func(i int) int) train.Batch {
	pick := func(from *tensor.Tensor) *tensor.Tensor {
		width := len(from.Bytes()) / t.rows()
		picked := make([]byte, 0, count*width)
		for i := range count {
			picked = append(picked, from.Bytes()[row(i)*width:][:width]...)
		}
		rows, err := tensor.FromBytes(from.DType(), picked, append([]int{count}, from.Shape()[1:]...)...)
		if err != nil {
			panic(err) // whole rows always fit their shape
		}
		return rows
	}
	return train.Batch{"input": pick(t.inputs), graph.Target: pick(t.targets)}
}
