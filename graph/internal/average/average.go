// Package average makes one model of several that share a graph.
package average

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// blend is an average in the making.
type blend struct {
	first  *onnxpb.ModelProto
	slots  []map[string]onnxfile.Slot
	shares []float64 // The shares sum to 1.
	// edited holds each model's values of the tensors that have been put in the pooled units.
	edited map[string][][]float64
	// settled holds the results that are no plain mean.
	settled map[string][]float64
}

// Values returns the tensors that turn the first model into the average. [Compare] must have passed
// the models, and found them to differ only in the named tensors.
func Values(models []*onnxpb.ModelProto, shares []float64, differing []string) (map[string]*tensor.Tensor, error) {
	b := &blend{first: models[0], shares: shares, edited: map[string][][]float64{}, settled: map[string][]float64{}}
	for _, model := range models {
		b.slots = append(b.slots, onnxfile.SlotsByName(model))
	}
	differs := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(differing, name) })
	}
	for _, pair := range rewrite.NormStatistics(b.first) {
		if differs(pair[:]...) && b.size(pair[0]) > 0 && b.size(pair[0]) == b.size(pair[1]) {
			b.settled[pair[0]], b.settled[pair[1]] = b.pool(b.each(pair[0]), b.each(pair[1]))
		}
	}
	b.poolScalings(differs)
	for name := range b.edited {
		differing = append(differing, name)
	}
	for name := range b.settled {
		differing = append(differing, name)
	}
	values := map[string]*tensor.Tensor{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(differing))) {
		mean := b.settled[name]
		if mean == nil {
			mean = b.mean(func(model int) []float64 { return b.of(model, name) })
		}
		if sum := floats.Sum(mean); math.IsNaN(sum) || math.IsInf(sum, 0) {
			return nil, fmt.Errorf("%q holds NaN or infinity in one of the models", name)
		}
		stored := specOf(b.slots[0][name])
		value, err := tensor.MustNew(mean, stored.Shape...).Convert(stored.DType)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
		values[name] = value
	}
	return values, nil
}

// size is 0 for a name that is no stored float tensor.
func (b *blend) size(name string) int { return len(b.of(0, name)) }

// of returns one model's values of a stored float tensor, or nil.
func (b *blend) of(model int, name string) []float64 {
	if edited := b.edited[name]; edited != nil {
		return edited[model]
	}
	value, err := onnxfile.Decode(b.slots[model][name].Tensor)
	if err != nil || !value.DType().IsFloat() {
		return nil
	}
	values := make([]float64, value.Len())
	for i := range values {
		values[i] = value.At(i)
	}
	return values
}

func (b *blend) each(name string) [][]float64 {
	all := make([][]float64, len(b.shares))
	for model := range all {
		all[model] = b.of(model, name)
	}
	return all
}

func (b *blend) mean(of func(model int) []float64) (mean []float64) {
	for model, share := range b.shares {
		values := of(model)
		if mean == nil {
			mean = make([]float64, len(values))
		}
		floats.AddScaled(mean, share, values)
	}
	return mean
}

// pool returns the mean and variance of all the models' data together. The variance includes the
// spread between their means.
func (b *blend) pool(means, variances [][]float64) (mean, variance []float64) {
	mean = b.mean(func(model int) []float64 { return means[model] })
	return mean, b.mean(func(model int) []float64 {
		spread := floats.SubTo(make([]float64, len(mean)), means[model], mean)
		floats.Mul(spread, spread)
		floats.Add(spread, variances[model])
		return spread
	})
}
