package layers

import (
	"fmt"
	"math"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// activation returns its value and its slope at x.
type activation func(x *ir.Value) (y, slope *ir.Value)

// activationKind is one of the functions that a recurrent layer may name.
type activationKind struct {
	// defaults holds alpha and beta, as far as the function has them.
	defaults []float64
	apply    func(x *ir.Value, alpha, beta float64) (y, slope *ir.Value)
}

// required stands for a default on which the standard and ONNX Runtime do not agree.
var required = math.NaN()

var activationKinds = map[string]activationKind{
	"sigmoid": {nil, func(x *ir.Value, _, _ float64) (y, slope *ir.Value) {
		y = x.Sigmoid()
		return y, y.Mul(complement(y))
	}},
	"tanh": {nil, func(x *ir.Value, _, _ float64) (y, slope *ir.Value) {
		y = x.Tanh()
		return y, complement(y.Square())
	}},
	"relu": {nil, func(x *ir.Value, _, _ float64) (y, slope *ir.Value) {
		return ir.Op("Relu", x), above(x, 0)
	}},
	"softsign": {nil, func(x *ir.Value, _, _ float64) (y, slope *ir.Value) {
		return ir.Op("Softsign", x), x.Abs().Plus(1).Square().Reciprocal()
	}},
	"softplus": {nil, func(x *ir.Value, _, _ float64) (y, slope *ir.Value) {
		return ir.Op("Softplus", x), x.Sigmoid()
	}},
	"leakyrelu": {[]float64{0.01}, func(x *ir.Value, alpha, _ float64) (y, slope *ir.Value) {
		slope = above(x, 0).Scale(1 - alpha).Plus(alpha)
		return x.Mul(slope), slope
	}},
	"thresholdedrelu": {[]float64{required}, func(x *ir.Value, alpha, _ float64) (y, slope *ir.Value) {
		slope = above(x, alpha)
		return x.Mul(slope), slope
	}},
	"elu": {[]float64{1}, func(x *ir.Value, alpha, _ float64) (y, slope *ir.Value) {
		y = ir.Op("Elu", x).With("alpha", alpha)
		return y, x.Greater(ir.Float(0)).Where(ir.Float(1), y.Plus(alpha))
	}},
	"affine": {[]float64{required, required}, func(x *ir.Value, alpha, beta float64) (y, slope *ir.Value) {
		return x.Scale(alpha).Plus(beta), ir.Float(alpha)
	}},
	"scaledtanh": {[]float64{required, required}, func(x *ir.Value, alpha, beta float64) (y, slope *ir.Value) {
		inner := x.Scale(beta).Tanh()
		return inner.Scale(alpha), complement(inner.Square()).Scale(alpha * beta)
	}},
	"hardsigmoid": {[]float64{0.2, 0.5}, func(x *ir.Value, alpha, beta float64) (y, slope *ir.Value) {
		y = ir.Op("HardSigmoid", x).With("alpha", alpha).With("beta", beta)
		return y, above(y.Mul(complement(y)), 0).Scale(alpha)
	}},
}

func complement(v *ir.Value) *ir.Value { return ir.Float(1).Sub(v) }

func above(v *ir.Value, threshold float64) *ir.Value { return v.Greater(ir.Float(threshold)).Float() }

// readActivations returns the named functions. Each takes the next alpha and beta if it has such
// a parameter.
func readActivations(c *call, names []string) ([]activation, error) {
	pending := [2][]float64{c.Floats("activation_alpha"), c.Floats("activation_beta")}
	activations := make([]activation, len(names))
	for i, name := range names {
		kind, ok := activationKinds[strings.ToLower(name)]
		if !ok {
			return nil, fmt.Errorf("its activation %q is not known", name)
		}
		var parameters [2]float64
		for p, value := range kind.defaults {
			if parameters[p] = value; len(pending[p]) > 0 {
				parameters[p], pending[p] = pending[p][0], pending[p][1:]
			}
			if math.IsNaN(parameters[p]) {
				return nil, fmt.Errorf("its activation %s is not given its alpha and beta, whose defaults differ between runtimes", name)
			}
		}
		activations[i] = func(x *ir.Value) (y, slope *ir.Value) { return kind.apply(x, parameters[0], parameters[1]) }
	}
	return activations, nil
}

// clipped bounds the function's argument, if the node asks for that.
func (f activation) clipped(c *call) activation {
	if !c.Has("clip") {
		return f
	}
	bound := c.Float("clip", 0)
	return func(x *ir.Value) (y, slope *ir.Value) {
		inside := ir.Op("Clip", x, ir.Float(-bound), ir.Float(bound))
		y, slope = f(inside)
		return y, slope.Mul(inside.Equal(x).Float())
	}
}
