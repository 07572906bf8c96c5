package custom_test

import (
	"math"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func node(op string, inputs ...*ir.Value) *ir.Node {
	n := ir.NewNode(op, inputs...)
	n.Domain = "onnxtrain"
	return n
}

func TestLayersOfRows(t *testing.T) {
	rounds(t, 12, func(b *bench) {
		width := b.pick(5, 16, 100, 384)
		y := ir.Op("LayerNormalization", b.normal(b.between(1, 8), b.between(1, 200), width), b.normal(width), b.normal(width))
		b.agrees(ir.Op("Softmax", ir.Op("Gelu", y)), "RowNormGrad", "Gelu", "SoftmaxGrad")
	})
}

func TestGeluMatchesFloat64(t *testing.T) {
	b := newBench(t, 0)
	points := []float32{0, 1e-30, 1e30, -1e30}
	for x := -15.0; x < 15; x += 0.001 {
		points = append(points, float32(x))
	}
	y, slope := custom.Gelu(b.input(tensor.Vector(points...)))
	got := b.evaluate(ir.Concat(0, y, slope))
	for i, point := range points {
		x := float64(point)
		below := math.Erfc(-x/math.Sqrt2) / 2
		if want := x * below; !(math.Abs(got.At(i)-want) <= 4e-7*math.Abs(x)) {
			t.Fatalf("at %v: got %v, want %v", x, got.At(i), want)
		}
		if want := below + x*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi); !(math.Abs(got.At(len(points)+i)-want) <= 4e-7) {
			t.Fatalf("at %v: got the slope %v, want %v", x, got.At(len(points)+i), want)
		}
	}
}

// A step is refused by its loss and gradient, so no operator may turn NaN into a number.
func TestNaNSpreads(t *testing.T) {
	b := newBench(t, 0)
	x, unit := b.input(tensor.MustNew([]float32{1, float32(math.NaN()), 2}, 1, 1, 3, 1)), ir.Floats(1)
	gelu, slope := custom.Gelu(x)
	for name, y := range map[string]*ir.Value{
		"Gelu":      gelu,
		"its slope": slope,
		"Swish":     node("Swish", x).With("alpha", 1.0).Out(0),
		"RowNorm":   node("RowNorm", x, unit).With("epsilon", 1.0).Out(0),
		"ClampGrad": custom.ClampGrad(x, x, 0, 6),
		"MaxPool":   node("MaxPool", x).With("kernel_shape", []int{1, 3}).Outs(2)[0],
		"BatchNorm": node("BatchNorm", x, unit, unit, unit, unit).With("low", 0.0).With("high", 6.0).Out(0),
	} {
		if got := b.evaluate(y.SumAll()).At(0); !math.IsNaN(got) {
			t.Errorf("%s gives %v", name, got)
		}
	}
}

