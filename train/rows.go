package train

import (
	"errors"
	"maps"
	"math"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// weightless counts the rows that have a weight of 0.
func weightless(weights *tensor.Tensor) (rows int) {
	for i := 0; weights != nil && i < weights.Len(); i++ {
		if weights.At(i) == 0 {
			rows++
		}
	}
	return rows
}

// weighRoot makes a root of the curvature count each row by its weight. Weights may be nil.
func weighRoot(cotangent []float32, weights *tensor.Tensor) {
	for i := 0; weights != nil && i < len(cotangent); i++ {
		cotangent[i] *= float32(math.Sqrt(weights.At(i / (len(cotangent) / weights.Len()))))
	}
}

// firstState checks that a config suits a model with a state, and returns that state's zeros.
// It returns nil for any other model.
func firstState(model *graph.Model, config Config) (Batch, error) {
	if model.State() == nil {
		return nil, nil
	}
	if config.Replay > 0 || config.Reducer != nil || len(config.Tracked) > 0 || config.Loss.Kind == graph.LossOutput {
		return nil, invalidConfig(errors.New("a model with a state learns from consecutive rows against a target, " +
			"so it takes no replay, no data-parallel group, no tracked statistics and no loss of its own"))
	}
	return model.FirstState()
}

// withState gives a batch zeros for any state that it lacks.
func (c *planCache) withState(batch Batch) Batch {
	if c.firstState == nil {
		return batch
	}
	whole := maps.Clone(c.firstState)
	maps.Copy(whole, batch)
	return whole
}
