package graph

import (
	"fmt"

	"github.com/onnxtrain/onnxtrain/graph/internal/ortcheckpoint"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// ReadORTCheckpoint reads a checkpoint of ONNX Runtime's retired training API, and says which of
// its weights were being trained. Give the weights to [Model.WithValues] on the eval_model.onnx that
// came with it, and train that with [ModelLoss].
func ReadORTCheckpoint(path string) (weights map[string]*tensor.Tensor, trainable []string, err error) {
	checkpoint, err := ortcheckpoint.Read(path)
	if err != nil {
		return nil, nil, fmt.Errorf("%w %s: %w", ErrInvalidModel, path, err)
	}
	return checkpoint.Weights, checkpoint.Trainable, nil
}
