package layers_test

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

var normCases = gradcheck.Cases{
	"BatchNormalization": func(d *draw) *ir.Value {
		x := d.Weight(image(d, 3, pick(d, 0, 1, 2, 3), 1, 3)...)
		return ir.Op("BatchNormalization", x, d.Weight(3), d.Weight(3), d.Weight(3), d.WeightIn(0.5, 2, 3)).With("epsilon", epsilon(d))
	},
	"BatchNormalization/longMaps": func(d *draw) *ir.Value {
		return storedBatchNorm(d, d.Weight(image(d, 3, 2, 12, 13)...)).Out(0)
	},
	"BatchNormalization/afterConv": func(d *draw) *ir.Value {
		rank := pick(d, 1, 2)
		weight := d.Weight(append([]int{3, 2}, d.Ints(rank, 1, 2)...)...)
		x := ir.Op("Conv", d.Weight(image(d, 2, rank, 3, 4)...), weight, maybeWeight(d, 3))
		if d.Bool() {
			d.Also(x)
		}
		return storedBatchNorm(d, x).Out(0)
	},
	"BatchNormalization/training": func(d *draw) *ir.Value {
		d.Mode = autodiff.Mode{Training: true, BatchNorm: autodiff.BatchNormTraining}
		dims := pick(d, []int{5, 3}, image(d, 3, 1, 3, 5), image(d, 3, 2, 2, 3))
		norm := storedBatchNorm(d, d.Weight(dims...))
		if d.Bool() {
			d.Also(norm.With("training_mode", 1).Outs(3)[1:]...)
		}
		return norm.Out(0)
	},

	"BatchNormalization/trainingAfterConv": func(d *draw) *ir.Value {
		d.Mode = autodiff.Mode{Training: true, BatchNorm: autodiff.BatchNormTraining}
		kernel := pick(d, 1, 2)
		x := ir.Op("Conv", d.Weight(image(d, 2, 2, 12, 12)...), d.Weight(8, 2, kernel, kernel), maybeWeight(d, 8))
		return ir.Op("BatchNormalization", x, d.Weight(8), d.Weight(8), d.Constant(-1, 1, 8), d.Constant(0.5, 2, 8))
	},

	"InstanceNormalization": func(d *draw) *ir.Value {
		x := d.Weight(image(d, 2, pick(d, 1, 2, 3), 3, 4)...)
		return ir.Op("InstanceNormalization", x, d.Weight(2), d.Weight(2)).With("epsilon", epsilon(d))
	},
	"GroupNormalization": func(d *draw) *ir.Value {
		x := d.Weight(image(d, 6, pick(d, 0, 1, 2), 2, 3)...)
		return ir.Op("GroupNormalization", x, d.Weight(6), d.Weight(6)).With("num_groups", d.Int(1, 2)).With("epsilon", epsilon(d))
	},
	"LayerNormalization": func(d *draw) *ir.Value {
		x, axis, parameter := trailingNorm(d)
		norm := ir.NewNode("LayerNormalization", x, parameter(), maybe(d, parameter)).With("axis", axis).With("epsilon", epsilon(d))
		if d.Bool() {
			d.Also(norm.Outs(3)[1:]...)
		}
		return norm.Out(0)
	},
	"RMSNormalization": func(d *draw) *ir.Value {
		d.Opset = 23
		x, axis, parameter := trailingNorm(d)
		return ir.Op("RMSNormalization", x, parameter()).With("axis", axis).With("epsilon", epsilon(d))
	},
	"SimplifiedLayerNormalization": func(d *draw) *ir.Value {
		x, axis, parameter := trailingNorm(d)
		norm := ir.NewNode("SimplifiedLayerNormalization", x, parameter()).With("axis", axis).With("epsilon", epsilon(d))
		if d.Bool() {
			d.Also(norm.Out(1))
		}
		return norm.Out(0)
	},
	"com.microsoft.SkipLayerNormalization": func(d *draw) *ir.Value {
		return skipNorm(d, "SkipLayerNormalization", maybeWeight(d, 4), maybeWeight(d, 4))
	},
	"com.microsoft.SkipSimplifiedLayerNormalization": func(d *draw) *ir.Value {
		return skipNorm(d, "SkipSimplifiedLayerNormalization", maybeWeight(d, 4))
	},
	"LpNormalization": func(d *draw) *ir.Value {
		rank := d.Int(1, 3)
		return ir.Op("LpNormalization", d.Weight(d.Shape(rank)...)).With("p", pick(d, 1, 2)).With("axis", d.Axis(rank))
	},
	"MeanVarianceNormalization": func(d *draw) *ir.Value {
		y := ir.Op("MeanVarianceNormalization", d.Weight(image(d, 3, 2, 2, 3)...))
		if axes := pick(d, nil, []int{1}, []int{-1, 1}, []int{0, 1, 2, 3}); axes != nil {
			y.With("axes", axes)
		}
		return y
	},
	"LRN": func(d *draw) *ir.Value {
		return ir.Op("LRN", d.Weight(image(d, d.Size(2, 6), 2, 1, 3)...)).With("size", pick(d, 1, 3, 5)).
			With("alpha", d.Float(0.2, 2)).With("beta", d.Float(0.3, 1)).With("bias", d.Float(0.5, 2))
	},
}

func epsilon(d *draw) float64 { return d.Float(0.01, 0.5) }

func storedBatchNorm(d *draw, x *ir.Value) *ir.Node {
	return ir.NewNode("BatchNormalization", x, d.Weight(3), d.Weight(3), d.Constant(-1, 1, 3), d.Constant(0.5, 2, 3)).
		With("epsilon", epsilon(d))
}

// trailingNorm draws an input, the axis that its normalisation starts at, and a maker of parameters.
func trailingNorm(d *draw) (x *ir.Value, axis int, parameter func() *ir.Value) {
	axis = pick(d, -1, 1, 2, -2)
	x, length := d.Weight(d.Batch(), 3, 4), []int{4}
	if axis == 1 || axis == -2 {
		length = pick(d, []int{3, 4}, []int{3, 1}, []int{4})
	} else if d.Bool() {
		length = pick(d, []int{1, 4}, []int{3, 4}, []int{1})
	}
	return x, axis, func() *ir.Value { return d.Weight(length...) }
}

func skipNorm(d *draw, op string, further ...*ir.Value) *ir.Value {
	length := d.Size(1, 3)
	skip := pick(d, []int{d.Batch(), length, 4}, []int{1, length, 4}, []int{length, 4})
	inputs := append([]*ir.Value{d.Weight(d.Batch(), length, 4), d.Weight(skip...), d.Weight(4)}, further...)
	norm := microsoft(op, inputs...).With("epsilon", epsilon(d))
	if d.Bool() {
		d.Also(norm.Out(3))
	}
	return norm.Out(0)
}
