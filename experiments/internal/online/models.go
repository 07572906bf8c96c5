package online

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/onnxtrain/onnxtrain/experiments/internal/network"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Input names the input of this package's models.
const Input = "x"

// Linear returns a linear model whose weights start at 0.
func Linear(inputs, outputs int, bias bool) (*graph.Model, error) {
	var b network.Builder
	y := b.Op("MatMul", b.Input(Input, tensor.Float32, tensor.Dynamic, inputs),
		b.Weight("weight", make([]float32, inputs*outputs), inputs, outputs))
	if bias {
		y = b.Op("Add", y, b.Weight("bias", make([]float32, outputs), outputs))
	}
	b.Output("y", y, tensor.Dynamic, outputs)
	return b.Model()
}

// MLP returns a ReLU network with layers of the given widths, initialised as PyTorch does.
func MLP(random *rand.Rand, widths ...int) (*graph.Model, error) {
	var b network.Builder
	y := b.Input(Input, tensor.Float32, tensor.Dynamic, widths[0])
	for layer, outputs := range widths[1:] {
		inputs := widths[layer]
		values := make([]float32, (inputs+1)*outputs)
		for i := range values {
			values[i] = float32((2*random.Float64() - 1) / math.Sqrt(float64(inputs)))
		}
		if layer > 0 {
			y = b.Op("Relu", y)
		}
		y = b.Op("Gemm", y, b.Weight(fmt.Sprint("weight", layer), values[outputs:], inputs, outputs),
			b.Weight(fmt.Sprint("bias", layer), values[:outputs], outputs))
	}
	b.Output("y", y, tensor.Dynamic, widths[len(widths)-1])
	return b.Model()
}
