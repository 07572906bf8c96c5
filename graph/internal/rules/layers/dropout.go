package layers

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// noiseColumns is the width of the table in which random numbers are made.
const noiseColumns = 256

// setDropoutMode replaces Dropout in every pass. ONNX Runtime's own draws from a generator that
// cannot be saved, and its optimiser deletes the node even in training mode.
func setDropoutMode(c *call) []*ir.Value {
	ratio := activeRatio(c)
	if ratio == nil {
		return []*ir.Value{c.X, ir.Const(tensor.Scalar(true)).Expand(c.X.Dims())}
	}
	// The largest float32 below 2^31 keeps the threshold in range at any ratio.
	threshold := ratio.Scale(1 << 32).Plus(math.MinInt32).Min(ir.Float(1<<31 - 128)).Cast(tensor.Int32)
	seed, stream := c.Seed()
	count := c.X.Count(ir.Span(0, c.X.Rank())...)
	keep := noise(seed, stream, count).GreaterOrEqual(threshold).ReshapeTo(-1)
	keep = ir.Op("Slice", keep, ir.Ints(0), count).ReshapeLike(c.X)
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

// noise returns at least count uniform int32 values that depend only on the seed and the stream.
// Hashing each would take a dozen passes, so it hashes one odd number for each row and column of
// a table, and multiplies them: the high bits of such products are uniform.
func noise(seed *ir.Value, stream int, count *ir.Value) *ir.Value {
	key := mix(mix(seed.Cast(tensor.Uint64)).Add(word(uint64(stream))))
	draw := func(indices *ir.Value) *ir.Value {
		bits := mix(indices.Cast(tensor.Uint64).Add(key)).Cast(tensor.Int32)
		return ir.Op("BitwiseOr", bits, ir.Const(tensor.Scalar(int32(1))))
	}
	rows := dividedBy(count.Add(ir.Ints(noiseColumns-1)), noiseColumns)
	columns := draw(ir.Iota(ir.Ints(noiseColumns)))
	return draw(ir.Iota(rows).Add(ir.Int(noiseColumns))).Unsqueeze(1).Mul(columns)
}

// mix is the output function of the SplitMix64 generator, applied to its nth state.
func mix(n *ir.Value) *ir.Value {
	fold := func(v *ir.Value, shift uint64) *ir.Value {
		return ir.Op("BitwiseXor", v, ir.Op("BitShift", v, word(shift)).With("direction", "RIGHT"))
	}
	state := n.Add(word(1)).Mul(word(0x9e3779b97f4a7c15))
	state = fold(state, 30).Mul(word(0xbf58476d1ce4e5b9))
	return fold(fold(state, 27).Mul(word(0x94d049bb133111eb)), 31)
}

func word(value uint64) *ir.Value { return ir.Const(tensor.Scalar(value)) }
