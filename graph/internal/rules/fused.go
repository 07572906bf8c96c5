package rules

import (
	"maps"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// fused holds the layers that ONNX Runtime's optimiser joins with their activations.
var fused = autodiff.Table{
	"com.microsoft.FusedGemm": lowering(func(c *call) *ir.Value {
		y := ir.Op(c.Text("activation", "Identity"), withoutActivation(c, "Gemm", c.Inputs))
		for _, name := range []string{"alpha", "beta", "gamma"} {
			if c.Has("activation_" + name) {
				y.With(name, c.Float("activation_"+name, 0))
			}
		}
		return y
	}),
	"com.microsoft.FusedConv": lowering(fusedConv),
}

func withoutActivation(c *call, op string, inputs []*ir.Value) *ir.Value {
	node := c.Apply(inputs...)
	node.Domain, node.Op = "", op
	maps.DeleteFunc(node.Attributes, func(name string, _ any) bool { return strings.HasPrefix(name, "activation") })
	return node.Out(0)
}

func fusedConv(c *call) *ir.Value {
	y := withoutActivation(c, "Conv", list(c.X, c.In(1), c.In(2)))
	if residual := c.In(3); residual != nil {
		y = y.Add(residual)
	}
	activation, parameters := c.Text("activation", "Identity"), c.Floats("activation_params")
	if activation == "Clip" && len(parameters) == 2 {
		return ir.Op("Clip", y, ir.Float(parameters[0]), ir.Float(parameters[1]))
	}
	y = ir.Op(activation, y)
	for i, name := range []string{"alpha", "beta"} {
		if i < len(parameters) {
			y.With(name, parameters[i])
		}
	}
	return y
}
