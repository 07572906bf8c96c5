package fit

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// maxOversized is how many huge rows in a row are refused. More are a new level, not a glitch.
const maxOversized = 10

// magnitudes holds the greatest magnitude that each tensor has had.
type magnitudes map[string]float64

func (m magnitudes) add(batch train.Batch) {
	for name, value := range batch {
		m[name] = max(m[name], magnitude(value))
	}
}

func magnitude(t *tensor.Tensor) float64 {
	if t == nil || !t.DType().IsFloat() {
		return 0
	}
	size := float32(0)
	for _, value := range t.Float32s() {
		if value = max(value, -value); value > size { // A NaN is a gap that the model fills.
			size = value
		}
	}
	return min(float64(size), math.MaxFloat32)
}

// checkSize refuses a value that is finite, but so large that one step on it could ruin the weights.
func (s *stream) checkSize(row data.Row) error {
	ratio := s.run.config.Stream.OutlierRatio
	for name, before := range s.Largest {
		if ratio <= 0 || name == graph.Target && !row.Labelled {
			continue
		}
		if size := magnitude(row.Batch[name]); size > ratio*max(before, 1) {
			if s.oversized++; s.oversized > maxOversized {
				return nil
			}
			return s.rowFault(row.Line, fmt.Errorf("%q holds a value of size %.3g, and the largest so far was %.3g "+
				"(see fit.Config.Stream.OutlierRatio)", name, size, before))
		}
	}
	s.oversized = 0
	return nil
}

func (s *stream) warnOfScale() {
	const far = 1000
	r := s.run
	if size := slices.Max(slices.Collect(maps.Values(s.Largest))); size > far && !r.config.Standardize && r.task.Schema == nil {
		r.warn(fmt.Errorf("the data holds values as large as %.3g; unless the model expects those, set fit.Config.Standardize", size))
	}
}
