package layers_test

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

var convCases = gradcheck.Cases{
	"Conv":              func(d *draw) *ir.Value { return conv(d, d.Int(1, 3), d.Int(1, 3), d.Int(1, 3), 3, explicitPads) },
	"Conv/automatic":    func(d *draw) *ir.Value { return conv(d, d.Int(1, 2), d.Int(1, 2), d.Int(1, 2), 3, automaticPads) },
	"Conv/manyChannels": func(d *draw) *ir.Value { return conv(d, 1, d.Int(16, 17), d.Int(1, 3), 3, explicitPads) },
	"Conv/depthwise":    func(d *draw) *ir.Value { return conv(d, d.Int(2, 5), 1, d.Int(1, 2), 3, explicitPads) },
	"Conv/pointwise": func(d *draw) *ir.Value {
		return conv(d, 1, d.Int(1, 12), d.Int(1, 12), 1, func(*draw, *ir.Value, int) {})
	},
	"Conv/wideDepthwise": func(d *draw) *ir.Value { return wideConv(d, pick(d, 4, 16, 20, 32), 1, 1) },
	"Conv/tinyMaps": func(d *draw) *ir.Value {
		x, margin := d.Weight(image(d, 16, 2, 1, 3)...), d.Int(0, 3)
		return ir.Op("Conv", x, d.Weight(16, 1, 2*margin+1, 2*margin+1)).
			With("group", 16).With("pads", []int{margin, margin, margin, margin}).With("strides", d.Ints(2, 1, 2))
	},
	"Conv/wideDense": func(d *draw) *ir.Value { return wideConv(d, 1, pick(d, 1, 3, 8, 16, 32), pick(d, 16, 32)) },
	"Conv/longStrides": func(d *draw) *ir.Value {
		groups := pick(d, 1, 4)
		return ir.Op("Conv", d.Weight(d.Batch(), 4, 11, 12), d.Weight(4, 4/groups, 5, 4)).With("strides", []int{5, 4}).With("group", groups)
	},
	"ConvTranspose/images": func(d *draw) *ir.Value {
		groups := pick(d, 1, 4)
		return ir.Op("ConvTranspose", d.Weight(d.Batch(), 4, d.Size(3, 4), 3), d.Weight(4, 4/groups, 3, 4), maybeWeight(d, 4)).
			With("group", groups).With("strides", []int{2, d.Int(2, 9)}).With("pads", d.Ints(4, 0, 1)).With("output_padding", d.Ints(2, 0, 1))
	},

	"ConvTranspose": func(d *draw) *ir.Value {
		y, rank := convTranspose(d)
		return y.With("pads", d.Ints(2*rank, 0, 1))
	},
	"ConvTranspose/automatic": func(d *draw) *ir.Value {
		y, _ := convTranspose(d)
		return y.With("auto_pad", pick(d, "SAME_UPPER", "SAME_LOWER", "VALID"))
	},
	"ConvTranspose/outputShape": func(d *draw) *ir.Value {
		stride := d.Int(1, 3)
		y := ir.Op("ConvTranspose", d.Weight(d.Batch(), 2, 3, 4), d.Weight(2, 3, 3, 2), maybeWeight(d, 3))
		return y.With("strides", []int{stride, 2}).With("output_shape", []int{3*stride + 2 - d.Int(0, 3), d.Int(6, 9)}).
			With("auto_pad", pick(d, "NOTSET", "SAME_UPPER", "SAME_LOWER"))
	},

	"DeformConv": func(d *draw) *ir.Value {
		d.Opset = 22
		groups, offsetGroups, stride := d.Int(1, 2), d.Int(1, 2), d.Int(1, 2)
		x, weight := d.Weight(d.Batch(), 4, 4, 5), d.Weight(2, 4/groups, 2, 2)
		rows, columns := 3/stride+1, 4
		offsets := d.WeightIn(-1, 1, d.Batch(), offsetGroups*8, rows, columns)
		mask := maybeWeight(d, d.Batch(), offsetGroups*4, rows, columns)
		return ir.Op("DeformConv", x, weight, offsets, maybeWeight(d, 2), mask).
			With("group", groups).With("offset_group", offsetGroups).
			With("strides", []int{stride, 1}).With("dilations", []int{1, 2}).With("pads", []int{1, 0, 0, 1})
	},
}

func explicitPads(d *draw, y *ir.Value, rank int) {
	y.With("pads", d.Ints(2*rank, 0, 2)).With("dilations", d.Ints(rank, 1, 2))
}

func automaticPads(d *draw, y *ir.Value, _ int) {
	y.With("auto_pad", pick(d, "SAME_UPPER", "SAME_LOWER", "VALID"))
}

// conv draws a convolution with the given numbers of channels in each group.
func conv(d *draw, groups, inputs, outputs, widest int, pad func(*draw, *ir.Value, int)) *ir.Value {
	rank := pick(d, 2, 1, 3, 2)
	x := d.Weight(image(d, groups*inputs, rank, 2*widest-1, 2*widest+1)...)
	weight := d.Weight(append([]int{groups * outputs, inputs}, d.Ints(rank, 1, widest)...)...)
	y := ir.Op("Conv", x, weight, maybeWeight(d, groups*outputs)).With("group", groups)
	if d.Bool() {
		y.With("strides", d.Ints(rank, 1, 3))
	}
	pad(d, y, rank)
	return y
}

// wideConv draws a convolution of images with many channels.
func wideConv(d *draw, groups, inputs, outputs int) *ir.Value {
	x := d.WeightIn(-1, 1, d.Batch(), groups*inputs, d.Free(5, 7), d.Size(5, 7))
	weight := d.WeightIn(-1, 1, groups*outputs, inputs, d.Int(1, 3), d.Int(2, 3))
	y := ir.Op("Conv", x, weight, maybeWeight(d, groups*outputs)).With("group", groups)
	if d.Bool() {
		y.With("strides", d.Ints(2, 1, 3))
	}
	explicitPads(d, y, 2)
	return y
}

func convTranspose(d *draw) (y *ir.Value, rank int) {
	rank = pick(d, 2, 1, 3)
	groups, outputs := d.Int(1, 2), d.Int(1, 3)
	inputs := groups * d.Int(1, 2)
	x := d.Weight(image(d, inputs, rank, 3, 4)...)
	weight := d.Weight(append([]int{inputs, outputs}, d.Ints(rank, 1, 3)...)...)
	strides := d.Ints(rank, 1, 3)
	y = ir.Op("ConvTranspose", x, weight, maybeWeight(d, groups*outputs)).
		With("group", groups).With("strides", strides).With("dilations", d.Ints(rank, 1, 2))
	if d.Bool() {
		y.With("output_padding", d.Ints(rank, 0, slices.Min(strides)-1))
	}
	return y, rank
}
