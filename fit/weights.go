package fit

import (
	"context"
	"maps"
	"math"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// relativeWeights divides a batch's row weights by the mean of those so far that were not 0, its
// own included, so that their unit does not matter. It returns that mean too.
func relativeWeights(batch train.Batch, mean metric.Mean) (train.Batch, metric.Mean) {
	given := batch[graph.RowWeights]
	if given == nil {
		return batch, mean
	}
	weights := given.Clone().Float32s()
	for _, weight := range weights {
		if weight > 0 {
			mean.Add(metric.Mean{float64(weight), 1})
		}
	}
	for i, weight := range weights {
		if weight > 0 {
			weights[i] = float32(float64(weight) / mean.Value())
		}
	}
	batch = maps.Clone(batch)
	batch[graph.RowWeights] = tensor.MustNew(weights, given.Shape()...)
	return batch, mean
}

// Losses returns the loss of each row of a source, in order and without its weight, or NaN for a
// row that is left out. Under an autoencoder, the rows with the largest are the anomalies.
func (p *Predictor) Losses(ctx context.Context, source data.Source) ([]float64, error) {
	set, err := load(ctx, source, p.task, p.schema, p.config)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	var losses []float64
	skipped := set.Skipped()
	passGaps := func() {
		for ; len(skipped) > 0 && skipped[0] == len(losses); skipped = skipped[1:] {
			losses = append(losses, math.NaN())
		}
	}
	passGaps()
	order, left := data.Order{BatchSize: inferenceBatch(p.hasOwnLoss, p.task, set, p.config.BatchSize)}, set.Len()
	err = eachResult(ctx, p.trainer, p.task, set.Batches(order), func(_ train.Batch, result train.Result) error {
		if len(result.RowLosses) != min(order.BatchSize, left) {
			return usererr.Errorf("this model's loss is that of a whole batch, so there is none for each row")
		}
		left -= len(result.RowLosses)
		for _, loss := range result.RowLosses {
			losses = append(losses, float64(loss))
			passGaps()
		}
		return nil
	})
	return losses, err
}
