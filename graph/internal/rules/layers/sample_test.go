package layers_test

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

var samplingCases = gradcheck.Cases{
	"Resize/nearest": func(d *draw) *ir.Value {
		return resize(d, "nearest", d.Int(1, 3)).With("nearest_mode", pick(d, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"))
	},
	"Resize/repeat": func(d *draw) *ir.Value {
		rank, scales := pick(d, 1, 2, 3), []float64{1, 1}
		for _, factor := range d.Ints(rank, 1, 3) {
			scales = append(scales, float64(factor))
		}
		return ir.Op("Resize", d.Weight(image(d, 2, rank, 1, 4)...), nil, ir.Floats(scales...)).
			With("coordinate_transformation_mode", "asymmetric").With("nearest_mode", "floor")
	},
	"Resize/linear": func(d *draw) *ir.Value { return resize(d, "linear", d.Int(1, 3)) },
	"Resize/cubic": func(d *draw) *ir.Value {
		return resize(d, "cubic", 2).With("cubic_coeff_a", d.Float(-1, -0.5)).With("exclude_outside", d.Int(0, 1))
	},
	"Resize/antialias": func(d *draw) *ir.Value {
		y := resize(d, "linear", 2).With("antialias", 1).With("exclude_outside", d.Int(0, 1))
		return y.With("mode", pick(d, "linear", "cubic"))
	},
	"Resize/aspectRatio": func(d *draw) *ir.Value {
		y := ir.Op("Resize", d.Weight(image(d, 2, 2, 4, 7)...), nil, nil, ir.Ints(d.Ints(2, 3, 9)...))
		return y.With("mode", pick(d, "linear", "cubic", "nearest")).With("axes", pick(d, []int{2, 3}, []int{3, 2})).
			With("keep_aspect_ratio_policy", pick(d, "not_larger", "not_smaller"))
	},
	"Resize/channelsLast": func(d *draw) *ir.Value {
		x := d.Weight(d.Batch(), d.Size(2, 4), d.Size(2, 4), 3)
		return ir.Op("Resize", x, nil, ir.Floats(1, d.Float(0.6, 2.5), d.Float(0.6, 2.5), 1)).With("mode", "linear")
	},
	"Resize/long": func(d *draw) *ir.Value {
		x := d.Weight(d.Batch(), 1, 2, d.Int(4100, 4200))
		return ir.Op("Resize", x, nil, ir.Floats(1, 1, 1, d.Float(0.3, 1.7))).With("mode", pick(d, "linear", "cubic"))
	},

	"GridSample": func(d *draw) *ir.Value {
		mode, rank := pick(d, "linear", "cubic", "nearest"), 2
		if mode != "cubic" {
			rank = d.Int(2, 3)
		}
		dims := append([]int{d.Batch()}, append(image(d, 0, rank, 1, 2)[2:], rank)...)
		grid := d.WeightIn(-2, 2, dims...)
		return ir.Op("GridSample", d.Weight(image(d, d.Size(1, 2), rank, 1, 4)...), grid).With("mode", mode).
			With("padding_mode", pick(d, "zeros", "border", "reflection")).With("align_corners", d.Int(0, 1))
	},
	"AffineGrid": func(d *draw) *ir.Value {
		rank := pick(d, 2, 3)
		theta := d.Weight(d.Batch(), rank, rank+1)
		size := ir.Concat(0, theta.Dim(0), ir.Ints(d.Ints(rank+1, 2, 4)...))
		return ir.Op("AffineGrid", theta, size).With("align_corners", d.Int(0, 1))
	},

	"RoiAlign": func(d *draw) *ir.Value {
		regions := d.Size(1, 3)
		boxes := ir.Concat(1, d.WeightIn(-2, 3, regions, 2), d.WeightIn(3, 9, regions, 2))
		return ir.Op("RoiAlign", d.Weight(2, d.Size(1, 2), d.Size(4, 6), d.Size(4, 6)), boxes, d.Indices(0, 1, regions)).
			With("mode", pick(d, "avg", "max")).With("sampling_ratio", d.Int(0, 2)).With("spatial_scale", d.Float(0.4, 1)).
			With("coordinate_transformation_mode", pick(d, "half_pixel", "output_half_pixel")).
			With("output_height", d.Int(1, 3)).With("output_width", d.Int(1, 3))
	},
	"MaxRoiPool": func(d *draw) *ir.Value {
		regions := d.Size(1, 3)
		boxes := ir.Concat(1, d.Indices(0, 1, regions, 1).Float(), d.Data(-2, 4, regions, 2), d.Data(2, 9, regions, 2))
		return ir.Op("MaxRoiPool", d.Weight(2, d.Size(1, 2), d.Size(4, 6), d.Size(4, 6)), boxes).
			With("pooled_shape", d.Ints(2, 1, 3)).With("spatial_scale", pick(d, 1, 0.5))
	},
}

// resize draws a Resize of the spatial axes, given by scales or by sizes, for all axes or for those.
func resize(d *draw, mode string, rank int) *ir.Value {
	transform := pick(d, "half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel", "half_pixel_symmetric", "tf_crop_and_resize")
	x := d.Weight(image(d, 2, rank, 2, 5)...)
	listsAxes := d.Bool()
	var starts, ends, factors []float64
	leading := ir.Ints()
	if !listsAxes {
		starts, ends, factors, leading = []float64{0, 0}, []float64{1, 1}, []float64{1, 1}, x.DimRange(0, 2)
	}
	for range rank {
		starts, ends = append(starts, d.Float(-0.2, 0.4)), append(ends, d.Float(0.6, 1.2))
		factors = append(factors, pick(d, 1, 1.1, 2, d.Float(0.5, 2.5)))
	}
	var roi *ir.Value
	if transform == "tf_crop_and_resize" {
		roi = ir.Floats(append(starts, ends...)...)
	}
	y := ir.Op("Resize", x, roi, ir.Floats(factors...))
	if d.Bool() {
		y = ir.Op("Resize", x, roi, nil, ir.Concat(0, leading, ir.Ints(d.Ints(rank, 1, 7)...)))
	}
	if listsAxes {
		y.With("axes", ir.Span(2, 2+rank))
	}
	return y.With("mode", mode).With("coordinate_transformation_mode", transform).With("extrapolation_value", 0.5)
}
