package layers

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// setDropoutMode replaces Dropout in every pass. ONNX Runtime's own draws from a generator that
// cannot be saved, and its optimiser deletes the node even in training mode.
func setDropoutMode(c *call) []*ir.Value {
	ratio := activeRatio(c)
	if ratio == nil {
		return []*ir.Value{c.X, ir.Const(tensor.Scalar(true)).Expand(c.X.Dims())}
	}
	// The largest float32 below 2^31 keeps the threshold in range at any ratio.
	threshold := ratio.Scale(1 << 32).Plus(math.MinInt32).Min(ir.Float(1<<31 - 128)).Cast(tensor.Int32)
	keep := cutTo(noise(c, c.X).GreaterOrEqual(threshold), c.X)
	return []*ir.Value{c.X.Mul(keep.Float().Div(orOne(ir.Float(1).Sub(ratio)))), keep}
}

// activeRatio returns the share of values to drop, or nil if it is certain to be none.
func activeRatio(c *call) *ir.Value {
	ratio, training := c.In(1), c.In(2)
	if !c.Mode.Training || c.Mode.NoDropout || training == nil || isZero(training) || isZero(ratio) {
		return nil
	}
	if ratio == nil {
		ratio = ir.Float(0.5)
	}
	return ratio.Scalar().Mul(training.Scalar().Float())
}

func isZero(v *ir.Value) bool {
	value, ok := v.ConstFloat()
	return ok && value == 0
}
