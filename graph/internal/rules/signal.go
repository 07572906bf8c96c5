package rules

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// signals holds the Fourier transforms. Their last axis holds a real part and perhaps an imaginary one.
var signals = autodiff.Table{
	"DFT":  gradient(fourier),
	"STFT": lowering(shortTimeFourier),
}

// fourier applies the transform's adjoint, which is its inverse up to a factor.
func fourier(c *call) *ir.Value {
	axes, ok := pinnedAxes(c, 2, c.X)
	if !ok {
		return nil
	}
	last, axis := c.X.Rank()-1, append(axes, c.X.Rank()-2)[0]
	inverse, onesided := c.Int("inverse", 0) != 0, c.Int("onesided", 0) != 0
	length := c.Y.Dim(axis)
	if onesided && !inverse {
		if length = c.X.Dim(axis); c.In(1) != nil {
			length = int64s(c.In(1)).ReshapeTo(1)
		}
	}
	dx := ir.Op("DFT", resizeAxis(c.DY, axis, c.Y.Dim(axis), length), nil, ir.Int(axis))
	if inverse {
		dx = dx.Div(length.Float())
	} else {
		dx = dx.With("inverse", 1).Mul(length.Float())
	}
	if inverse && onesided {
		dx = dx.Mul(binCounts(length).Unsqueeze(ir.Span(1, last-axis+1)...))
	}
	return resizeAxis(resizeAxis(dx, axis, length, c.X.Dim(axis)), last, ir.Ints(2), c.X.Dim(last))
}

// resizeAxis cuts an axis, or extends it with zeros.
func resizeAxis(v *ir.Value, axis int, from, to *ir.Value) *ir.Value {
	return padAxis(v, axis, ir.Ints(0), to.Sub(from))
}

// binCounts says how many bins of a whole spectrum each one stands for in a one-sided spectrum.
func binCounts(length *ir.Value) *ir.Value {
	doubled := ir.Iota(length).Mul(ir.Int(2))
	mirrored := doubled.Greater(ir.Int(0)).And(doubled.Less(length))
	return doubled.LessOrEqual(length).Float().Add(mirrored.Float())
}

func shortTimeFourier(c *call) *ir.Value {
	signal, step, window := c.X, int64s(c.In(1)).Scalar(), c.In(2)
	if signal.Rank() == 2 {
		signal = signal.Unsqueeze(2)
	}
	var length *ir.Value
	if window != nil {
		length = window.Dim(0)
	} else {
		length = int64s(c.In(3)).ReshapeTo(1)
	}
	starts := ir.Op("Range", ir.Int(0), c.X.Dim(1).Sub(length).Add(ir.Ints(1)).Scalar(), step)
	frames := signal.Gather(1, starts.Unsqueeze(1).Add(ir.Iota(length)))
	if window != nil {
		frames = frames.Mul(window.Unsqueeze(1))
	}
	return ir.Op("DFT", frames, nil, ir.Int(2)).With("onesided", c.Int("onesided", 1))
}
