package layers

import (
	"cmp"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// convolution is a window with weights of the shape [outputs, inputs/groups, kernel...]. A
// transposed convolution is the same map run backwards, from result to source.
type convolution struct {
	window
	inputs, outputs, groups int
	// positions is the typical number of result positions of one example, and batch that of examples.
	positions, batch int
}

func newConvolution(c *call, w window, result *ir.Value) convolution {
	groups := c.Int("group", 1)
	return convolution{
		window:    w,
		inputs:    c.Pin(c.In(1), 1) * groups,
		outputs:   c.Pin(c.In(1), 0),
		groups:    groups,
		positions: result.Typical(2, result.Rank()),
		batch:     result.Typical(0, 1),
	}
}

func kernelOf(c *call) []int { return pinned(c, c.In(1), 2, c.In(1).Rank()) }

func convGradient(c *call) []*ir.Value {
	conv := newConvolution(c, slidingWindow(c, kernelOf(c)), c.Y)
	weight, bias, rank := c.In(1), biasOf(c), c.Y.Rank()
	if fast, ok := conv.custom(c); ok {
		c.Replace(fast.Forward(c.X, weight, bias))
		dx := cmp.Or(fast.SourceGrad(c.DY, weight, conv.source), conv.sourceGradient(c.DY, weight))
		return []*ir.Value{dx, fast.WeightGrad(c.DY, c.X), custom.ChannelSum(c.DY)}
	}
	if gradients := conv.narrowDepthwiseGradient(c); gradients != nil {
		return gradients
	}
	if fast, ok := newWinograd(conv); ok {
		y, dx, dWeight := fast.differentiate(c.X, weight, c.DY)
		if bias != nil {
			y = y.Add(perChannel(bias, rank))
		}
		c.Replace(y)
		return []*ir.Value{dx, dWeight, channelSum(c.DY, rank)}
	}

	// A norm's gradient ends by scaling each channel. Scaling small weights instead saves a pass over dy.
	dy, gain := splitScale(c.DY)
	if gain == nil || 2*weight.Typical(0, rank) > c.Y.Typical(0, rank) {
		return []*ir.Value{conv.sourceGradient(c.DY, weight), conv.weightGradient(c.X, c.DY), channelSum(c.DY, rank)}
	}
	rows := gain.Unsqueeze(ir.Span(1, rank)...)
	return []*ir.Value{conv.sourceGradient(dy, weight.Mul(rows)), conv.weightGradient(c.X, dy).Mul(rows), channelSum(dy, rank).Mul(gain)}
}

func frozenConv(c *call) []*ir.Value {
	if c.Mode.Embeds || !custom.ServesFrozen(c, c.In(1)) {
		return nil
	}
	if fast, ok := newConvolution(c, slidingWindow(c, kernelOf(c)), c.Y).custom(c); ok {
		return []*ir.Value{fast.Forward(c.X, c.In(1), biasOf(c))}
	}
	return nil
}

func (k convolution) custom(c *call) (custom.Conv, bool) {
	w, ok := k.window.custom()
	return custom.Conv{Window: w, Depthwise: k.depthwise()}, ok && custom.ServesImages(c) && (k.groups == 1 || k.depthwise())
}

func (k convolution) depthwise() bool {
	return k.groups > 1 && k.groups == k.inputs && k.groups == k.outputs
}

// narrowDepthwiseGradient serves a depthwise convolution with too few channels for the custom
// operators' vectors, by taking the whole batch as the channels of one image. It may return nil.
func (k convolution) narrowDepthwiseGradient(c *call) []*ir.Value {
	w, ok := k.window.custom()
	if !ok || !custom.Serves(c) || !k.depthwise() || k.batch == 1 || tensor.Elements(k.strides) > custom.MaxPhases {
		return nil
	}
	fast, channels := custom.Conv{Window: w, Depthwise: true}, c.X.Count(0, 1)
	x, dy := c.X.Reshape(shape(1, channels, k.source)), c.DY.Reshape(shape(1, channels, k.result))
	weight := ir.Op("Tile", c.In(1), shape(c.X.Dim(0), 1, 1, 1))
	bias := biasOf(c)
	if bias != nil {
		bias = ir.Op("Tile", bias, c.X.Dim(0))
	}
	y := fast.Forward(x, weight, bias)
	c.Replace(y.Reshape(shape(c.X.DimRange(0, 2), ir.Op("Shape", y).With("start", 2))))
	dWeight := fast.WeightGrad(dy, x).Reshape(shape(c.X.Dim(0), k.weightShape())).Sum(0)
	return []*ir.Value{fast.SourceGrad(dy, weight, k.source).ReshapeLike(c.X), dWeight, channelSum(c.DY, c.Y.Rank())}
}

// biasOf returns nil for the expanded zero that PyTorch writes where a convolution has no bias.
func biasOf(c *call) *ir.Value {
	bias := c.In(2)
	if bias != nil && bias.From("Expand") != nil && isZero(bias.From("Expand").In(0)) {
		return nil
	}
	return bias
}

func convTransposeGradient(c *call) []*ir.Value {
	w := newWindow(c, kernelOf(c), c.Y, c.X)
	if sizes := c.Ints("output_shape"); len(sizes) >= w.rank() {
		w.source = ir.Ints(sizes[len(sizes)-w.rank():]...)
	}
	extra := ir.Ints(intsOr(c, "output_padding", 0, w.rank())...)
	overhang := w.after.Sub(extra)
	if padsAutomatically(c) || c.Has("output_shape") {
		w = w.padded(atLeastZero(w.reach().Add(extra).Sub(w.source)), c.Text("auto_pad", "") == "SAME_UPPER")
		overhang = w.overhang()
	}
	dy := c.DY
	w.after = atLeastZero(overhang)
	if known, ok := overhang.ConstInts(); !ok || slices.Min(known) < 0 {
		// The output ends in positions that only the bias reaches.
		w.source = w.reach().Sub(w.before).Sub(w.after)
		dy = ir.Op("Slice", dy, ir.Ints(repeated(0, w.rank())...), w.source, w.axes())
	}
	conv := newConvolution(c, w, c.X)
	if fast, ok := conv.custom(c); ok && conv.inputs > 2 { // for fewer channels the standard forms are faster
		return []*ir.Value{fast.Forward(dy, c.In(1), nil), fast.WeightGrad(c.X, dy), custom.ChannelSum(c.DY)}
	}
	return []*ir.Value{
		conv.convolve(dy, c.In(1), conv.groups),
		conv.weightGradient(dy, c.X),
		channelSum(c.DY, c.Y.Rank()),
	}
}

func (k convolution) weightShape() []int {
	return append([]int{k.outputs, k.inputs / k.groups}, k.kernel...)
}

// sourceGradient prefers an ordinary convolution, which the runtime computes faster.
func (k convolution) sourceGradient(dy, weight *ir.Value) *ir.Value {
	reversed, ok := k.reversed()
	if !ok {
		return k.spread(dy, weight, k.groups)
	}
	return reversed.convolve(dy, k.reverseWeight(weight), k.groups)
}

// reversed returns the window that maps results to the source with reversed weights, if there is one.
func (w window) reversed() (window, bool) {
	margin := ir.Ints(w.span()...).Sub(w.ones())
	w.source, w.result = w.result, w.source
	w.before, w.after = margin.Sub(w.before), margin.Sub(w.after)
	pads, ok := w.pads()
	return w, ok && allEqual(w.strides, 1) && slices.Min(pads) >= 0
}

// reverseWeight swaps the inputs and outputs of each group, and mirrors the kernel.
func (k convolution) reverseWeight(weight *ir.Value) *ir.Value {
	taps := tensor.Elements(k.kernel)
	stack := weight.ReshapeTo(k.groups, k.outputs/k.groups, k.inputs/k.groups, taps).Transpose(0, 2, 1, 3)
	if taps > 1 {
		stack = ir.Op("Slice", stack, ir.Ints(-1), ir.Ints(math.MinInt), ir.Ints(3), ir.Ints(-1))
	}
	return stack.Reshape(shape(k.inputs, k.outputs/k.groups, k.kernel))
}