// A model may name the operators itself, so they trust neither shapes nor attributes.
func TestMisfitsAreErrors(t *testing.T) {
	b := newBench(t, 0)
	images, vector := b.normal(1, 4, 4, 2), b.normal(3)
	windowed := func(op string, inputs ...*ir.Value) *ir.Node {
		return node(op, inputs...).With("kernel_shape", []int{2, 2})
	}
	attention := func(inputs ...*ir.Value) *ir.Node { return node("Attention", append(inputs, ir.Float(1))...) }
	for _, c := range []struct {
		y    *ir.Value
		want string
	}{
		{custom.Linear(images, vector, false, false), "not a matrix"},
		{custom.Linear(images, b.normal(3, 2), false, false), "inner sizes"},
		{node("Linear", images, b.normal(2, 2), vector).Out(0), "size does not fit"},
		{node("LinearAdd", images, b.normal(2, 2), nil, vector).Out(0), "shapes differ"},
		{node("LinearSums", images, images).Outs(2)[0], "not a matrix"},
		{node("LinearSums", b.normal(2, 2), b.normal(3, 2)).Outs(2)[0], "inner sizes"},
		{custom.MatMul(images, images), "inner sizes"},
		{custom.MatMul(vector, images), "not a stack"},
		{custom.MatMul(images, b.normal(3, 2, 2)), "broadcast"},
		{custom.MatMul(images, images).With("right_order", []int{0, 1, 3}), "order does not fit"},
		{custom.MatMul(images, images).With("right_order", []int{0, 3, 1, 2}), "not a stack"},
		{custom.MatMul(images, b.normal(2, 2)).With("result_order", []int{0, 1, 2, 9}), "order does not fit"},
		{custom.ColumnSum(b.normal(1, 1, 1, 1, 1, 1, 1, 1, 1)), "too many dimensions"},
		{custom.SoftmaxGrad(images, vector), "shapes differ"},
		{node("RowNorm", images, vector).Out(0), "size does not fit"},
		{attention(images, images, images, nil).With("packed", 1).Out(0), "three equal parts"},
		{node("RowNormGrad", images, b.normal(2), vector).Outs(3)[0], "shapes differ"},
		{node("Swish", images, vector).Out(0), "shapes differ"},
		{attention(images, b.normal(1, 4, 4, 3), images, nil).Out(0), "inner sizes"},
		{attention(images, images, b.normal(1, 4, 5, 2), nil).Out(0), "inner sizes"},
		{attention(images, images, images, b.normal(4, 3)).Out(0), "mask does not fit"},
		{attention(images, images, images, b.normal(3, 4, 4)).Out(0), "do not broadcast"},
		{attention(b.normal(4, 2), images, images, nil).Out(0), "too few dimensions"},
		{attention(images, images, images, nil).With("group", 2).Out(0), "do not broadcast"},
		{attention(images, images, images, nil).With("group", 0).Out(0), "out of range"},
		{attention(images, images, images, nil).With("key_order", []int{0, 1, 3, 2}).Out(0), "not a stack of heads"},
		{node("AttentionGrad", images, images, images, nil, ir.Float(1), vector).Outs(3)[0], "shapes differ"},
		{node("Rotary", images, images, b.normal(3, 2)).Out(0), "angles do not fit"},
		{node("Rotary", b.normal(2, 3), images, images).Out(0), "odd size"},
		{node("BatchNorm", images, vector, vector, vector, vector).Out(0), "size does not fit"},
		{node("Conv", images, images).Out(0), "out of range"},
		{windowed("Conv", images, b.normal(1, 2, 2, 2)).With("strides", []int{0, 1}).Out(0), "out of range"},
		{windowed("Conv", images, b.normal(1, 2, 2, 2)).With("pads", []int{-1, 0, 0, 0}).Out(0), "out of range"},
		{windowed("Conv", images, b.normal(1, 2, 2, 2)).With("dilations", []int{4, 1}).Out(0), "larger than the padded image"},
		{windowed("Conv", vector, images).Out(0), "4 dimensions"},
		{windowed("Conv", images, images).Out(0), "fit the window"},
		{windowed("Conv", images, b.normal(1, 3, 2, 2)).Out(0), "fit the channels"},
		{windowed("ConvSourceGrad", images, b.normal(3, 2, 2, 2), ir.Ints(5, 5)).Out(0), "fit the channels"},
		{windowed("ConvSourceGrad", images, b.normal(2, 2, 2, 2), ir.Ints(9, 5)).Out(0), "fit the window"},
		{windowed("ConvWeightGrad", images, images).Out(0), "fit the window"},
		{windowed("Depthwise", images, vector).Out(0), "size does not fit"},
		{windowed("DepthwiseWeightGrad", images, b.normal(1, 5, 5, 3)).Out(0), "channels"},
		{windowed("MaxPoolGrad", images, images, ir.Ints(5)).Out(0), "size does not fit"},
		{windowed("MaxPoolGrad", images, vector, ir.Ints(5, 5)).Out(0), "shapes differ"},
	} {
		if _, err := b.try(b.graphOf(c.y), 1, b.examples()); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got the error %v, want one that says %q", c.y.Producer.Op, err, c.want)
		}
	}
}

func TestFrozenImagesKeepTheirChannelsLast(t *testing.T) {
	rounds(t, 4, func(b *bench) {
		frozen := func(shape ...int) *ir.Value { return ir.Const(b.noise(shape...)) }
		y := ir.Op("Conv", frozen(2, 3, 9, 8), frozen(19, 3, 3, 3))
		y = ir.Op("BatchNormalization", y, frozen(19), frozen(19), frozen(19), frozen(19).Exp()).With("epsilon", 0.1)
		y = []*ir.Value{ir.Op("Relu", y), ir.Op("Clip", y, ir.Float(-1), ir.Float(6))}[b.between(0, 1)]
		y = ir.Op("MaxPool", y).With("kernel_shape", []int{3, 2})
		if b.pick(0, 1) == 1 {
			y.With("strides", []int{2, 1}).With("pads", []int{1, 0, 2, 1})
		}
		b.lacks(b.agrees(y.Mul(b.normal(1)), "Conv", "BatchNorm", "MaxPool"), "Relu", "Clip")
	})
}

func TestFrozenLayersUseTheOperators(t *testing.T) {
	b := newBench(t, 0)
	frozen := func(shape ...int) *ir.Value { return ir.Const(b.noise(shape...)) }
	y := ir.Op("Conv", frozen(2, 3, 6, 6), frozen(4, 3, 3, 3), frozen(4))
	y = ir.Op("Gelu", y.MatMul(frozen(5, 4).Transpose(1, 0))).ReshapeTo(2, -1)
	y = y.Mul(ir.Op("Erf", y.Div(ir.Float(math.Sqrt2))).Plus(1)).Scale(0.5)
	y = ir.Op("Gemm", y, frozen(80, 7), frozen(7)).With("alpha", 0.5).With("beta", 2.0)
	counts := ir.Ints(1, 2, 3, 4).ReshapeTo(2, 2)
	if got := b.agrees(counts.MatMul(counts).Float().MatMul(y).Mul(b.normal(7)), "Conv", "LinearGelu", "Gelu")["onnxtrain.Linear"]; got < 1 {
		t.Error("the Gemm is not a custom product")
	}
}
