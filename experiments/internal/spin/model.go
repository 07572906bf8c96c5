package spin

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/experiments/internal/network"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

const featureCount = 3

// newModel builds a separate 3-W-W-1 network for each state. Every weight has the states on its first
// axis, so batched products run all the networks at once.
func newModel(random *rand.Rand, states, width int) (*graph.Model, error) {
	var b network.Builder
	layer := func(x string, index, in, out int, biasDeviation float64) string {
		weight := lab.Normal(random, states*in*out, 1/math.Sqrt(float64(in)))
		bias := lab.Normal(random, states*out, biasDeviation)
		product := b.Op("MatMul", x, b.Weight(fmt.Sprint("weight", index), weight, states, in, out))
		return b.Op("Add", product, b.Weight(fmt.Sprint("bias", index), bias, states, 1, out))
	}
	x := b.Input("features", tensor.Float32, tensor.Dynamic, featureCount)
	x = b.Op("Tanh", layer(x, 1, featureCount, width, 0.5))
	x = b.Op("Tanh", layer(x, 2, width, width, 0.5))
	x = b.Op("Squeeze", layer(x, 3, width, 1, 0), b.Constant(tensor.Vector[int64](2)))
	b.Output("states", b.Op("Transpose", x), tensor.Dynamic, states)
	return b.Model()
}

// features shrinks the radius logarithmically, because the states' sizes range from 1 to 30.
func features(points []point) train.Batch {
	values := make([]float32, 0, featureCount*len(points))
	for _, p := range points {
		r := max(p.radius(), math.SmallestNonzeroFloat32)
		s := math.Log1p(r)
		values = append(values, float32(p.x*s/(2*r)), float32(p.y*s/(2*r)), float32(s-2))
	}
	return train.Batch{"features": tensor.MustNew(values, len(points), featureCount)}
}

// envelope multiplies the networks' outputs, so that every state vanishes on the disk's rim.
func envelope(p point, radius float64) float64 {
	share := p.radius() / radius
	return (1 - share*share) * math.Exp(-5*share)
}
