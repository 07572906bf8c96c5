package layers

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
)

// window is the geometry of a convolution or a pooling. On each spatial axis, tap k of result
// position p reads the source at p*stride + k*dilation - before.
type window struct {
	kernel, strides, dilations []int
	// source and result are the spatial sizes, and before and after the padding. All are int64
	// vectors, and constants where the shapes allow. The last window may stop short of the
	// padding's end, by less than a stride.
	source, result, before, after *ir.Value
}

// newWindow reads the geometry of a node that maps source to result.
func newWindow(c *call, kernel []int, source, result *ir.Value) window {
	rank := len(kernel)
	w := window{
		kernel:    kernel,
		strides:   intsOr(c, "strides", 1, rank),
		dilations: intsOr(c, "dilations", 1, rank),
		source:    spatialDims(source),
		result:    spatialDims(result),
	}
	pads := intsOr(c, "pads", 0, 2*rank)
	if c.Text("auto_pad", "NOTSET") == "VALID" {
		clear(pads)
	}
	w.before, w.after = ir.Ints(pads[:rank]...), ir.Ints(pads[rank:]...)
	return w
}

// slidingWindow is newWindow for a node whose input is the source.
func slidingWindow(c *call, kernel []int) window {
	w := newWindow(c, kernel, c.X, c.Y)
	if !padsAutomatically(c) {
		return w
	}
	total := w.reach().Sub(w.source)
	if allEqual(w.strides, 1) {
		total = ir.Ints(w.span()...).Sub(w.ones())
	}
	return w.padded(atLeastZero(total), c.Text("auto_pad", "") == "SAME_UPPER")
}

func padsAutomatically(c *call) bool {
	mode := c.Text("auto_pad", "NOTSET")
	return mode == "SAME_UPPER" || mode == "SAME_LOWER"
}

func intsOr(c *call, name string, fallback, count int) []int {
	if values := c.Ints(name); len(values) > 0 {
		return values
	}
	return repeated(fallback, count)
}

// padded splits a total padding between the two ends.
func (w window) padded(total *ir.Value, oddAtEnd bool) window {
	w.after = dividedBy(total, 2)
	w.before = total.Sub(w.after)
	if oddAtEnd {
		w.before, w.after = w.after, w.before
	}
	return w
}

func (w window) rank() int { return len(w.kernel) }

func (w window) ones() *ir.Value { return ir.Ints(repeated(1, w.rank())...) }

func (w window) axes() *ir.Value { return ir.Ints(ir.Span(2, 2+w.rank())...) }

// span returns the distance that one window covers.
func (w window) span() []int {
	span := make([]int, w.rank())
	for i := range span {
		span[i] = (w.kernel[i]-1)*w.dilations[i] + 1
	}
	return span
}

// reach returns the distance that all the windows cover.
func (w window) reach() *ir.Value {
	return w.result.Sub(w.ones()).Mul(ir.Ints(w.strides...)).Add(ir.Ints(w.span()...))
}

// overhang returns how far the last window passes the source's end. It is negative if the window
// stops short.
func (w window) overhang() *ir.Value { return w.reach().Sub(w.before).Sub(w.source) }

// pads returns the padding as an attribute, if it is known.
func (w window) pads() ([]int, bool) { return ir.Concat(0, w.before, w.after).ConstInts() }

// custom returns the window for the custom operators, if they can serve it.
func (w window) custom() (custom.Window, bool) {
	pads, fixed := w.pads()
	served := custom.Window{Kernel: w.kernel, Strides: w.strides, Dilations: w.dilations, Pads: pads}
	return served, fixed && served.Fits()
}

func (w window) unpadded() bool {
	pads, ok := w.pads()
	return ok && allEqual(pads, 0)
}

// tiles reports whether the windows lie side by side from the source's first position on.
func (w window) tiles() bool {
	return w.unpadded() && slices.Equal(w.kernel, w.strides) && allEqual(w.dilations, 1)
}

// padSpatial adds zeros at both ends of the spatial axes. They start at axis 2 of v, or at axis 1
// if the channels come last.
func padSpatial(v, before, after *ir.Value, first int) *ir.Value {
	if known, ok := ir.Concat(0, before, after).ConstInts(); ok && allEqual(known, 0) {
		return v
	}
	// Pad has an input for axes, which some providers ignore.
	leading, trailing := repeated(0, first), repeated(0, 2-first)
	return ir.Op("Pad", v, shape(leading, before, trailing, leading, after, trailing))
}

// convolve maps a source to a result.
func (w window) convolve(source, weight *ir.Value, groups int) *ir.Value {
	pads, ok := w.pads()
	if !ok {
		source, pads = padSpatial(source, w.before, w.after, 2), repeated(0, 2*w.rank())
	}
	return w.apply("Conv", source, weight, groups).With("pads", pads)
}

// spread is the transpose of convolve: it maps values at the results to the source.
func (w window) spread(result, weight *ir.Value, groups int) *ir.Value {
	before, fixedStart := w.before.ConstInts()
	overhang, fixedEnd := w.overhang().ConstInts()
	spread, extra := w.apply("ConvTranspose", result, weight, groups), make([]int, w.rank())
	if fixedStart && fixedEnd {
		for i, size := range overhang {
			overhang[i], extra[i] = max(size, 0), max(-size, 0)
		}
		return spread.With("pads", append(before, overhang...)).With("output_padding", extra)
	}
	for i, stride := range w.strides {
		extra[i] = stride - 1
	}
	return ir.Op("Slice", spread.With("output_padding", extra), w.before, w.before.Add(w.source), w.axes())
}

func (w window) apply(op string, v, weight *ir.Value, groups int) *ir.Value {
	return ir.Op(op, v, weight).
		With("kernel_shape", w.kernel).With("strides", w.strides).With("dilations", w.dilations).With("group", groups)
}

// taps returns the table [taps, results] of the positions that are read in a source that has been
// padded and flattened.
func (w window) taps() *ir.Value {
	padded := w.before.Add(w.source).Add(w.after)
	offsets, origins := ir.Ints(0), ir.Ints(0)
	for i := range w.rank() {
		length := element(padded, i)
		extend := func(positions, count *ir.Value, step int) *ir.Value {
			return positions.Mul(length).Unsqueeze(1).Add(ir.Iota(count).Mul(ir.Int(step))).ReshapeTo(-1)
		}
		offsets = extend(offsets, ir.Ints(w.kernel[i]), w.dilations[i])
		origins = extend(origins, element(w.result, i), w.strides[i])
	}
	return offsets.Unsqueeze(1).Add(origins)
}
