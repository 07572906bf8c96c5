package layers

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// binTaps lists what each bin of each region reads along one axis, as tensors [regions, bins, taps].
// A bin that needs fewer taps than the others repeats its last.
type binTaps struct {
	positions, weights *ir.Value
}

// maxOverBins returns the largest weighted value of each bin. The regions lie in the given images.
func maxOverBins(x, images *ir.Value, rows, columns binTaps) *ir.Value {
	down := func(v *ir.Value) *ir.Value { return v.Unsqueeze(2, 4) }
	across := func(v *ir.Value) *ir.Value { return v.Unsqueeze(1, 3) }
	lines := images.Unsqueeze(1, 2).Mul(x.Dim(2)).Add(rows.positions.Cast(tensor.Int64))
	pixels := down(lines).Mul(x.Dim(3)).Add(across(columns.positions.Cast(tensor.Int64)))
	weights := down(rows.weights).Mul(across(columns.weights)).Unsqueeze(5)
	return pixelRows(x).Gather(0, pixels).Mul(weights).Reduce("ReduceMax", false, 3, 4).Transpose(0, 3, 1, 2)
}

// boxColumn returns one coordinate of each box, in the shape [regions, 1, 1].
func boxColumn(boxes *ir.Value, i int) *ir.Value { return boxes.Slice(1, i, i+1).Unsqueeze(2) }

// binIndices returns 0, 1, ... in the shape [bins, 1].
func binIndices(bins int) *ir.Value { return ir.Ints(ir.Span(0, bins)...).Float().Unsqueeze(1) }

// upToLargest returns 0, 1, ... up to the largest of some counts, and at least the 0.
func upToLargest(counts *ir.Value) *ir.Value {
	largest := ir.Op("ReduceMax", counts).With("keepdims", 0).Max(ir.Float(1))
	return ir.Iota(largest.Cast(tensor.Int64)).Float()
}

func clamp(v, high *ir.Value) *ir.Value { return ir.Op("Clip", v, ir.Float(0), high.Scalar()) }

func lowerMaxRoiPool(c *call) []*ir.Value {
	// The corners are rounded half away from zero.
	scaled := c.In(1).Scale(c.Float("spatial_scale", 1))
	corners := ir.Op("Floor", scaled.Abs().Plus(0.5)).Mul(ir.Op("Sign", scaled))
	along := func(axis int) binTaps {
		bins, length := c.Ints("pooled_shape")[axis], c.X.Dim(2+axis).Float()
		start, end := boxColumn(corners, 2-axis), boxColumn(corners, 4-axis)
		width := end.Sub(start).Plus(1).Max(ir.Float(1)).Div(ir.Float(float64(bins)))
		first := clamp(ir.Op("Floor", binIndices(bins).Mul(width)).Add(start), length)
		stop := clamp(ir.Op("Ceil", binIndices(bins).Plus(1).Mul(width)).Add(start), length)
		positions := first.Add(upToLargest(stop.Sub(first))).Min(stop.Plus(-1))
		return binTaps{clamp(positions, length.Plus(-1)), stop.Greater(first).Float()}
	}
	images := c.In(1).Gather(1, ir.Int(0)).Cast(tensor.Int64)
	return []*ir.Value{maxOverBins(c.X, images, along(0), along(1))}
}

// alignedSamples is where RoiAlign samples along one axis, as tensors [regions, bins, samples].
type alignedSamples struct {
	positions *ir.Value // within the axis
	onImage   *ir.Value // 0 for a sample too far outside, which reads as zero
	share     *ir.Value // of the bin's average: 0 for the repeats that fill the table
	length    *ir.Value
}

func alignSamples(c *call, axis, bins int) alignedSamples {
	corners := c.In(1).Scale(c.Float("spatial_scale", 1))
	start := boxColumn(corners, 1-axis)
	extent := boxColumn(corners, 3-axis).Sub(start)
	if c.Text("coordinate_transformation_mode", "half_pixel") == "half_pixel" {
		start = start.Plus(-0.5)
	} else {
		extent = extent.Max(ir.Float(1))
	}
	width := extent.Div(ir.Float(float64(bins)))
	count := ir.Op("Ceil", width)
	if ratio := c.Int("sampling_ratio", 0); ratio > 0 {
		count = ir.Float(float64(ratio))
	}
	steps, divisor := upToLargest(count), count.Max(ir.Float(1))
	positions := start.Add(binIndices(bins).Mul(width)).Add(steps.Min(divisor.Plus(-1)).Plus(0.5).Mul(width).Div(divisor))

	length := c.X.Dim(2 + axis)
	onImage := positions.GreaterOrEqual(ir.Float(-1)).And(positions.LessOrEqual(length.Float())).And(count.Greater(ir.Float(0)))
	return alignedSamples{
		positions: clamp(positions, length.Float().Plus(-1)),
		onImage:   onImage.Float(),
		share:     steps.Less(count).Float().Div(divisor),
		length:    length,
	}
}

func (s alignedSamples) taps() binTaps {
	positions, weights := interpolate(s.positions.Unsqueeze(3), "linear")
	return binTaps{
		positions: positions.Min(s.length.Float().Plus(-1)).ReshapeTo(0, 0, -1),
		weights:   weights.Mul(s.onImage.Unsqueeze(3)).ReshapeTo(0, 0, -1),
	}
}

// averaging returns the matrices [regions, bins, length] that average each bin's samples.
func (s alignedSamples) averaging() *ir.Value {
	positions, weights := interpolate(s.positions.Unsqueeze(3), "linear")
	weights = weights.Mul(s.onImage.Mul(s.share).Unsqueeze(3))
	hits := positions.Unsqueeze(4).Equal(ir.Iota(s.length).Float()).Float()
	return hits.Mul(weights.Unsqueeze(4)).Sum(2, 3)
}

func lowerRoiAlign(c *call) []*ir.Value {
	height, width := c.Int("output_height", 1), c.Int("output_width", 1)
	rows, columns, images := alignSamples(c, 0, height), alignSamples(c, 1, width), c.In(2)
	if c.Text("mode", "avg") == "max" {
		return []*ir.Value{maxOverBins(c.X, images, rows.taps(), columns.taps())}
	}

	// Choosing the image within the first product saves a copy of it for each region.
	chosen := images.Unsqueeze(1).Equal(ir.Iota(c.X.Dim(0))).Float()
	pickRows := rows.averaging().Unsqueeze(2).Mul(chosen.Unsqueeze(1, 3))
	asMatrix := func(v *ir.Value) *ir.Value { return ir.Op("Flatten", v).With("axis", 2) }
	strips := asMatrix(pickRows).MatMul(asMatrix(c.X.Transpose(0, 2, 1, 3)))
	strips = strips.Reshape(shape(images.Dim(0), c.X.Dim(1).Mul(ir.Ints(height)), c.X.Dim(3)))
	bins := transposedProduct(strips, columns.averaging()).Reshape(shape(images.Dim(0), height, c.X.Dim(1), width))
	return []*ir.Value{bins.Transpose(0, 2, 1, 3)}
}
