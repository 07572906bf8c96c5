package layers

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// poolBeforeRelu swaps the two, which gives the same values and gradients, and leaves the
// activation a smaller map to work on.
func poolBeforeRelu(c *call) []*ir.Value {
	relu := c.X.From("Relu")
	if relu == nil || len(c.Outputs) > 1 {
		return nil
	}
	return []*ir.Value{ir.Op("Relu", c.Apply(relu.In(0)).Out(0))}
}

// maxPoolGradient adds each gradient at its maximum's index. MaxUnpool would not do: it
// overwrites where overlapping windows share a maximum.
func maxPoolGradient(c *call) []*ir.Value {
	w := slidingWindow(c, c.Ints("kernel_shape"))
	if fast, ok := w.custom(); ok && custom.ServesImages(c) && len(c.Outputs) == 1 && c.Int("ceil_mode", 0) == 0 && !padsAutomatically(c) {
		y, dx := fast.MaxPool(c.X, w.source, c.DY)
		c.Replace(y)
		return []*ir.Value{dx}
	}
	if dx := tiledMaxPoolGradient(c, w); dx != nil {
		return []*ir.Value{dx}
	}
	indexed := c.Apply(c.X).With("storage_order", 0)
	c.Replace(indexed.Out(0))
	dx := scatterAdd(elements(c.X), 0, indexed.Out(1).ReshapeTo(-1), c.DY.ReshapeTo(-1))
	return []*ir.Value{dx.ReshapeLike(c.X)}
}

// tiledMaxPoolGradient serves windows that lie side by side, and returns nil for others. Pooling
// is many times slower when it returns indices, so this finds them by pooling again: over codes
// that fall with the position, and are zero except at the maxima.
func tiledMaxPoolGradient(c *call, w window) *ir.Value {
	const exactInFloat32 = 1 << 24
	source, fixed := w.source.ConstInts()
	if !w.tiles() || !fixed || len(c.Outputs) > 1 || c.Int("ceil_mode", 0) != 0 || tensor.Elements(source) >= exactInFloat32 {
		return nil
	}
	size := tensor.Elements(source)
	codes := ir.Op("Range", ir.Float(float64(size)), ir.Float(0), ir.Float(-1)).Reshape(shape(1, 1, source))

	// As images of one channel, the maps are spared the runtime's reordering to and from blocks.
	x := c.X.Reshape(shape(-1, 1, source))
	y := c.Apply(x).Out(0)
	c.Replace(y.Reshape(shape(c.X.DimRange(0, 2), w.result)))
	atMaxima := x.Equal(fitToSource(w, repeatSpatial(y, w.kernel))).Float().Mul(codes)
	last := c.Apply(codes.Neg()).Out(0).Neg() // for a window of NaN or -inf, which equals no maximum
	first := c.Apply(atMaxima).Out(0).Max(last).Cast(tensor.Int64)

	ends := ir.Iota(c.X.Count(0, 1)).Add(ir.Int(1)).Mul(ir.Int(size)).Unsqueeze(ir.Span(1, c.X.Rank())...)
	return ir.Op("MaxUnpool", c.DY, ends.Sub(first).Reshape(c.DY.Dims()), c.X.Dims()).
		With("kernel_shape", w.kernel).With("strides", w.kernel)
}

// maxUnpoolGradient gives nothing to a value that a later one with the same index overwrote.
func maxUnpoolGradient(c *call) []*ir.Value {
	indices, dy := c.In(1).ReshapeTo(-1), c.DY.ReshapeTo(-1)
	positions := ir.Iota(indices.Dims())
	blank := ir.Op("ConstantOfShape", dy.Dims()).With("value", tensor.Vector[int64](0))
	writers := ir.Op("ScatterElements", blank, indices, positions).With("reduction", "max")
	kept := ir.Op("GatherElements", writers, indices).Equal(positions)
	return []*ir.Value{ir.Op("GatherElements", dy, indices).Mul(kept.Float()).ReshapeLike(c.X)}
}

// poolWindow refuses the automatic padding that ONNX Runtime and the standard disagree on: that of
// dilated windows, and that of windows so far apart that the runtime would cut the source instead.
func poolWindow(c *call) window {
	w := slidingWindow(c, c.Ints("kernel_shape"))
	if padsAutomatically(c) && (!slices.Equal(w.span(), w.kernel) || w.maySkipBothEnds()) {
		c.Refuse("runtimes differ on the automatic padding of windows that are dilated or far apart: give the node explicit pads")
	}
	return w
}

