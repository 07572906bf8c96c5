package cbow

import (
	"context"
	"slices"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

const (
	checkpoints = 10
	// evaluationBatch keeps a full softmax's logits in the cache.
	evaluationBatch = 64
)

// outcome is one run.
type outcome struct {
	// losses is the training loss at each checkpoint, measured on a fixed ninth of the training set.
	losses  lab.Samples
	heldOut float64
	// beta2 is the output layer's final decay, if it is learned.
	beta2 lab.Samples
}

func (s setting) learn(ctx context.Context, env *lab.Env, t task, method optimizer.Method, seed int) (o outcome, err error) {
	rt, err := env.Runtime(ctx)
	if err != nil {
		return o, err
	}
	random := lab.Random(seed)
	model, loss, err := t.model(random)
	if err != nil {
		return o, err
	}
	trainer, err := train.New(rt, model, train.Config{Loss: loss, Optimizer: method, ReuseOutputs: true})
	if err != nil {
		return o, err
	}
	defer trainer.Close()
	training, heldOut := t.split()
	positions := make([]int, s.Batch)
	o.losses = make(lab.Samples, checkpoints)
	for checkpoint := range checkpoints {
		for range s.Steps / checkpoints {
			for i := range positions {
				positions[i] = training[random.IntN(len(training))]
			}
			if _, err := trainer.Step(ctx, t.batch(random, positions)); err != nil {
				return o, err
			}
		}
		if o.losses[checkpoint], err = t.lossPerWord(ctx, trainer, training[:len(heldOut)]); err != nil {
			return o, err
		}
	}
	if beta2, learned := trainer.Report()["beta2/output"]; learned {
		o.beta2 = lab.Samples{beta2}
	}
	o.heldOut, err = t.lossPerWord(ctx, trainer, heldOut)
	return o, err
}

// lossPerWord draws the same negatives every time.
func (t task) lossPerWord(ctx context.Context, trainer *train.Trainer, positions []int) (float64, error) {
	random, sum := lab.Random(0), 0.0
	for chunk := range slices.Chunk(positions, evaluationBatch) {
		result, err := trainer.Evaluate(ctx, t.batch(random, chunk))
		if err != nil {
			return 0, err
		}
		sum += result.Loss * result.Terms
	}
	return sum / float64(len(positions)), nil
}
