package suite

import (
	"context"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

const steadyRows, wrongRows = 4000, 20

// BurstCost returns the validation accuracy that a classifier loses to 20 wrong labels, after it has
// learned 4,000 rows of a task by epochs one at a time.
func (t Task) BurstCost(ctx context.Context, runtime *onnxrt.Runtime, method optimizer.Method, seed int) (float64, error) {
	lost, err := t.run(ctx, runtime, Contender{Method: method, burst: true}, seed, 0)
	return lost.Accuracy, err
}

// mislead returns the score before the wrong labels, less that after them. A wrong label is the next class.
func mislead(ctx context.Context, trainer *train.Trainer, training, held table, order *tensor.Tensor) (Score, error) {
	var before Score
	classes := int64(slices.Max(training.targets.Float32s())) + 1
	for step := range steadyRows + wrongRows {
		batch := training.gather(1, func(int) int { return int(order.At(step % order.Len())) })
		if step >= steadyRows {
			batch[graph.Target] = tensor.Vector((int64(batch[graph.Target].At(0)) + 1) % classes)
		}
		_, err := trainer.Step(ctx, batch)
		if err == nil && step == steadyRows-1 {
			before, err = validate(ctx, trainer, held)
		}
		if err != nil {
			return Score{}, err
		}
	}
	after, err := validate(ctx, trainer, held)
	return Score{Loss: before.Loss - after.Loss, Accuracy: before.Accuracy - after.Accuracy}, err
}
