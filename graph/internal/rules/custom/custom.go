// Package custom builds nodes of the operators that onnxrt adds to ONNX Runtime. Gradient rules use
// them if [autodiff.Mode] allows, and otherwise keep to standard ones.
//
// The operators have no gradients of their own, and the runtime infers no shapes for them. So only
// gradient rules may build them, which run after the last probe for facts.
package custom

import (
	"context"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

const (
	domain = "onnxtrain"
	// maxRank is the most dimensions that the operators take.
	maxRank = 8
)

// Available reports whether graphs will run on the CPU, in a runtime that has the operators.
func Available(ctx context.Context, runtime autodiff.Runtime) bool {
	if placed, ok := runtime.(interface{ Provider() string }); ok && placed.Provider() != "CPU" {
		return false
	}
	model, _, err := ir.Encode(&ir.Graph{Outputs: []ir.Output{{Name: "sum", Value: ColumnSum(ir.Floats(1))}}}, 0)
	if err == nil {
		_, err = runtime.Describe(ctx, model)
	}
	return err == nil
}

// Serves reports whether a node's rule may use the operators.
func Serves(c *autodiff.Call) bool { return c.Mode.CustomOps && c.Y.Rank() <= maxRank }

// ServesImages is Serves for a layer of images. Vectors run along the channels, so a few are too few.
func ServesImages(c *autodiff.Call) bool {
	const fewestChannels = 12
	return Serves(c) && c.Y.Rank() == 4 && (c.Mode.AtEverySize || max(c.X.Typical(1, 2), c.Y.Typical(1, 2)) >= fewestChannels)
}

// ServesProduct is Serves for a matrix product whose sums have some number of terms. The runtime
// has less overhead for a tiny one, and kernels of its own for a single row.
func ServesProduct(c *autodiff.Call, depth int) bool {
	const fewestMultiplications = 1 << 14
	rank := c.Y.Rank()
	return Serves(c) && (c.Mode.AtEverySize || c.Y.Typical(0, rank-1) > 1 && c.Y.Typical(0, rank)*depth >= fewestMultiplications)
}

// FewestFrozenValues is the size from which programs take a frozen weight as an input.
const FewestFrozenValues = 1 << 16

// ServesFrozen is Serves for a layer that no gradient passes. The runtime is as fast only with a weight that is
// in the graph, which it packs once. To predict, it keeps the weights that are computed, as it fuses quantised layers.
func ServesFrozen(c *autodiff.Call, weight *ir.Value) bool {
	if !c.Mode.CustomOps || !weight.Static() {
		return false
	}
	large := c.Mode.AtEverySize || weight.Typical(0, weight.Rank()) >= FewestFrozenValues
	if c.Mode.Training {
		return large
	}
	return weight.Source().Producer == nil && (weight.Constant() == nil || large)
}

func newNode(op string, inputs ...*ir.Value) *ir.Node {
	node := ir.NewNode(op, inputs...)
	node.Domain = domain
	return node
}

func from(v *ir.Value, op string) *ir.Node { return v.From(domain + "." + op) }

// gradientNode returns the node of a forward node's gradient, which takes the same inputs and then dy.
func gradientNode(forward *ir.Node, dy *ir.Value) *ir.Node {
	backward := forward.Apply(append(slices.Clone(forward.Inputs), dy)...)
	backward.Op += "Grad"
	return backward
}

func setFlags(node *ir.Node, flags map[string]bool) *ir.Node {
	for name, set := range flags {
		if set {
			node.With(name, 1)
		}
	}
	return node
}

func isConstant(v *ir.Value, want float64) bool {
	got, known := v.ConstFloat()
	return known && got == want
}

// ColumnSum adds along all axes but the last.
func ColumnSum(x *ir.Value) *ir.Value { return newNode("ColumnSum", x).Out(0) }

// Gelu returns the exact Gelu of x, and its slope.
func Gelu(x *ir.Value) (y, slope *ir.Value) {
	node := newNode("Gelu", x)
	return node.Out(0).Like(x), node.Out(1).Like(x)
}

// GeluAlone is Gelu without the slope.
func GeluAlone(x *ir.Value) *ir.Value { return newNode("Gelu", x).With("drops_slope", 1).Outs(2)[0] }

// SoftmaxGrad is the gradient of a Softmax along the last axis.
func SoftmaxGrad(dy, y *ir.Value) *ir.Value { return newNode("SoftmaxGrad", dy, y).Out(0) }

// Unbounded is the upper bound of a Relu.
var Unbounded = math.Inf(1)

// ClampGrad passes dy where y lies strictly between the bounds.
func ClampGrad(dy, y *ir.Value, low, high float64) *ir.Value {
	return newNode("ClampGrad", dy, y).With("low", low).With("high", high).Out(0)
}

// RowNorm fuses a LayerNorm of x along its last axis, or an RMSNorm if that is not centred. The bias
// may be nil. It returns nil unless each parameter is a vector.
func RowNorm(c *autodiff.Call, x, scale, bias *ir.Value, epsilon float64, centred bool) *autodiff.Fusion {
	isVector := func(v *ir.Value) bool { return v == nil || v.Rank() == 1 && x.Rank() > 0 && v.SameDim(0, x, -1) }
	if !Serves(c) || !isVector(scale) || !isVector(bias) || scale.DType != x.DType {
		return nil
	}
	node := setFlags(newNode("RowNorm", x, scale, bias), map[string]bool{"centred": centred}).With("epsilon", epsilon)
	return &autodiff.Fusion{Output: node.Out(0), Inputs: slices.Clone(node.Inputs), Gradients: func(dy *ir.Value) []*ir.Value {
		return gradientNode(node.Apply(x, scale), dy).Outs(3)
	}}
}

// Swish is X * sigmoid(Alpha*X + Beta*X³).
type Swish struct {
	X           *ir.Value
	Alpha, Beta float64
}

// Times fuses the product of s with a factor in its shape, or s alone if the factor is nil.
func (s Swish) Times(c *autodiff.Call, factor *ir.Value) *autodiff.Fusion {
	if !Serves(c) {
		return nil
	}
	node := newNode("Swish", s.X, factor).With("alpha", s.Alpha).With("beta", s.Beta)
	return &autodiff.Fusion{Output: node.Out(0), Inputs: []*ir.Value{s.X, factor}, Gradients: func(dy *ir.Value) []*ir.Value {
		return gradientNode(node, dy).Outs(2)
	}}
}
