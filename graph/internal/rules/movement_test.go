package rules_test

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var movementCases = cases{
	"Cast": func(d *draw) *ir.Value {
		x := d.Weight(d.Shape(2)...)
		return x.Cast(tensor.Float64).Square().Float().Add(x.Cast(tensor.Int32).Float())
	},
	"CastLike": func(d *draw) *ir.Value { return op("CastLike", d.Weight(d.Shape(2)...), d.Weight(2)) },
	"Reshape": func(d *draw) *ir.Value {
		return d.Weight(d.Batch(), d.Size(1, 3), 6).ReshapeTo(gradcheck.Pick(d, []int{-1}, []int{0, -1, 2}, []int{3, -1})...)
	},
	"Flatten": func(d *draw) *ir.Value { return op("Flatten", d.Weight(d.Shape(3)...)).With("axis", d.Int(-3, 3)) },
	"Squeeze": func(d *draw) *ir.Value { return op("Squeeze", d.Weight(1, d.Free(2, 3), 1), maybe(d, ir.Ints(-1))) },
	"Unsqueeze": func(d *draw) *ir.Value {
		return d.Weight(d.Shape(2)...).Unsqueeze(gradcheck.Pick(d, []int{0}, []int{-1, 1}, []int{3, 0})...)
	},
	"Transpose": func(d *draw) *ir.Value {
		y := op("Transpose", op("Transpose", d.Weight(d.Shape(3)...)).With("perm", d.Perm(3)))
		if d.Bool() {
			y.With("perm", d.Perm(3))
		}
		return y
	},
	"Reshape/transposed": func(d *draw) *ir.Value {
		x := d.Weight(gradcheck.Pick(d, 4, 6), d.Batch(), 6, d.Size(2, 3))
		order := [][]int{{1, 2, 0, 3}, {2, 3, 0, 1}, {0, 1, 3, 2}, d.Perm(4)}[d.Int(0, 3)]
		y := x.Transpose(order...)
		leading := gradcheck.Pick(d, ir.Ints(-1), ir.Ints(2, -1), ir.Ints(-1, 1, 2), ir.Ints(0, -1))
		return op("Reshape", y, ir.Concat(0, leading, op("Shape", y).With("start", d.Int(2, 3))))
	},
	"Squeeze/transposed": func(d *draw) *ir.Value {
		order := d.Perm(4)
		axes := []int{slices.Index(order, 3), slices.Index(order, 1) - 4}
		return d.Weight(d.Batch(), 1, 3, 1).Transpose(order...).Squeeze(axes[:d.Int(1, 2)]...)
	},
	"Gather/transposed": func(d *draw) *ir.Value {
		return d.Weight(3, d.Size(2, 3), 3, 2).Transpose(d.Perm(4)...).Gather(d.Axis(4), ir.Int(d.Int(-2, 1)))
	},
	"Expand": func(d *draw) *ir.Value {
		shape := d.Shape(3)
		return d.Weight(d.Broadcast(shape)...).Expand(op("Shape", d.Data(0, 1, d.Broadcast(shape)...)))
	},
	"Tile": func(d *draw) *ir.Value {
		rank := d.Int(1, 3)
		return op("Tile", d.Weight(d.Shape(rank)...), ir.Ints(d.Ints(rank, 1, 3)...))
	},
	"Concat": func(d *draw) *ir.Value {
		shape, axis, parts := d.Shape(3), d.Axis(3), make([]*ir.Value, d.Int(1, 3))
		for i := range parts {
			shape[fromZero(axis, 3)] = d.Size(0, 3)
			parts[i] = d.Weight(shape...)
		}
		return op("Concat", append(parts, parts[0])...).With("axis", axis)
	},
	"Split": func(d *draw) *ir.Value {
		node := ir.NewNode("Split", d.Weight(d.Batch(), 5), ir.Ints(1, 3, 1))
		if d.Bool() {
			node = ir.NewNode("Split", d.Weight(d.Batch(), d.Free(7, 9))).With("num_outputs", 3)
		}
		parts := node.With("axis", -1).Outs(3)
		d.Also(parts[d.Int(0, 1)])
		return parts[2]
	},
	"Trilu": func(d *draw) *ir.Value {
		return op("Trilu", d.Weight(d.Shape(d.Int(2, 3))...), maybe(d, ir.Int(d.Int(-2, 2)))).With("upper", d.Int(0, 1))
	},
	"ReverseSequence": func(d *draw) *ir.Value {
		time := d.Int(0, 1)
		x := d.Weight(append(oriented(time, 4, d.Batch()), 2)...)
		return op("ReverseSequence", x, d.Indices(1, 4, d.Batch())).With("time_axis", time).With("batch_axis", 1-time)
	},
	"SpaceToDepth": func(d *draw) *ir.Value {
		return op("SpaceToDepth", d.Weight(d.Batch(), 2, 6, 6)).With("blocksize", d.Int(2, 3))
	},
	"DepthToSpace": func(d *draw) *ir.Value {
		y := op("DepthToSpace", d.Weight(d.Batch(), 8, d.Size(1, 3), d.Size(1, 3)))
		return y.With("blocksize", 2).With("mode", gradcheck.Pick(d, "DCR", "CRD"))
	},
	"Col2Im": col2Im,
	"Range": func(d *draw) *ir.Value {
		return op("Range", d.WeightIn(0, 0.2), d.WeightIn(3.7, 3.8), d.WeightIn(0.98, 1.02))
	},
	"OneHot": func(d *draw) *ir.Value {
		return op("OneHot", d.Indices(-3, 2, d.Shape(2)...), ir.Int(3), d.Weight(2)).With("axis", d.Axis(3))
	},

	"Slice":       func(d *draw) *ir.Value { return slice(d, 1) },
	"Slice/steps": func(d *draw) *ir.Value { return slice(d, -2, -1, 1, 2, 3) },
	"Slice/computed": func(d *draw) *ir.Value {
		x := d.Weight(d.Batch(), d.Size(4, 6))
		return op("Slice", x, d.Indices(-3, 1, 1), x.Dim(1), ir.Ints(1), maybe(d, d.Indices(1, 2, 1)))
	},
	"Slice/parts": func(d *draw) *ir.Value {
		x := d.Weight(d.Batch(), d.Size(6, 7), d.Size(2, 3))
		for range 4 {
			start := d.Int(0, 5)
			d.Also(x.Slice(1, start, start+d.Int(1, 3)), x.Gather(d.Int(1, 2), ir.Int(d.Int(-2, 1))))
		}
		return x.Tanh()
	},
	"Pad": func(d *draw) *ir.Value {
		mode, axes := gradcheck.Pick(d, "reflect", "edge", "wrap"), someAxes(d, 3)
		x := d.Weight(d.Size(3, 4), d.Size(3, 4), d.Size(3, 4))
		return op("Pad", x, ir.Ints(d.Ints(2*len(axes), 0, 2)...), nil, ir.Ints(axes...)).With("mode", mode)
	},
	"Pad/negative": func(d *draw) *ir.Value {
		mode := gradcheck.Pick(d, "constant", "reflect", "edge")
		return op("Pad", d.Weight(d.Size(5, 6), d.Size(5, 6)), ir.Ints(d.Ints(4, -1, 2)...), maybe(d, d.Weight())).With("mode", mode)
	},
	"CenterCropPad": func(d *draw) *ir.Value {
		axes := someAxes(d, 3)
		return op("CenterCropPad", d.Weight(d.Shape(3)...), ir.Ints(d.Ints(len(axes), 1, 5)...)).With("axes", axes)
	},
}

