package layers

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/blocked"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func (k convolution) canBlock() bool {
	_, fixedPads := k.pads()
	return k.block() > 0 && k.rank() == 2 && fixedPads
}

func (k convolution) blocksDepthwise() bool {
	return k.canBlock() && k.groups == k.inputs && k.groups == k.outputs && k.groups%blocked.ChannelMultiple == 0
}

// blocksDense leaves out pointwise kernels, which are plain matrix products already, and small
// maps, where reordering the weights costs more than it saves.
func (k convolution) blocksDense() bool {
	const fewestPositions = 1024
	return k.canBlock() && k.groups == 1 && product(k.kernel) > 1 && k.positions*k.batch >= fewestPositions &&
		k.outputs%k.block() == 0 && (k.inputs%k.block() == 0 || k.inputs < k.block())
}

func (k convolution) wholeBlocks(channels int) int {
	return (channels + k.block() - 1) / k.block() * k.block()
}

// blockedForward returns nil if the convolution has no blocked form. The bias may be nil.
func (k convolution) blockedForward(x, weight, bias *ir.Value) *ir.Value {
	if !k.blocksDepthwise() && !k.blocksDense() {
		return nil
	}
	taps, outputs, groups := product(k.kernel), k.wholeBlocks(k.outputs), 1
	// As an image whose channels are the outputs, the weights reorder to [outputs/block, inputs, taps, block].
	weight = blocked.From(weight.ReshapeTo(1, k.outputs, -1, taps))
	switch {
	case k.blocksDepthwise():
		x, groups = blocked.From(x), outputs
	case k.inputs >= k.block(): // fewer inputs are read as they are
		x, weight = blocked.From(x), weight.ReshapeTo(-1, k.block(), taps, k.block()).Transpose(0, 2, 1, 3)
	}
	if bias != nil && outputs > k.outputs {
		bias = ir.Op("Pad", bias, ir.Ints(0, outputs-k.outputs))
	}
	pads, _ := k.pads()
	y := blocked.Conv(x, weight.Reshape(shape(outputs, k.inputs/k.groups, k.kernel)), bias).
		With("kernel_shape", k.kernel).With("strides", k.strides).With("dilations", k.dilations).With("pads", pads).With("group", groups)
	return blocked.Plain(y, k.outputs)
}

// blockedWeightGradient convolves each example with its own dy as the kernel, which is in the
// layout of depthwise weights already. A node has a fixed number of groups, so it loops over the batch.
func (k convolution) blockedWeightGradient(source, dy *ir.Value) *ir.Value {
	channels := k.wholeBlocks(k.outputs)
	argument := func() *ir.Value { return ir.Input("example", tensor.Float32, repeated(tensor.Dynamic, 4)) }
	image, kernel := argument(), argument()
	pads, _ := k.pads()
	taps := blocked.Conv(image, kernel, nil).
		With("strides", k.dilations).With("dilations", k.strides).With("pads", pads).With("group", channels)
	body := ir.NewBody([]*ir.Value{image, kernel}, []*ir.Value{taps.Like(argument())})

	each := ir.Op("Scan", blocked.From(source).Unsqueeze(1), blocked.From(dy).Unsqueeze(2)).With("body", body).With("num_scan_inputs", 2)
	return k.trimTaps(blocked.Plain(each.Sum(0), k.outputs))
}
