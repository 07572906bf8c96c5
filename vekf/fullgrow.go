package vekf

import (
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Inherit implements [optimizer.Grower]. The new weights start at their prior, independent of the others.
func (k *fullFilter) Inherit(from optimizer.State, places optimizer.Places) error {
	var at []int
	for start := 0; start < len(k.belief.mean); {
		for _, p := range k.parameters {
			own, grown := places[p.Name]
			for _, place := range own {
				at = append(at, start+place)
			}
			for j := 0; !grown && j < len(p.Value); j++ {
				at = append(at, start+j)
			}
			start += len(p.Value)
		}
	}
	oldMean, oldCovariance := from.Float64["mean"], from.Float64["covariance"]
	if len(oldMean) != len(at) || len(oldCovariance) != len(at)*len(at) {
		return named(fmt.Errorf("%w: it has %d means, want %d", optimizer.ErrStateMismatch, len(oldMean), len(at)))
	}
	mean, covariance := slices.Clone(k.belief.mean), slices.Clone(k.belief.covariance)
	for i, row := range at {
		mean[row] = oldMean[i]
		for j, column := range at {
			covariance[row*len(mean)+column] = oldCovariance[i*len(at)+j]
		}
	}
	from.Float64 = maps.Clone(from.Float64)
	from.Float64["mean"], from.Float64["covariance"] = mean, covariance
	return k.Load(from)
}