func slice(d *draw, strides ...int) *ir.Value {
	axes := someAxes(d, 3)
	starts, ends, steps := slices.Clone(axes), slices.Clone(axes), slices.Clone(axes)
	for i := range axes {
		starts[i], ends[i] = gradcheck.Pick(d, 0, 1, -3, -9), gradcheck.Pick(d, 3, -1, math.MaxInt, 0)
		if steps[i] = gradcheck.Pick(d, strides...); steps[i] < 0 {
			starts[i], ends[i] = gradcheck.Pick(d, -1, 2, 9), gradcheck.Pick(d, 0, math.MinInt)
		}
	}
	x := d.Weight(d.Size(4, 5), d.Size(4, 5), d.Size(4, 5))
	return op("Slice", x, ir.Ints(starts...), ir.Ints(ends...), ir.Ints(axes...), ir.Ints(steps...))
}

func col2Im(d *draw) *ir.Value {
	spatial := gradcheck.Pick(d, 2, 1, 3)
	image, block, pads := d.Ints(spatial, 3, 5), d.Ints(spatial, 1, 2), d.Ints(2*spatial, 0, 1)
	strides, dilations := d.Ints(spatial, 1, 2), d.Ints(spatial, 1, 2)
	d.Mode.Training = spatial != 2 // the runtime is no reference here: see TestCol2ImInOneDimension
	rows, blocks := 2, 1
	for i := range spatial {
		rows *= block[i]
		blocks *= (image[i]+pads[i]+pads[spatial+i]-dilations[i]*(block[i]-1)-1)/strides[i] + 1
	}
	y := op("Col2Im", d.Weight(d.Batch(), rows, blocks), ir.Ints(image...), ir.Ints(block...))
	return y.With("pads", pads).With("strides", strides).With("dilations", dilations)
}

