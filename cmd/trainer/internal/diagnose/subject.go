// Package diagnose answers questions about a model before it is trained: what would train and what
// stands in the way, what one batch's gradients are, and whether they are right.
package diagnose

import (
	"context"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// Subject is a model, and how it would be trained.
type Subject struct {
	Runtime *onnxrt.Runtime
	Model   *graph.Model
	// Loss may have no kind, except for [Gradients].
	Loss graph.Loss
	// Train holds names or globs. Empty means every parameter.
	Train []string
	// Exported is true if the model has an exported gradient graph, which brings its own loss.
	Exported  bool
	NoDropout bool
}

// trainer returns a trainer that is only asked for gradients, and so has no optimizer state.
func (s Subject) trainer() (*train.Trainer, error) {
	sgd := optimizer.DefaultSGD()
	sgd.Momentum = 0
	return train.New(s.Runtime, s.Model, train.Config{Loss: s.Loss, Optimizer: sgd, Train: s.Train, NoDropout: s.NoDropout})
}

// Gradient is one batch's loss and gradients.
type Gradient struct {
	Loss     float64
	ByWeight map[string]*tensor.Tensor
	Warnings []string
}

// Gradients computes the mean loss of a batch, and its gradient by each trained weight.
func Gradients(ctx context.Context, s Subject, batch train.Batch) (Gradient, error) {
	trainer, err := s.trainer()
	if err != nil {
		return Gradient{}, err
	}
	defer trainer.Close()
	result, err := trainer.Accumulate(ctx, batch)
	if err != nil {
		return Gradient{}, err
	}
	return Gradient{Loss: result.Loss, ByWeight: trainer.Gradients(), Warnings: trainer.Warnings()}, nil
}

// Tensors returns "loss", and "grad/NAME" for each weight.
func (g Gradient) Tensors() map[string]*tensor.Tensor {
	tensors := map[string]*tensor.Tensor{"loss": tensor.Scalar(float32(g.Loss))}
	for name, gradient := range g.ByWeight {
		tensors["grad/"+name] = gradient
	}
	return tensors
}
