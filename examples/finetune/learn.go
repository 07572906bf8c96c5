package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

const batchSize = 16

// task is a pretrained model and something new for it to learn.
type task struct {
	model   string
	head    graph.Head
	adapted []string // the weights that get LoRA

	training, heldOut []example
	// encode turns examples' sources into the model's inputs.
	encode func(sources []string) (train.Batch, error)
}

type example struct {
	source string // a passage, or an image's path
	label  int64
}

func (t *task) batch(examples []example) (train.Batch, error) {
	sources, labels := make([]string, len(examples)), make([]int64, len(examples))
	for i, e := range examples {
		sources[i], labels[i] = e.source, e.label
	}
	batch, err := t.encode(sources)
	if err != nil {
		return nil, err
	}
	batch[graph.Target] = tensor.Vector(labels...)
	return batch, nil
}

// learn trains, and prints the held-out accuracy with what it cost.
func learn(ctx context.Context, trainer *train.Trainer, t *task) error {
	record := newRecord(trainer)
	random := rand.New(rand.NewPCG(1, 1))
	var queue []example
	var times []time.Duration
	for step := 1; step <= *steps; step++ {
		for len(queue) < batchSize {
			queue = append(queue, shuffled(t.training, random)...)
		}
		batch, err := t.batch(queue[:batchSize])
		if err != nil {
			return err
		}
		queue = queue[batchSize:]
		began := time.Now()
		result, err := trainer.Step(ctx, batch)
		if err != nil {
			return err
		}
		times = append(times, time.Since(began))
		record.add(batch, result.Loss)
		if step%10 == 0 {
			log.Printf("step %d: loss %.3f", step, result.Loss)
		}
	}
	accuracy, err := score(ctx, trainer, t)
	if err != nil {
		return err
	}
	slices.Sort(times)
	fmt.Printf("accuracy %.3f on %d held-out examples, median step %d ms, peak memory %s\n",
		accuracy, len(t.heldOut), times[len(times)/2].Milliseconds(), peakMemory())
	return record.save()
}

func score(ctx context.Context, trainer *train.Trainer, t *task) (float64, error) {
	correct := 0
	for examples := range slices.Chunk(t.heldOut, batchSize) {
		batch, err := t.batch(examples)
		if err != nil {
			return 0, err
		}
		result, err := trainer.Evaluate(ctx, batch)
		if err != nil {
			return 0, err
		}
		for i, e := range examples {
			scores := result.Scores.Float32s()[i*t.head.Outputs:][:t.head.Outputs]
			if slices.Index(scores, slices.Max(scores)) == int(e.label) {
				correct++
			}
		}
	}
	return float64(correct) / float64(len(t.heldOut)), nil
}

func shuffled(examples []example, random *rand.Rand) []example {
	examples = slices.Clone(examples)
	random.Shuffle(len(examples), func(i, j int) { examples[i], examples[j] = examples[j], examples[i] })
	return examples
}

func peakMemory() string {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return "known only on Linux"
	}
	return fmt.Sprintf("%.0f MB", kibibytes*1024/1e6)
}