var reductionsOfScatter = []string{"none", "add", "mul", "max", "min"}

// indexingCases draw few distinct indices, so that they repeat.
var indexingCases = cases{
	"Gather": func(d *draw) *ir.Value {
		rank := d.Int(1, 3)
		shape, axis := d.Shape(rank), d.Axis(rank)
		shape[fromZero(axis, rank)] = d.Size(3, 4)
		indices := d.Indices(-3, 2, d.Shape(gradcheck.Pick(d, 0, 1, 2))...)
		return d.Weight(shape...).Gather(axis, indices.Cast(gradcheck.Pick(d, tensor.Int64, tensor.Int32)))
	},
	"GatherElements": func(d *draw) *ir.Value {
		shape, axis := []int{d.Int(1, 3), d.Int(1, 3)}, d.Axis(2)
		shape[fromZero(axis, 2)] = d.Size(1, 5)
		return op("GatherElements", d.Weight(3, d.Size(3, 4)), d.Indices(-3, 2, shape...)).With("axis", axis)
	},
	"GatherND": func(d *draw) *ir.Value {
		batch := d.Shape(gradcheck.Pick(d, 0, 1, 2))
		x := d.Weight(slices.Concat(batch, []int{d.Size(2, 3), d.Size(2, 3)})...)
		indices := d.Indices(-2, 1, slices.Concat(batch, d.Shape(d.Int(0, 2)), []int{d.Int(1, 2)})...)
		return op("GatherND", x, indices).With("batch_dims", len(batch))
	},
	"ScatterElements": func(d *draw) *ir.Value {
		shape, axis := []int{d.Size(1, 3), d.Size(1, 3)}, d.Axis(2)
		y := op("ScatterElements", d.Weight(3, d.Size(3, 4)), d.Indices(-3, 2, shape...), d.Weight(shape...))
		return y.With("axis", axis).With("reduction", gradcheck.Pick(d, reductionsOfScatter...))
	},
	"ScatterND": func(d *draw) *ir.Value {
		shape, tuples, depth := []int{d.Size(2, 3), d.Size(2, 3), 2}, d.Shape(d.Int(1, 2)), d.Int(1, 3)
		indices := d.Indices(-2, 1, slices.Concat(tuples, []int{depth})...)
		y := op("ScatterND", d.Weight(shape...), indices, d.Weight(slices.Concat(tuples, shape[depth:])...))
		return y.With("reduction", gradcheck.Pick(d, reductionsOfScatter...))
	},
	"Compress": func(d *draw) *ir.Value {
		return maybeAlong(d, op("Compress", d.Weight(d.Size(3, 4), d.Size(3, 4)), d.Mask(3)))
	},
	"Unique": func(d *draw) *ir.Value {
		return maybeAlong(d, op("Unique", d.Weight(d.Shape(2)...)).With("sorted", d.Int(0, 1)))
	},
}

func maybeAlong(d *draw, y *ir.Value) *ir.Value {
	if d.Bool() {
		y.With("axis", d.Axis(2))
	}
	return y
}
