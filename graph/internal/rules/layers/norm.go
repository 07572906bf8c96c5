package layers

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
)

// standardized is x with zero mean and unit variance along some axes, or with unit mean square if
// it is not centred.
type standardized struct {
	value   *ir.Value
	inverse *ir.Value // of the deviation
	axes    []int
	centred bool
}

func standardize(x *ir.Value, axes []int, epsilon float64, centred bool) standardized {
	if centred {
		x = x.Sub(x.MeanKeep(axes...))
	}
	inverse := x.Square().MeanKeep(axes...).Plus(epsilon).Sqrt().Reciprocal()
	return standardized{x.Mul(inverse), inverse, axes, centred}
}

// inputGradient turns the gradient of s.value into that of x.
func (s standardized) inputGradient(gradient *ir.Value) *ir.Value {
	explained := s.value.Mul(gradient.Mul(s.value).MeanKeep(s.axes...))
	if s.centred {
		explained = explained.Add(gradient.MeanKeep(s.axes...))
	}
	return gradient.Sub(explained).Mul(s.inverse)
}

func trailingAxes(c *call) []int { return ir.Span(c.X.Axis(c.Int("axis", -1)), c.X.Rank()) }

func layerNormGradient(c *call) []*ir.Value {
	axes, scale := trailingAxes(c), c.In(1)
	mean, inverse := c.Out(1), c.Out(2)
	s := standardized{c.X.Sub(mean).Mul(inverse), inverse, axes, true}
	dx := s.inputGradient(c.DY.Mul(alignedWith(c.X, scale, axes)))
	count := c.X.Count(axes...).Float()
	if c.HasGrad(1) {
		dx = dx.Add(c.Grad(1).Div(count))
	}
	if c.HasGrad(2) {
		dx = dx.Sub(s.value.Mul(c.Grad(2).Mul(inverse.Square()).Div(count)))
	}
	gradients := []*ir.Value{dx, affineGradient(c.DY.Mul(s.value), c.X, scale, axes)}
	if bias := c.In(2); bias != nil {
		gradients = append(gradients, affineGradient(c.DY, c.X, bias, axes))
	}
	return gradients
}

// fuseRowNorm serves the usual LayerNorm and RMSNorm, along the last axis.
func fuseRowNorm(c *call) *autodiff.Fusion {
	if len(trailingAxes(c)) != 1 {
		return nil
	}
	return custom.RowNorm(c, c.X, c.In(1), c.In(2), c.Float("epsilon", 1e-5), c.Op == "LayerNormalization")
}

// flattensAxes reports whether a scale or a bias holds several normalised axes as one, which ONNX
// Runtime allows beside broadcasting.
func flattensAxes(x, parameter *ir.Value, axes []int) bool {
	return len(axes) > 1 && parameter.Rank() == 1 && parameter.Seen[0] > x.Seen[x.Rank()-1]
}

func alignedWith(x, parameter *ir.Value, axes []int) *ir.Value {
	if flattensAxes(x, parameter, axes) {
		return parameter.Reshape(x.DimRange(axes[0], x.Rank()))
	}
	return parameter
}

// affineGradient sums a gradient in the shape of x down to that of a scale or a bias.
func affineGradient(gradient, x, parameter *ir.Value, axes []int) *ir.Value {
	if flattensAxes(x, parameter, axes) {
		return gradient.Sum(ir.Span(0, axes[0])...).ReshapeLike(parameter)
	}
	return autodiff.Unbroadcast(gradient, parameter, 0, x)
}

func rmsNormGradient(c *call) []*ir.Value {
	axes, scale := trailingAxes(c), c.In(1)
	s := standardize(c.X, axes, c.Float("epsilon", 1e-5), false)
	dx := s.inputGradient(c.DY.Mul(alignedWith(c.X, scale, axes)))
	if c.HasGrad(1) {
		dx = dx.Sub(s.value.Mul(c.Grad(1).Mul(s.inverse.Square()).Div(c.X.Count(axes...).Float())))
	}
	return []*ir.Value{dx, affineGradient(c.DY.Mul(s.value), c.X, scale, axes)}
}

func instanceNormGradient(c *call) []*ir.Value {
	rank := c.X.Rank()
	s := standardize(c.X, spatialAxes(c.X), c.Float("epsilon", 1e-5), true)
	return []*ir.Value{
		s.inputGradient(c.DY.Mul(perChannel(c.In(1), rank))),
		channelSum(c.DY.Mul(s.value), rank),
		channelSum(c.DY, rank),
	}
}

func lowerGroupNorm(c *call) []*ir.Value {
	groups, rank := ir.Ints(c.Int("num_groups", 1)), c.X.Rank()
	grouped := c.X.ReshapeTo(0, c.Int("num_groups", 1), -1)
	normal := ir.Op("InstanceNormalization", grouped, ir.Full(groups, 1), ir.Full(groups, 0)).With("epsilon", c.Float("epsilon", 1e-5))
	return []*ir.Value{normal.ReshapeLike(c.X).Mul(perChannel(c.In(1), rank)).Add(perChannel(c.In(2), rank))}
}

// lowerSkipNorm serves the fused sum and normalisation of optimised transformers. The bias of the
// sum follows the norm's own parameters, of which the simplified form has one fewer.
func lowerSkipNorm(op string, parameters int) autodiff.Rule {
	return func(c *call) []*ir.Value {
		sum := c.X.Add(c.In(1))
		if bias := c.In(2 + parameters); bias != nil {
			sum = sum.Add(bias)
		}
		inputs := []*ir.Value{sum, c.In(2), c.In(3)}[:1+parameters]
		return []*ir.Value{ir.Op(op, inputs...).With("epsilon", c.Float("epsilon", 1e-12)), nil, nil, sum}
	}
}

// lpNormGradient gives a vector of zeros no gradient, as its normal form is taken to be zero.
func lpNormGradient(c *call) []*ir.Value {
	axis, p := c.X.Axis(c.Int("axis", -1)), c.Int("p", 2)
	norm := c.X.Reduce("ReduceL2", true, axis)
	if p == 1 {
		norm = c.X.Reduce("ReduceL1", true, axis)
	}
	tangent := c.DY.Sub(signedPower(c.Y, p-1).Mul(c.DY.Mul(c.Y).SumKeep(axis)))
	return []*ir.Value{tangent.Mul(ir.Op("Sign", norm).Div(orOne(norm)))}
}

func meanVarianceNormGradient(c *call) []*ir.Value {
	const epsilon = 1e-9 * 1e-9 // the standard adds its root to the deviation
	axes := c.Ints("axes")
	if !c.Has("axes") {
		axes = []int{0, 2, 3}
	}
	return []*ir.Value{standardize(c.X, axes, epsilon, true).inputGradient(c.DY)}
}

// lowerLRN averages the squares over neighbouring channels by pooling.
func lowerLRN(c *call) []*ir.Value {
	size := c.Int("size", 1)
	squares := c.X.Square().ReshapeTo(0, 0, -1).Unsqueeze(1)
	mean := ir.Op("AveragePool", squares).With("kernel_shape", []int{size, 1}).
		With("pads", []int{(size - 1) / 2, 0, size / 2, 0}).With("count_include_pad", 1)
	divisor := mean.ReshapeLike(c.X).Scale(c.Float("alpha", 1e-4)).Plus(c.Float("bias", 1))
	return []*ir.Value{c.X.Mul(divisor.Pow(ir.Float(-c.Float("beta", 0.75))))}
}
