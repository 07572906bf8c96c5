package custom_test

import (
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// Tests whose names start with TestSmall are those that .ci/arm64 can afford under emulation.

func TestSmallImagesGoThroughEveryKernel(t *testing.T) {
	b := newBench(t, 0)
	b.mode = autodiff.Mode{Training: true, BatchNorm: autodiff.BatchNormTraining}
	conv := func(x *ir.Value, outputs, inputs, side int) *ir.Value {
		return ir.Op("Conv", x, b.normal(outputs, inputs, side, side)).With("pads", []int{side / 2, side / 2, side / 2, side / 2})
	}
	y := conv(b.normal(1, 3, 31, 37), 33, 3, 3).With("strides", []int{2, 2})
	y = conv(y, 35, 33, 3) // by Winograd's method
	y = conv(relu6(b.batchNorm(y, 35)), 35, 1, 3).With("group", 35).With("strides", []int{2, 1})
	y = ir.Op("MaxPool", conv(y, 18, 35, 1)).With("kernel_shape", []int{3, 3}).With("strides", []int{2, 2})
	b.agrees(y, "ConvSourceGrad", "ConvWeightGrad", "DepthwiseSourceGrad", "DepthwiseWeightGrad", "BatchNormGrad", "MaxPoolGrad")
}

func TestSmallRowsGoThroughEveryKernel(t *testing.T) {
	b := newBench(t, 0)
	y := ir.Op("LayerNormalization", b.normal(3, 23, 21), b.normal(21), b.normal(21))
	y = ir.Op("Gelu", y.MatMul(b.normal(21, 270)).Add(b.normal(270)).Scale(0.2)).MatMul(b.normal(270, 10)).Scale(0.1)
	b.agrees(ir.Op("Softmax", y.MatMul(b.normal(3, 10, 7))), "RowNormGrad", "Linear", "MatMul", "SoftmaxGrad")
}

func TestSmallHeadsGoThroughEveryKernel(t *testing.T) {
	b := newBench(t, 0)
	x := b.heads(1, 2, 13, 22)
	angles := func() *ir.Value { return ir.Const(b.noise(1, 1, 13, 22)) }
	q := x.Mul(angles()).Add(ir.Concat(-1, x.Slice(3, 11, 22).Neg(), x.Slice(3, 0, 11)).Mul(angles()))
	y := attend(scoresOf(q.Scale(0.2), b.heads(1, 2, 19, 22)), b.heads(1, 2, 19, 7))
	b.agrees(y.Mul(y.Sigmoid()), "Rotary", "AttentionGrad", "SwishGrad")
}
