package layers

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// interpolations holds, for each tap, the coefficients of its weight as a polynomial in the
// distance from the position below, highest power first. The cubic is Keys's, with a = -0.75.
var interpolations = map[string][][]float64{
	"linear": {{-1, 1}, {1, 0}},
	"cubic":  {{-0.75, 1.25, -1.25, 0.75}, {1.5, -2.25, 1.5, -0.75}, {-0.75, 0, 0.75, 0}, {0, 1, 0, 0}},
}

// samples says how points are read from the rows of a table, as matrices [points, taps].
type samples struct {
	rows, weights *ir.Value
}

// samplesOf starts each of a number of points at the first row of its image. The points of one
// image are adjacent.
func samplesOf(images, pointsPerImage *ir.Value) samples {
	rows := ir.Iota(images).Unsqueeze(1).Expand(shape(1, pointsPerImage)).ReshapeTo(-1, 1)
	return samples{rows: rows, weights: ir.Floats(1).Unsqueeze(0)}
}

// along narrows the samples by the next spatial axis, on which they lie at positions [points, 1].
// The padding modes are GridSample's.
func (s samples) along(positions, length *ir.Value, mode, padding string, alignCorners bool) samples {
	taps, weights := interpolate(positions, mode)
	last := length.Float().Plus(-1)
	if padding == "reflection" {
		taps = reflect(taps, last, alignCorners)
	}
	inside := taps.Max(ir.Float(0)).Min(last)
	if padding == "zeros" {
		weights = weights.Mul(inside.Equal(taps).Float())
	}
	merge := func(v *ir.Value) *ir.Value { return ir.Op("Flatten", v) }
	return samples{
		rows:    merge(s.rows.Mul(length).Unsqueeze(2).Add(inside.Cast(tensor.Int64).Unsqueeze(1))),
		weights: merge(s.weights.Unsqueeze(2).Mul(weights.Unsqueeze(1))),
	}
}

// read returns the values [points, channels] of the samples in images [images, channels, ...].
func (s samples) read(images *ir.Value) *ir.Value {
	return pixelRows(images).Gather(0, s.rows).Mul(s.weights.Unsqueeze(2)).Sum(1)
}

// pixelRows returns a matrix with a row for each position of each image.
func pixelRows(images *ir.Value) *ir.Value {
	return ir.Op("Flatten", images.ReshapeTo(0, 0, -1).Transpose(0, 2, 1)).With("axis", 2)
}

// interpolate returns the whole positions that each position is read from, and their weights.
// The last axis of positions has size 1, and that of the results lists the taps.
func interpolate(positions *ir.Value, mode string) (taps, weights *ir.Value) {
	if mode == "nearest" {
		return ir.Op("Round", positions), ir.Floats(1).Unsqueeze(0)
	}
	coefficients := interpolations[mode]
	below := ir.Op("Floor", positions)
	fraction := positions.Sub(below)
	weights = ir.Floats(coefficients[0]...)
	for _, next := range coefficients[1:] {
		weights = weights.Mul(fraction).Add(ir.Floats(next...))
	}
	count := len(coefficients[0])
	return below.Add(ir.Ints(ir.Span(1-count/2, 1+count/2)...).Float()), weights
}

// reflect mirrors whole positions into 0..last, about the outer pixels' centres or their edges.
func reflect(taps, last *ir.Value, aboutCentres bool) *ir.Value {
	margin := 0.5
	if aboutCentres {
		margin = 0
	}
	width := last.Plus(2 * margin).Max(ir.Float(1))
	phase := ir.Op("Mod", taps.Plus(margin).Abs(), width.Scale(2)).With("fmod", 1)
	return width.Sub(phase.Sub(width).Abs()).Plus(-margin)
}