// maySkipBothEnds reports whether the windows may leave so much of the source unread that centring
// them would skip its start.
func (w window) maySkipBothEnds() bool {
	unread, fixed := w.source.Sub(w.reach()).ConstInts()
	if !fixed {
		unread, _ = ir.Ints(w.strides...).Sub(ir.Ints(w.kernel...)).ConstInts()
	}
	return slices.Max(unread) >= 2
}

func averagePoolGradient(c *call) []*ir.Value {
	w := poolWindow(c)
	return []*ir.Value{spreadEvenly(c, w, c.DY.Mul(averageShares(c, w)))}
}

// averageShares returns the weight of one tap in each window. Which padding counts depends on
// several attributes, so it pools ones with the node itself and divides by the taps that hit them.
func averageShares(c *call, w window) *ir.Value {
	if w.unpadded() && c.Int("ceil_mode", 0) == 0 {
		return ir.Float(1 / float64(tensor.Elements(w.kernel)))
	}
	ones := ir.Full(shape(1, 1, w.source), 1)
	w.after = atLeastZero(w.overhang())
	return c.Apply(ones).Out(0).Div(orOne(w.convolve(ones, onesKernel(w), 1)))
}

func lpPoolGradient(c *call) []*ir.Value {
	w, p := poolWindow(c), c.Int("p", 2)
	return []*ir.Value{spreadEvenly(c, w, c.DY.Mul(normFactor(c.Y, p))).Mul(signedPower(c.X, p-1))}
}

// spreadEvenly adds the value of each window to all the positions that it reads.
func spreadEvenly(c *call, w window, values *ir.Value) *ir.Value {
	if w.tiles() {
		return fitToSource(w, repeatSpatial(values, w.kernel))
	}
	planes := values.Reshape(shape(c.X.Count(0, 1), 1, w.result))
	return w.spread(planes, onesKernel(w), 1).ReshapeLike(c.X)
}

func onesKernel(w window) *ir.Value { return ir.Full(shape(1, 1, w.kernel), 1) }

// repeatSpatial repeats each position a number of times along each spatial axis.
func repeatSpatial(v *ir.Value, counts []int) *ir.Value {
	scales := []float64{1, 1}
	for _, count := range counts {
		scales = append(scales, float64(count))
	}
	return ir.Op("Resize", v, nil, ir.Floats(scales...)).
		With("coordinate_transformation_mode", "asymmetric").With("nearest_mode", "floor")
}

// fitToSource cuts or extends with zeros a map that covers the reach of windows without padding.
func fitToSource(w window, v *ir.Value) *ir.Value {
	return padSpatial(v, w.before, w.source.Sub(w.reach()), 2)
}

func globalAveragePoolGradient(c *call) []*ir.Value {
	return []*ir.Value{c.DY.Div(c.X.Count(spatialAxes(c.X)...).Float()).Expand(c.X.Dims())}
}

// globalMaxPoolGradient follows the first of equal maxima, as MaxPool does.
func globalMaxPoolGradient(c *call) []*ir.Value {
	x := c.X.ReshapeTo(0, 0, -1)
	first := ir.Op("ArgMax", x).With("axis", 2)
	return []*ir.Value{scatterAdd(x.Dims(), 2, first, c.DY.ReshapeTo(0, 0, 1)).ReshapeLike(c.X)}
}

func globalLpPoolGradient(c *call) []*ir.Value {
	p := c.Int("p", 2)
	return []*ir.Value{c.DY.Mul(normFactor(c.Y, p)).Mul(signedPower(c.X, p-1))}
}

// normFactor returns norm to the power 1-p, kept finite where the norm is zero. The slope of an
// Lp norm is this times signedPower(x, p-1).
func normFactor(norm *ir.Value, p int) *ir.Value { return orOne(norm).Pow(ir.Float(float64(1 - p))) }

// signedPower returns |x| to a power, with the sign of x.
func signedPower(x *ir.Value, power int) *ir.Value {
	switch power {
	case 0:
		return ir.Op("Sign", x)
	case 1:
		return x
	default:
		return x.Mul(x.Abs().Pow(ir.Float(float64(power - 1))))
	}
}
