package train

import (
	"math"
	"slices"
)

// moments is a running mean and deviation for each of several features, by Welford's method.
// In the slices that it reads, the feature changes every stride elements.
type moments struct {
	count   float64 // observations of each feature
	mean    []float64
	squares []float64 // summed squared distances from the mean

	// center and deviation are derived. They are float32 so that an export scales just as we do.
	center, deviation []float32
}

func newMoments(width int) moments {
	return moments{
		mean: make([]float64, width), squares: make([]float64, width),
		center: make([]float32, width), deviation: slices.Repeat([]float32{1}, width),
	}
}

func (m *moments) set(from moments) {
	m.count = from.count
	copy(m.mean, from.mean)
	copy(m.squares, from.squares)
	copy(m.center, from.center)
	copy(m.deviation, from.deviation)
}

func (m *moments) add(values []float32, stride int) {
	for block := range slices.Chunk(values, len(m.mean)*stride) {
		for feature := range m.mean {
			for i, value := range block[feature*stride:][:stride] {
				distance := float64(value) - m.mean[feature]
				m.mean[feature] += distance / (m.count + float64(i+1))
				m.squares[feature] += float64(distance * (float64(value) - m.mean[feature]))
			}
		}
		m.count += float64(stride)
	}
	m.derive()
}

func (m *moments) derive() {
	const smallestNormal = 0x1p-126
	for feature, mean := range m.mean {
		m.center[feature], m.deviation[feature] = float32(mean), 1 // a constant feature is only centred
		if deviation := math.Sqrt(m.squares[feature] / m.count); deviation >= smallestNormal {
			m.deviation[feature] = float32(deviation)
		}
	}
}

func (m *moments) standardize(scaled, values []float32, stride int) {
	for i, value := range values {
		feature := i / stride % len(m.center)
		scaled[i] = (value - m.center[feature]) / m.deviation[feature]
	}
}

func (m *moments) restore(values []float32, stride int) {
	for i, value := range values {
		feature := i / stride % len(m.center)
		values[i] = float32(value*m.deviation[feature]) + m.center[feature]
	}
}

func (m *moments) scales() (center, deviation []float32) {
	return slices.Clone(m.center), slices.Clone(m.deviation)
}
