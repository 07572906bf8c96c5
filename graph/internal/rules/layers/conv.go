package layers

import (
	"math"
	"slices"
	"sync"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/blocked"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
)

// convolution is a window with weights of the shape [outputs, inputs/groups, kernel...]. A
// transposed convolution is the same map run backwards, from result to source.
type convolution struct {
	window
	inputs, outputs, groups int
	// positions is the typical number of result positions of one example, and batch that of examples.
	positions, batch int
	// block asks the runtime for the size of its channel blocks, which may be 0.
	block func() int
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
		block:     sync.OnceValue(func() int { return blocked.Size(c) }),
	}
}

func kernelOf(c *call) []int { return pinned(c, c.In(1), 2, c.In(1).Rank()) }

func convGradient(c *call) []*ir.Value {
	conv := newConvolution(c, slidingWindow(c, kernelOf(c)), c.Y)
	weight, bias, rank := c.In(1), biasOf(c), c.Y.Rank()
	if fast, ok := conv.custom(c); ok {
		c.Replace(fast.Forward(c.X, weight, bias))
		return []*ir.Value{fast.SourceGrad(c.DY, weight, conv.source), fast.WeightGrad(c.DY, c.X), custom.ChannelSum(c.DY)}
	}
	if fast, ok := newWinograd(conv); ok {
		y, dx, dWeight := fast.differentiate(c.X, weight, c.DY)
		if bias != nil {
			y = y.Add(perChannel(bias, rank))
		}
		c.Replace(y)
		return []*ir.Value{dx, dWeight, channelSum(c.DY, rank)}
	}
	if weight.Constant() == nil { // the runtime blocks constant weights itself
		c.Replace(conv.blockedForward(c.X, weight, bias))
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
	if !custom.ServesFrozen(c, c.In(1)) {
		return nil
	}
	if fast, ok := newConvolution(c, slidingWindow(c, kernelOf(c)), c.Y).custom(c); ok {
		return []*ir.Value{fast.Forward(c.X, c.In(1), biasOf(c))}
	}
	return nil
}

func (k convolution) custom(c *call) (custom.Conv, bool) {
	w, ok := k.window.custom(c)
	depthwise := k.groups > 1 && k.groups == k.inputs && k.groups == k.outputs
	return custom.Conv{Window: w, Depthwise: depthwise}, ok && (k.groups == 1 || depthwise)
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
	return []*ir.Value{
		conv.forward(dy, c.In(1)),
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
	back := k
	back.window, back.inputs, back.outputs = reversed, k.outputs, k.inputs
	return back.forward(dy, k.reverseWeight(weight))
}

func (k convolution) forward(source, weight *ir.Value) *ir.Value {
	if y := k.blockedForward(source, weight, nil); y != nil {
		return y
	}
	return k.convolve(source, weight, k.groups)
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
	taps := product(k.kernel)
	stack := weight.ReshapeTo(k.groups, k.outputs/k.groups, k.inputs/k.groups, taps).Transpose(0, 2, 1, 3)
	if taps > 1 {
		stack = ir.Op("Slice", stack, ir.Ints(-1), ir.Ints(math.MinInt), ir.Ints(3), ir.Ints(-1))
	}
	return stack.Reshape(shape(k.inputs, k.outputs/k.groups, k.kernel))
}
