// Package blocked calls the fastest kernels that ONNX Runtime has on x86. They work on a private
// layout, in which a few channels lie side by side: [batch, channels/block, height, width, block].
//
// The runtime's optimiser uses them only for convolutions with constant weights. Gradient rules
// call them directly, reorder the weights in the graph, and keep a standard form for when [Size]
// is 0. A blocked tensor reports the shape [batch, channels, height, width].
package blocked

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// ChannelMultiple is what the channels must be a multiple of for [From] to take them.
const ChannelMultiple = 4

// Size returns the runtime's block size. It is 0 if there is no blocked layout, or if the graph
// is not meant for the CPU.
func Size(c *autodiff.Call) int {
	ctx, runtime := c.Runtime()
	if placed, ok := runtime.(interface{ Provider() string }); ok && placed.Provider() != "CPU" {
		return 0
	}
	probe := From(ir.Full(ir.Ints(1, ChannelMultiple, 1, 1), 0))
	model, _, err := ir.Encode(&ir.Graph{Outputs: []ir.Output{{Name: "blocked", Value: probe}}}, 0)
	if err != nil {
		return 0
	}
	outputs, err := runtime.Run(ctx, model, nil)
	if err != nil || outputs["blocked"].Len() <= ChannelMultiple {
		return 0
	}
	return outputs["blocked"].Len()
}

// From reorders images, and fills their last block with zeros.
func From(images *ir.Value) *ir.Value { return op("ReorderInput", images) }

// Plain undoes [From].
func Plain(images *ir.Value, channels int) *ir.Value {
	return op("ReorderOutput", images).With("channels", channels)
}

// Conv takes the attributes of the standard Conv. Dense weights lie as [outputs/block,
// inputs/block, taps, block of inputs, block of outputs], and depthwise ones like an image.
func Conv(images, weight, bias *ir.Value) *ir.Value { return op("Conv", images, weight, bias) }

func op(name string, inputs ...*ir.Value) *ir.Value {
	node := ir.NewNode(name, inputs...)
	node.Domain = "com.microsoft.nchwc"
	return node.Out(0)
}