func lowerGridSample(c *call) []*ir.Value {
	grid, rank := c.In(1), c.X.Rank()-2
	mode, alignCorners := c.Text("mode", "linear"), c.Int("align_corners", 0) != 0
	if mode != "nearest" && interpolations[mode] == nil {
		return c.Refuse("its mode %q is not known", mode)
	}
	coordinates := grid.ReshapeTo(-1, rank)
	s := samplesOf(c.X.Dim(0), grid.Count(ir.Span(1, rank+1)...))
	for i := range rank {
		length := c.X.Dim(2 + i)
		fromStart := coordinates.Slice(1, rank-1-i, rank-i).Plus(1) // the grid lists the last axis first
		positions := fromStart.Mul(length.Float()).Plus(-1).Scale(0.5)
		if alignCorners {
			positions = fromStart.Scale(0.5).Mul(length.Float().Plus(-1))
		}
		s = s.along(positions, length, mode, c.Text("padding_mode", "zeros"), alignCorners)
	}
	y := s.read(c.X).Reshape(shape(c.X.Dim(0), -1, c.X.Dim(1))).Transpose(0, 2, 1)
	return []*ir.Value{y.Reshape(shape(c.X.DimRange(0, 2), grid.DimRange(1, rank+1)))}
}

// affineGridGradient gets the untransformed grid from the node itself.
func affineGridGradient(c *call) []*ir.Value {
	rank := c.Y.Rank() - 2
	identity := ir.Op("EyeLike", ir.Full(ir.Ints(rank, rank+1), 0)).Unsqueeze(0)
	points := c.Apply(identity, shape(1, 1, c.Y.DimRange(1, rank+1))).Out(0).ReshapeTo(-1, rank)
	homogeneous := ir.Op("Pad", points, ir.Ints(0, 0, 0, 1), ir.Float(1))
	return []*ir.Value{c.DY.ReshapeTo(0, -1, rank).Transpose(0, 2, 1).MatMul(homogeneous)}
}

// lowerDeformConv samples the input under each displaced tap, and multiplies by the weights.
func lowerDeformConv(c *call) []*ir.Value {
	k := newConvolution(c, slidingWindow(c, kernelOf(c)), c.Y)
	offsetGroups, taps := c.Int("offset_group", 1), tensor.Elements(k.kernel)
	images := c.X.Dim(0).Mul(ir.Ints(offsetGroups))
	results := c.Y.Count(spatialAxes(c.Y)...)
	offsets := c.In(2).Reshape(shape(images, taps, k.rank(), results))

	s := samplesOf(images, results.Mul(ir.Ints(taps)))
	for i, origins := range k.tapCoordinates() {
		positions := offsets.Gather(2, ir.Int(i)).Add(origins.Float()).ReshapeTo(-1, 1)
		s = s.along(positions, element(k.source, i), "linear", "zeros", false)
	}
	if mask := c.In(4); mask != nil {
		s.weights = s.weights.Mul(mask.ReshapeTo(-1, 1))
	}
	channels := k.inputs / offsetGroups
	columns := s.read(c.X.Reshape(shape(images, channels, -1))).Reshape(shape(images, -1, channels)).Transpose(0, 2, 1)
	columns = columns.Reshape(shape(c.X.Dim(0), k.groups, -1, results))
	y := c.In(1).ReshapeTo(k.groups, k.outputs/k.groups, -1).MatMul(columns).Reshape(shape(c.X.Dim(0), k.outputs, k.result))
	if bias := c.In(3); bias != nil {
		y = y.Add(perChannel(bias, c.Y.Rank()))
	}
	return []*ir.Value{y}
}

// tapCoordinates returns the table of taps as coordinates in the source, one table for each axis.
func (w window) tapCoordinates() []*ir.Value {
	coordinates, rest := make([]*ir.Value, w.rank()), w.taps()
	padded := w.before.Add(w.source).Add(w.after)
	for i := w.rank() - 1; i >= 0; i-- {
		coordinates[i] = ir.Op("Mod", rest, element(padded, i)).Sub(element(w.before, i))
		rest = rest.Div(element(padded, i))
	}
	return coordinates
}
