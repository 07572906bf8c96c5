package layers_test

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

var poolCases = gradcheck.Cases{
	"MaxPool":       func(d *draw) *ir.Value { return slidingPool(d, "MaxPool").With("storage_order", d.Int(0, 1)) },
	"MaxPool/tiled": func(d *draw) *ir.Value { return tiledPool(d, "MaxPool") },
	"MaxPool/afterRelu": func(d *draw) *ir.Value {
		y := tiledPool(d, "MaxPool")
		y.Producer.Inputs[0] = ir.Op("Relu", y.Producer.In(0).Plus(-1.03))
		return y
	},
	"MaxPool/automatic": func(d *draw) *ir.Value { return automaticPool(d, "MaxPool") },

	"AveragePool": func(d *draw) *ir.Value {
		return slidingPool(d, "AveragePool").With("count_include_pad", d.Int(0, 1))
	},
	"AveragePool/tiled": func(d *draw) *ir.Value { return tiledPool(d, "AveragePool") },
	"AveragePool/automatic": func(d *draw) *ir.Value {
		return automaticPool(d, "AveragePool").With("count_include_pad", d.Int(0, 1))
	},

	"LpPool":           func(d *draw) *ir.Value { return slidingPool(d, "LpPool").With("p", d.Int(1, 3)) },
	"LpPool/tiled":     func(d *draw) *ir.Value { return tiledPool(d, "LpPool") },
	"LpPool/automatic": func(d *draw) *ir.Value { return automaticPool(d, "LpPool") },

	"MaxPool/ceil":     func(d *draw) *ir.Value { return ceilPool(d, "MaxPool") },
	"LpPool/ceil":      func(d *draw) *ir.Value { return ceilPool(d, "LpPool") },
	"AveragePool/ceil": func(d *draw) *ir.Value { return ceilPool(d, "AveragePool") },
	"MaxPool/dilatedSame": func(d *draw) *ir.Value {
		y := ir.Op("MaxPool", d.Weight(d.Batch(), 2, 7, 7)).With("kernel_shape", []int{3, 3}).With("dilations", []int{2, 2})
		return ir.Op("Conv", y.With("auto_pad", "SAME_UPPER"), d.Weight(2, 2, 2, 2))
	},
	"MaxPool/afterPad": func(d *draw) *ir.Value {
		padded := ir.Op("Pad", d.WeightIn(-2, -1, d.Batch(), 2, 5, 5), ir.Ints(0, 0, 1, 1, 0, 0, 1, 1))
		return ir.Op("MaxPool", padded).With("kernel_shape", []int{3, 3}).With("strides", []int{2, 2})
	},

	"GlobalAveragePool": func(d *draw) *ir.Value { return globalPool(d, "GlobalAveragePool") },
	"GlobalMaxPool":     func(d *draw) *ir.Value { return globalPool(d, "GlobalMaxPool") },
	"GlobalLpPool":      func(d *draw) *ir.Value { return globalPool(d, "GlobalLpPool").With("p", d.Int(1, 3)) },

	"MaxUnpool": func(d *draw) *ir.Value {
		// With a stride of 1 the indices repeat.
		stride := pick(d, 2, 1)
		window := func(n *ir.Node) *ir.Node {
			return n.With("kernel_shape", []int{2, 2}).With("strides", []int{stride, stride})
		}
		x := d.Data(-1, 1, d.Batch(), 2, 4, 6)
		indices := window(ir.NewNode("MaxPool", x)).Outs(2)[1]
		values := d.Weight(d.Batch(), 2, 2/stride+1, 4/stride+1)
		return window(ir.NewNode("MaxUnpool", values, indices, maybe(d, x.Dims))).Out(0)
	},
}

func pool(d *draw, op string) (y *ir.Value, kernel []int) {
	rank := pick(d, 2, 1, 3, 2)
	kernel = d.Ints(rank, 1, 3)
	x := d.Weight(image(d, d.Size(1, 2), rank, 5, 8-rank)...)
	return ir.Op(op, x).With("kernel_shape", kernel), kernel
}

func slidingPool(d *draw, op string) *ir.Value {
	y, kernel := pool(d, op)
	rank := len(kernel)
	pads := make([]int, 2*rank)
	for i := range pads {
		pads[i] = d.Int(0, kernel[i%rank]-1)
	}
	if d.Bool() {
		y.With("dilations", d.Ints(rank, 1, 2))
	}
	return y.With("pads", pads).With("strides", d.Ints(rank, 1, 3)).With("ceil_mode", d.Int(0, 1))
}

func tiledPool(d *draw, op string) *ir.Value {
	y, kernel := pool(d, op)
	return y.With("strides", kernel).With("ceil_mode", d.Int(0, 1))
}

func automaticPool(d *draw, op string) *ir.Value {
	y, kernel := pool(d, op)
	strides := make([]int, len(kernel))
	for i := range strides {
		strides[i] = d.Int(1, kernel[i]) // the runtime refuses longer ones
	}
	if op == "MaxPool" {
		y.With("dilations", d.Ints(len(kernel), 1, 2))
	}
	return y.With("strides", strides).With("auto_pad", pick(d, "SAME_UPPER", "SAME_LOWER", "VALID")).With("ceil_mode", d.Int(0, 1))
}

// ceilPool draws a pool of fixed sizes whose last window would start past the input, before a layer
// whose gradient depends on the size of the result.
func ceilPool(d *draw, op string) *ir.Value {
	type geometry struct {
		size, kernel, stride, dilation, pad int
		automatic                           string
	}
	g := pick(d, geometry{7, 2, 2, 1, 1, ""}, geometry{6, 1, 3, 1, 0, ""}, geometry{6, 2, 3, 1, 0, "VALID"},
		geometry{8, 2, 4, 2, 0, ""}, geometry{5, 3, 3, 1, 1, ""}, geometry{6, 2, 3, 1, 0, "SAME_UPPER"})
	y := ir.Op(op, d.Weight(d.Batch(), 2, g.size, g.size)).With("ceil_mode", 1).
		With("kernel_shape", []int{g.kernel, g.kernel}).With("strides", []int{g.stride, g.stride}).With("dilations", []int{g.dilation, 1})
	switch {
	case g.automatic == "":
		y.With("pads", []int{g.pad, g.pad, g.pad, g.pad})
	case op == "MaxPool": // the runtime refuses the negative padding that SAME would need
		y.With("auto_pad", "VALID")
	default:
		y.With("auto_pad", g.automatic)
	}
	if op == "AveragePool" {
		y.With("count_include_pad", d.Int(0, 1))
	}
	return ir.Op("Conv", y, d.Weight(2, 2, 2, 2))
}

func globalPool(d *draw, op string) *ir.Value {
	return ir.Op(op, d.Weight(image(d, d.Size(1, 3), pick(d, 1, 2, 3), 1, 3)...))
}
