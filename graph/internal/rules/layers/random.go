package layers

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// noiseColumns is the width of the table in which random numbers are made.
const noiseColumns = 256

// seeded makes a random operator follow the run's seed in training, so that runs can be repeated
// and resumed. The draw takes the shape of its argument.
func seeded(draw func(c *call, like *ir.Value) *ir.Value) autodiff.Operator {
	rewrite := func(c *call) []*ir.Value {
		if !c.Mode.Training {
			return nil
		}
		like := c.X
		if like == nil {
			like = ir.Input("", tensor.Float32, append([]int{}, c.Ints("shape")...))
		}
		return []*ir.Value{draw(c, like).Cast(c.Y.DType)}
	}
	return autodiff.Operator{Flat: true, Rewrite: rewrite, Note: "Driven by the run's seed in training."}
}

func drawUniform(c *call, like *ir.Value) *ir.Value {
	low := c.Float("low", 0)
	return openUnit(c, like).Scale(c.Float("high", 1) - low).Plus(low)
}

// drawNormal uses the method of Box and Muller.
func drawNormal(c *call, like *ir.Value) *ir.Value {
	radius := openUnit(c, like).Log().Scale(-2).Sqrt()
	cosine := ir.Op("Cos", openUnit(c, like).Scale(2*math.Pi))
	return radius.Mul(cosine).Scale(c.Float("scale", 1)).Plus(c.Float("mean", 0))
}

func drawBernoulli(c *call, like *ir.Value) *ir.Value { return openUnit(c, like).Less(c.X) }

// openUnit returns uniform values that are never 0 or 1: the centres of 2^23 equal intervals.
func openUnit(c *call, like *ir.Value) *ir.Value {
	high := ir.Op("BitwiseAnd", noise(c, like), ir.Const(tensor.Scalar(int32(-1<<9))))
	return cutTo(high.Float().Plus(1<<8).Scale(1.0/(1<<32)).Plus(0.5), like)
}

// cutTo gives the first values of a table the shape of like.
func cutTo(table, like *ir.Value) *ir.Value {
	return ir.Op("Slice", table.ReshapeTo(-1), ir.Ints(0), elements(like)).ReshapeLike(like)
}

// noise returns a uniform int32 for each element of like, and perhaps more. They depend only on
// the seed and on how many calls came before.
//
// Hashing each would take a dozen passes, so it hashes one odd number for each row and column of
// a table, and multiplies them: the high bits of such products are uniform.
func noise(c *call, like *ir.Value) *ir.Value {
	seed, stream := c.Seed()
	key := mix(mix(seed.Cast(tensor.Uint64)).Add(word(uint64(stream))))
	draw := func(indices *ir.Value) *ir.Value {
		bits := mix(indices.Cast(tensor.Uint64).Add(key)).Cast(tensor.Int32)
		return ir.Op("BitwiseOr", bits, ir.Const(tensor.Scalar(int32(1))))
	}
	rows := dividedBy(elements(like).Add(ir.Ints(noiseColumns-1)), noiseColumns)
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
