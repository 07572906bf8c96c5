package layers_test

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var quantizedCases = gradcheck.Cases{
	"QuantizeLinear":                 func(d *draw) *ir.Value { return saturating(d, ir.NewNode) },
	"com.microsoft.QuantizeLinear":   func(d *draw) *ir.Value { return saturating(d, microsoft) },
	"com.microsoft.DequantizeLinear": func(d *draw) *ir.Value { return saturating(d, microsoft) },
	"DequantizeLinear": func(d *draw) *ir.Value {
		x := d.Weight(d.Batch(), 4)
		block := pick(d, 0, 2)
		scales := d.Constant(0.02, 0.03, 4)
		if block > 0 {
			x, scales = d.Weight(3, 4), d.Constant(0.02, 0.03, 3, 2)
		}
		d.Unrounded = x
		q := ir.Op("QuantizeLinear", x, scales).With("block_size", block).With("output_dtype", tensor.Int8)
		return ir.Op("DequantizeLinear", q, scales).With("block_size", block)
	},
	"DynamicQuantizeLinear": func(d *draw) *ir.Value {
		x := d.Weight(d.Batch(), 3, 2)
		q := dynamic(x)
		d.Unrounded = x.Transpose(0, 2, 1)
		return ir.Op("DequantizeLinear", q[0].Transpose(0, 2, 1), q[1], q[2])
	},
	"MatMulInteger": func(d *draw) *ir.Value {
		x, w := d.WeightIn(-0.5, 2, d.Batch(), d.Size(2, 3), 4), drawIntegers(d, 4, 3)
		q := dynamic(x)
		d.Unrounded = x.MatMul(w.floats())
		return ir.Op("MatMulInteger", q[0], w.values, q[2], w.zero).Float().Mul(q[1].Mul(w.scale))
	},
	"MatMulInteger/right factor": func(d *draw) *ir.Value {
		a, b := d.Data(-0.5, 2, d.Batch(), 2, 4), d.WeightIn(-0.5, 2, pick(d, []int{d.Batch(), 4, 3}, []int{4, 3})...)
		p, q := dynamic(a), dynamic(b)
		d.Unrounded = ir.Op("DequantizeLinear", p...).MatMul(b)
		return ir.Op("MatMulInteger", p[0], q[0], p[2], q[2]).Float().Mul(p[1].Mul(q[1]))
	},
	"ConvInteger": func(d *draw) *ir.Value {
		x, w, strides := d.WeightIn(-0.5, 2, d.Batch(), 2, 5, d.Size(4, 5)), drawIntegers(d, 3, 2, 3, 3), d.Ints(2, 1, 2)
		q, pads := dynamic(x), d.Ints(4, 0, 1)
		d.Unrounded = ir.Op("Conv", x, w.floats()).With("strides", strides).With("pads", pads)
		return ir.Op("ConvInteger", q[0], w.values, q[2], w.zero).With("strides", strides).With("pads", pads).Float().Mul(q[1].Mul(w.scale))
	},
	"com.microsoft.DynamicQuantizeMatMul": func(d *draw) *ir.Value {
		x, w, bias := d.WeightIn(-0.5, 2, d.Batch(), 2, 4), drawIntegers(d, 4, 3), d.Weight(3)
		d.Unrounded = x.MatMul(w.floats()).Add(bias)
		return microsoft("DynamicQuantizeMatMul", x, w.values, w.scale, w.zero, bias).Out(0)
	},
	"com.microsoft.MatMulIntegerToFloat": func(d *draw) *ir.Value {
		x, w, bias := d.WeightIn(-0.5, 2, d.Batch(), 2, 4), drawIntegers(d, 4, 3), d.Weight(3)
		q := dynamic(x)
		d.Unrounded = x.MatMul(w.floats()).Add(bias)
		return microsoft("MatMulIntegerToFloat", q[0], w.values, q[1], w.scale, q[2], w.zero, bias).Out(0)
	},
	"com.microsoft.MatMulNBits":             func(d *draw) *ir.Value { return packedProduct(d, pick(d, 4, 8, 2)).Out(0) },
	"com.microsoft.MatMulNBits/zero points": packedProductWithZeros,
}

// saturating quantises to a range that leaves out some of the values.
func saturating(d *draw, node func(string, ...*ir.Value) *ir.Node) *ir.Value {
	const step, zero = 0.01, 100
	x, scale, zeroPoint := d.Weight(d.Batch(), 3), ir.Float(step), ir.Const(tensor.Scalar[uint8](zero))
	d.Unrounded = ir.Op("Clip", x, ir.Float(-zero*step), ir.Float((255-zero)*step))
	return node("DequantizeLinear", node("QuantizeLinear", x, scale, zeroPoint).Out(0), scale, zeroPoint).Out(0)
}

func dynamic(x *ir.Value) []*ir.Value { return ir.NewNode("DynamicQuantizeLinear", x).Outs(3) }

// integers is a quantised weight. A matrix may have a scale and a zero point for each column.
type integers struct{ values, scale, zero *ir.Value }

func drawIntegers(d *draw, shape ...int) integers {
	var columns []int
	if len(shape) == 2 && d.Bool() {
		columns = shape[1:]
	}
	return integers{drawBytes(d, 100, shape...), d.Constant(0.01, 0.02, columns...), drawBytes(d, 40, columns...)}
}

func (w integers) floats() *ir.Value { return w.values.Float().Sub(w.zero.Float()).Mul(w.scale) }

func drawBytes(d *draw, highest int, shape ...int) *ir.Value {
	values := make([]uint8, tensor.Elements(shape))
	for i := range values {
		values[i] = uint8(d.Int(0, highest))
	}
	return ir.Const(tensor.MustNew(values, shape...))
}

// packedProduct draws a layer of three outputs and three blocks, the last of which may be short.
func packedProduct(d *draw, bits int) *ir.Node {
	const block = 16
	inputs := pick(d, 3*block, 3*block-5)
	x := d.Weight(pick(d, []int{d.Batch(), inputs}, []int{d.Batch(), d.Size(1, 2), inputs})...)
	scales := d.Constant(-0.02, 0.02, pick(d, []int{9}, []int{3, 3})...)
	return microsoft("MatMulNBits", x, drawBytes(d, 255, 3, 3, block*bits/8), scales, nil, nil, maybeWeight(d, 3)).
		With("K", inputs).With("N", 3).With("bits", bits).With("block_size", block)
}

func packedProductWithZeros(d *draw) *ir.Value {
	bits := pick(d, 4, 8, 2, 4)
	node := packedProduct(d, bits)
	if node.Inputs[3] = drawBytes(d, 255, 3, (3*bits+7)/8); bits == 4 && d.Bool() {
		node.Inputs[3] = d.Constant(0, 15, 3, 3)
	}
	return node.Out(0)
}
