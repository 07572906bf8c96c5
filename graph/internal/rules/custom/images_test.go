package custom_test

import (
	"math"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func (b *bench) pair(options ...int) []int { return []int{b.pick(options...), b.pick(options...)} }

func (b *bench) images(channels int) *ir.Value {
	return b.normal(b.between(1, 4), channels, b.between(9, 30), b.between(9, 30))
}

func (b *bench) conv(x *ir.Value, outputs, inputs int) *ir.Value {
	kernel, pads := b.pair(1, 2, 3, 5), append(b.pair(0, 1, 3), b.pair(0, 1, 3)...)
	strides, dilations := b.pair(1, 1, 2, 3), b.pair(1, 1, 2)
	switch b.between(0, 3) {
	case 0:
		kernel, pads, strides = []int{1, 1}, make([]int, 4), slices.Repeat([]int{b.pick(1, 1, 2)}, 2)
	case 1:
		kernel, dilations, strides = []int{3, 3}, []int{1, 1}, slices.Repeat([]int{b.pick(1, 1, 2)}, 2)
	}
	b.Log(x.Shape, outputs, kernel, strides, dilations, pads)
	return ir.Op("Conv", x, b.normal(outputs, inputs, kernel[0], kernel[1]), b.normal(outputs)).
		With("strides", strides).With("dilations", dilations).With("pads", pads)
}

func TestConvolutions(t *testing.T) {
	rounds(t, 60, func(b *bench) {
		inputs := b.pick(1, 3, 16, 35, 64, 130)
		b.agrees(b.conv(b.images(inputs), b.pick(2, 16, 40, 64, 81), inputs), "Conv", "ConvSourceGrad", "ConvWeightGrad")
	})
}

func TestConvolutionsByWinogradsMethod(t *testing.T) {
	rounds(t, 16, func(b *bench) {
		inputs, outputs := b.pick(16, 35, 64, 130), b.pick(17, 32, 49, 80)
		x := b.normal(b.between(2, 5), inputs, b.between(15, 40), b.between(15, 40))
		y := ir.Op("Conv", x, b.normal(outputs, inputs, 3, 3), b.normal(outputs))
		b.agrees(y.With("pads", append(b.pair(0, 1, 3), b.pair(0, 1, 3)...)), "Conv")
	})
}

func TestDepthwiseConvolutions(t *testing.T) {
	rounds(t, 30, func(b *bench) {
		channels := b.pick(2, 16, 35, 96, 130)
		b.agrees(b.conv(b.images(channels), channels, 1).With("group", channels), "Depthwise", "DepthwiseSourceGrad", "DepthwiseWeightGrad")
	})
}

func TestMaxPoolsWithTies(t *testing.T) {
	rounds(t, 30, func(b *bench) {
		x := b.images(b.pick(1, 16, 35, 64))
		for i, value := range x.Example.Float32s() {
			x.Example.Float32s()[i] = float32(math.Round(float64(value)))
		}
		y := ir.Op("MaxPool", x).With("kernel_shape", b.pair(2, 3)).With("strides", b.pair(1, 2, 3, 5)).With("dilations", b.pair(1, 1, 2))
		b.agrees(y.With("pads", append(b.pair(0, 1), b.pair(0, 1)...)), "MaxPool", "MaxPoolGrad")
	})
}

// The runtime pools such an image, and PaddleOCR's classifier relies on that.
func TestAPoolingWindowMayOverhangTheImage(t *testing.T) {
	b := newBench(t, 0)
	x := b.input(tensor.MustNew([]float32{1, 2, 4, 3}, 1, 1, 1, 4))
	y, dx := custom.Window{Kernel: []int{2, 2}, Strides: []int{2, 2}, Dilations: []int{1, 1}, Pads: make([]int, 4)}.
		MaxPool(x, ir.Ints(1, 4), b.input(tensor.MustNew([]float32{5, 6}, 1, 1, 1, 2)))
	b.must(gradcheck.Close(b.evaluate(y), b.evaluate(ir.Op("MaxPool", x).With("kernel_shape", []int{2, 2}).With("strides", []int{2, 2})), 0))
	b.must(gradcheck.Close(b.evaluate(dx), tensor.MustNew([]float32{0, 5, 6, 0}, 1, 1, 1, 4), 0))
}

func (b *bench) batchNorm(x *ir.Value, channels int) *ir.Value {
	mean, variance := ir.Const(b.noise(channels)), ir.Floats(slices.Repeat([]float64{1.5}, channels)...)
	return ir.Op("BatchNormalization", x, b.normal(channels), b.normal(channels), mean, variance)
}

func relu6(x *ir.Value) *ir.Value { return ir.Op("Clip", x, ir.Float(0), ir.Float(6)) }

func TestBatchNormTakesInItsActivation(t *testing.T) {
	for name, c := range map[string]struct {
		after      func(*ir.Value) *ir.Value
		wantClamps int
	}{
		"nothing":       {func(y *ir.Value) *ir.Value { return y }, 0},
		"relu":          {func(y *ir.Value) *ir.Value { return ir.Op("Relu", y) }, 0},
		"relu6":         {relu6, 0},
		"relu and skip": {func(y *ir.Value) *ir.Value { return ir.Op("Relu", y).Add(y) }, 1},
		"relu of a sum": {func(y *ir.Value) *ir.Value { return ir.Op("Relu", y.Plus(1)) }, 1},
		"relu and gate": {func(y *ir.Value) *ir.Value { return ir.Op("Relu", y).Add(y.Less(ir.Float(-1)).Float()) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			rounds(t, 6, func(b *bench) {
				if b.mode.Training = b.pick(0, 1, 1) == 1; b.mode.Training {
					b.mode.BatchNorm = autodiff.BatchNormTraining
				}
				channels := b.pick(3, 16, 70)
				y := c.after(b.batchNorm(b.images(channels).Scale(3), channels))
				if got := b.agrees(y, "BatchNorm", "BatchNormGrad")["onnxtrain.ClampGrad"]; got != c.wantClamps {
					b.Errorf("got %d passes for the activation's gradient, want %d", got, c.wantClamps)
				}
			})
		})
	}
}

func TestMomentsSurviveALargeMean(t *testing.T) {
	b := newBench(t, 0)
	x := b.normal(50_000, 3)
	var sum, squares [3]float64
	for i := range x.Example.Float32s() {
		x.Example.Float32s()[i] += 1e4
		deviation := x.Example.At(i) - 1e4
		sum[i%3] += deviation / 50_000
		squares[i%3] += deviation * deviation / 50_000
	}
	moments := node("Moments", x).Outs(2)
	g := b.graphOf(moments[0])
	g.Outputs = append(g.Outputs, ir.Output{Name: "variance", Value: moments[1]})
	got := b.run(g, b.examples())
	for i := range 3 {
		if math.Abs(got["y"].At(i)-1e4-sum[i]) > 1e-3 || math.Abs(got["variance"].At(i)-(squares[i]-sum[i]*sum[i])) > 1e-5 {
			t.Errorf("got the mean %v and variance %v, want %v and %v", got["y"].At(i), got["variance"].At(i), 1e4+sum[i], squares[i]-sum[i]*sum[i])
		}
	}
}

func TestImagesKeepTheirChannelsLastBetweenLayers(t *testing.T) {
	b := newBench(t, 0)
	b.mode = autodiff.Mode{Training: true, BatchNorm: autodiff.BatchNormTraining}
	conv := func(x *ir.Value) *ir.Value {
		return ir.Op("Conv", x, b.normal(8, 8, 3, 3)).With("pads", []int{1, 1, 1, 1})
	}
	skip := relu6(b.batchNorm(conv(b.normal(2, 8, 6, 6)), 8))
	y := ir.Op("MaxPool", conv(ir.Op("Relu", conv(skip).Add(skip)))).With("kernel_shape", []int{2, 2})
	if got := b.agrees(y)["Transpose"]; got > 5 {
		t.Errorf("got %d transposes, want only those of x, y and their gradients", got)
	}
}

// Results of 2 MB or more are written past the caches, by other instructions.
func TestLargeResultsAreStreamed(t *testing.T) {
	b := newBench(t, 0)
	b.mode = autodiff.Mode{Training: true, BatchNorm: autodiff.BatchNormTraining}
	conv := func(x *ir.Value, inputs, side int) *ir.Value {
		return ir.Op("Conv", x, b.normal(16, inputs, side, side)).With("pads", slices.Repeat([]int{side / 2}, 4))
	}
	x := b.normal(1, 16, 181, 183)
	pooled := ir.Op("MaxPool", x).With("kernel_shape", []int{1, 2}).With("pads", []int{0, 0, 0, 1})
	y := b.batchNorm(conv(conv(conv(ir.Op("Relu", pooled), 16, 1), 16, 3), 1, 3).With("group", 16), 16)
	b.agrees(y, "Conv", "Depthwise", "BatchNormGrad", "MaxPoolGrad", "ClampGrad")
}
