package pink

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/vekf"
)

const (
	inputs  = 10
	classes = 10
	octaves = 14
)

type example struct {
	x      []float64
	target float64
}

// world is a vector whose entries drift as independent 1/f noise.
type world []*vekf.Generator

func newWorld(size int, variance float64, random *rand.Rand) (w world, err error) {
	w = make(world, size)
	for i := range w {
		if w[i], err = vekf.NewGenerator(vekf.Pink(variance, octaves), random); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// next lets one unit of time pass and returns the vector.
func (w world) next() ([]float64, error) {
	values := make([]float64, len(w))
	for i, path := range w {
		if err := path.Advance(1); err != nil {
			return nil, err
		}
		values[i] = path.Value()
	}
	return values, nil
}

// drawRegression gives y = xᵀβ + noise, where β drifts.
func drawRegression(seed, length int) ([]example, error) {
	random := lab.Random(seed)
	slopes, err := newWorld(inputs, 1, random)
	if err != nil {
		return nil, err
	}
	examples := make([]example, length)
	for t := range examples {
		beta, err := slopes.next()
		if err != nil {
			return nil, err
		}
		x := noisy(make([]float64, inputs), random)
		examples[t] = example{x, floats.Dot(x, beta) + random.NormFloat64()}
	}
	return examples, nil
}

// drawClassification gives Gaussian classes whose frequencies and centres both drift.
func drawClassification(seed, length int) ([]example, error) {
	const logitVariance, centreVariance = 2, 0.5
	random := lab.Random(seed)
	drifting, err := newWorld(classes+classes*inputs, 1, random)
	if err != nil {
		return nil, err
	}
	examples := make([]example, length)
	for t := range examples {
		state, err := drifting.next()
		if err != nil {
			return nil, err
		}
		logits, centres := state[:classes], state[classes:]
		for class := range logits { // with Gumbel noise, the largest is a draw from the softmax
			logits[class] = math.Sqrt(logitVariance)*logits[class] - math.Log(random.ExpFloat64())
		}
		label := floats.MaxIdx(logits)
		centre := floats.ScaleTo(make([]float64, inputs), math.Sqrt(centreVariance), centres[label*inputs:][:inputs])
		examples[t] = example{noisy(centre, random), float64(label)}
	}
	return examples, nil
}

func noisy(x []float64, random *rand.Rand) []float64 {
	for i := range x {
		x[i] += random.NormFloat64()
	}
	return x
}
