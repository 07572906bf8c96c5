package custom

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The operators take images with their channels last. The functions here take and return them as
// ONNX has them, and [Simplify] then removes the transposes between one layer and the next.

var channelsFirstOrder = []int{0, 3, 1, 2}

func channelsLast(images *ir.Value) *ir.Value {
	return images.Transpose(ir.Inverse(channelsFirstOrder)...)
}
func channelsFirst(images *ir.Value) *ir.Value { return images.Transpose(channelsFirstOrder...) }

// ChannelSum adds images along all axes but that of the channels.
func ChannelSum(images *ir.Value) *ir.Value { return ColumnSum(channelsLast(images)) }

// Window is the geometry of a convolution or a pooling in two dimensions, as Conv's attributes give it.
type Window struct{ Kernel, Strides, Dilations, Pads []int }

// Fits reports whether the window is within the operators' limits.
func (w Window) Fits() bool {
	const maxTaps = 1 << 10
	return len(w.Kernel) == 2 && w.Kernel[0]*w.Kernel[1] <= maxTaps
}

func (w Window) node(op string, images *ir.Value, others ...*ir.Value) *ir.Node {
	return newNode(op, append([]*ir.Value{channelsLast(images)}, others...)...).
		With("kernel_shape", w.Kernel).With("strides", w.Strides).With("dilations", w.Dilations).With("pads", w.Pads)
}

// Conv is a convolution of one group, or of a group for each channel.
type Conv struct {
	Window
	Depthwise bool
}

func (k Conv) op(suffix string) string {
	if k.Depthwise {
		return "Depthwise" + suffix
	}
	return "Conv" + suffix
}

// Forward takes a bias, or nil.
func (k Conv) Forward(x, weight, bias *ir.Value) *ir.Value {
	return channelsFirst(k.node(k.op(""), x, weight, bias).Out(0))
}

// MaxPhases is the largest product of strides that SourceGrad serves.
const MaxPhases = 16

// SourceGrad returns the gradient of images of the given height and width, or nil if the strides are too long.
func (k Conv) SourceGrad(dy, weight, size *ir.Value) *ir.Value {
	if k.Strides[0]*k.Strides[1] > MaxPhases {
		return nil
	}
	return channelsFirst(k.node(k.op("SourceGrad"), dy, weight, size).Out(0))
}

// WeightGrad returns the gradient of the weight.
func (k Conv) WeightGrad(dy, x *ir.Value) *ir.Value {
	return k.node(k.op("WeightGrad"), dy, channelsLast(x)).Out(0)
}

// MaxPool returns the maxima of x, which has the given height and width, and its gradient.
func (w Window) MaxPool(x, size, dy *ir.Value) (y, dx *ir.Value) {
	pool := w.node("MaxPool", x)
	return channelsFirst(pool.Out(0)), channelsFirst(w.node("MaxPoolGrad", dy, pool.Out(1), size).Out(0))
}

// BatchNorm differentiates a BatchNormalization of images, and replaces its outputs. A Relu or
// ReLU6 that is the only way from it to the loss joins it, in both passes.
func BatchNorm(c *autodiff.Call, overBatch bool) []*ir.Value {
	x, dy, mean, variance := channelsLast(c.X), c.DY, c.In(3), c.In(4)
	if overBatch {
		moments := newNode("Moments", x)
		mean, variance = moments.Out(0), moments.Out(1)
	}
	inverse := variance.Plus(c.Float("epsilon", 1e-5)).Sqrt().Reciprocal()
	forward := newNode("BatchNorm", x, mean, inverse, c.In(1), c.In(2))
	if clamp := from(dy, "ClampGrad"); clamp != nil && clamp.In(1).Producer.In(0).Source() == c.Y.Source() {
		c.Replace(channelsFirst(forward.Apply(forward.Inputs...).Out(0)), mean, variance)
		forward.Attributes, dy = clamp.Attributes, clamp.In(0)
		clamp.In(1).Become(channelsFirst(forward.Out(0)))
	} else {
		c.Replace(channelsFirst(forward.Out(0)), mean, variance)
	}
	backward := forward.Apply(append(forward.Inputs, channelsLast(dy))...)
	backward.Op = "BatchNormGrad"
	if overBatch {
		backward.With("over_batch", 1)
	}
	return []*ir.Value{channelsFirst(backward.Out(0)), backward.Out(1), backward.Out(2)}
}

// keepChannelsLast serves the layers that follow a convolution where no gradient passes.
func keepChannelsLast(node *ir.Node) {
	if !hadChannelsLast(node.In(0)) || len(node.Outputs) != 1 || node.Out(0).DType != tensor.Float32 {
		return
	}
	var moved *ir.Node
	switch x := channelsLast(node.In(0)); {
	case node.Operator() == "BatchNormalization" && node.Int("training_mode", 0) == 0:
		inverse := node.In(4).Plus(node.Float("epsilon", 1e-5)).Sqrt().Reciprocal()
		moved = newNode("BatchNorm", x, node.In(3), inverse, node.In(1), node.In(2))
	case node.Operator() == "MaxPool" && node.Int("ceil_mode", 0) == 0 && node.Text("auto_pad", "NOTSET") == "NOTSET" &&
		Window{Kernel: node.Ints("kernel_shape")}.Fits():
		moved = node.Apply(x)
		moved.Domain = domain
		moved.Outs(2)
	default:
		return
	}
	moved.Name = node.Name
	node.Out(0).Become(channelsFirst(moved.Out(0)))
}

// extendBatchNorm has a BatchNorm take over the Relu or Clip that alone reads it.
func (s *simplifier) extendBatchNorm(node *ir.Node) {
	low, high, known := 0.0, Unbounded, node.Operator() == "Relu"
	if node.Operator() == "Clip" {
		var highKnown bool
		low, known = node.In(1).ConstFloat()
		high, highKnown = node.In(2).ConstFloat()
		known = known && highKnown && low <= high
	}
	if norm := s.soleProducer(node.In(0), "BatchNorm"); known && norm != nil && !norm.Has("low") {
		s.replace(node, norm, "BatchNorm", norm.Inputs...).With("low", low).With("high", high)
	}
}
