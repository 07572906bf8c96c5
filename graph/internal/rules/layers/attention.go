package layers

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// splitHeads turns [batch, length, heads*size] into [batch, heads, length, size].
func splitHeads(v *ir.Value, heads int) *ir.Value {
	return v.ReshapeTo(0, 0, heads, -1).Transpose(0, 2, 1, 3)
}

func joinHeads(v *ir.Value) *ir.Value { return v.Transpose(0, 2, 1, 3).ReshapeTo(0, 0, -1) }

// repeatHeads gives each query head its own copy of the head that its group shares.
func repeatHeads(v, query *ir.Value) *ir.Value {
	heads := query.Dim(1)
	copies := v.Unsqueeze(2).Expand(shape(heads.Div(v.Dim(1)), 1, 1))
	return copies.Reshape(shape(v.Dim(0), heads, v.Dim(2), v.Dim(3)))
}

// scaledScores multiplies queries by keys, and by the node's scale, or else 1/sqrt(size).
func scaledScores(c *call, query, key *ir.Value) *ir.Value {
	scale := query.Dim(3).Float().Scalar().Sqrt().Reciprocal()
	if given := c.Float("scale", 0); given != 0 {
		scale = ir.Float(given)
	}
	return query.Mul(scale).MatMul(key.Transpose(0, 1, 3, 2))
}

func softcap(c *call, scores *ir.Value) *ir.Value {
	if limit := c.Float("softcap", 0); limit > 0 {
		return scores.Scale(1 / limit).Tanh().Scale(limit)
	}
	return scores
}

// later returns the matrix of the keys that come after each query, whose positions start at past. It
// is spelt as PyTorch spells it, which is the form that the custom attention looks for.
func later(query, key, past *ir.Value) *ir.Value {
	ones := ir.Float(1).Expand(shape(query.Dim(2), key.Dim(2)))
	return ir.Op("Trilu", ones, past.Scalar()).With("upper", 0).Equal(ir.Float(0))
}

func causalPenalty(query, key, past *ir.Value, amount float64) *ir.Value {
	return later(query, key, past).Where(ir.Float(amount), ir.Float(0))
}

func penalty(allowed *ir.Value, amount float64) *ir.Value {
	return allowed.Where(ir.Float(0), ir.Float(amount))
}

func lowerAttention(c *call) []*ir.Value {
	if c.In(6) != nil {
		return c.Refuse("nonpad_kv_seqlen describes an inference cache, which cannot be trained through")
	}
	query, key, value := c.X, c.In(1), c.In(2)
	grouped := !query.SameDim(1, key, 1)
	if c.X.Rank() == 3 {
		heads, sharedHeads := c.Int("q_num_heads", 1), c.Int("kv_num_heads", 1)
		query, key, value = splitHeads(query, heads), splitHeads(key, sharedHeads), splitHeads(value, sharedHeads)
		grouped = heads != sharedHeads
	}
	past := ir.Ints(0)
	if c.In(4) != nil {
		past, key, value = c.In(4).Dim(2), ir.Concat(2, c.In(4), key), ir.Concat(2, c.In(5), value)
	}
	presentKey, presentValue := key, value
	if grouped {
		key, value = repeatHeads(key, query), repeatHeads(value, query)
	}

	scores := scaledScores(c, query, key)
	capped := softcap(c, scores)
	bias := attentionBias(c, query, key, past)
	biased, weights, sees := maskedSoftmax(capped, bias, c.In(3) != nil)
	y := weights.MatMul(value)
	if sees != nil {
		y, weights = y.Mul(sees), weights.Mul(sees)
	}
	if c.X.Rank() == 3 {
		y = joinHeads(y)
	}
	stages := map[int]*ir.Value{0: scores, 1: capped, 2: biased, 3: weights}
	return []*ir.Value{y, presentKey, presentValue, stages[c.Int("qk_matmul_output_mode", 0)]}
}

// attentionBias returns the mask and causality as one term to add to the scores, or nil.
func attentionBias(c *call, query, key, past *ir.Value) *ir.Value {
	bias := c.In(3)
	if bias != nil && bias.DType == tensor.Bool {
		bias = penalty(bias, math.Inf(-1))
	}
	if c.Int("is_causal", 0) == 0 {
		return bias
	}
	causal := causalPenalty(query, key, past, math.Inf(-1))
	if bias == nil {
		return causal
	}
	return bias.Add(causal)
}

// maskedSoftmax also returns, if the bias may hide every key from a query, a factor that is 0 for
// such a query and else 1. Its weights are then numbers, where Softmax would give NaN.
func maskedSoftmax(scores, bias *ir.Value, mayHideAll bool) (biased, weights, sees *ir.Value) {
	if biased = scores; bias != nil {
		biased = scores.Add(bias)
	}
	if !mayHideAll {
		return biased, ir.Op("Softmax", biased), nil
	}
	sees = bias.Reduce("ReduceMax", true, -1).Greater(ir.Float(math.Inf(-1)))
	return biased, ir.Op("Softmax", scores.Add(sees.Where(bias, ir.Float(0)))), sees.Float()
}

func lowerRotary(c *call) []*ir.Value {
	cos, sin := c.In(1), c.In(2)
	if positions := c.In(3); positions != nil {
		cos, sin = cos.Gather(0, positions), sin.Gather(0, positions)
	}
	return []*ir.Value{rotate(c, cos, sin)}
}

// rotate turns the first pairs of features of each head by angles [batch, length, pairs].
func rotate(c *call, cos, sin *ir.Value) *ir.Value {
	x, headAxis := c.X, 1
	if c.X.Rank() == 3 {
		x, headAxis = x.ReshapeTo(0, 0, c.Int("num_heads", 0), -1), 2
		if c.Int("num_heads", 0) == 0 {
			x = c.X.Reshape(shape(c.X.DimRange(0, 2), -1, cos.Dim(2).Mul(ir.Ints(2))))
		}
	}
	cos, sin = cos.Unsqueeze(headAxis), sin.Unsqueeze(headAxis)
	interleaved, rotated := c.Int("interleaved", 0) != 0, c.Int("rotary_embedding_dim", 0)
	if rotated == 0 {
		return rotatePairs(x, cos, sin, interleaved).ReshapeLike(c.X)
	}
	turned := rotatePairs(x.Slice(3, 0, rotated), cos.Slice(3, 0, rotated/2), sin.Slice(3, 0, rotated/2), interleaved)
	return ir.Concat(3, turned, x.Slice(3, rotated, math.MaxInt)).ReshapeLike(c.X)
}

// rotatePairs pairs neighbours on the last axis of x if they are interleaved, and else its halves.
// Those are spelt as Llama's exports spell them, which is the form that the custom operator looks for.
func rotatePairs(x, cos, sin *ir.Value, interleaved bool) *ir.Value {
	if !interleaved {
		half, axis := cos.Dim(3), ir.Ints(3)
		turned := ir.Concat(3, ir.Op("Slice", x, half, ir.Ints(math.MaxInt), axis).Neg(), ir.Op("Slice", x, ir.Ints(0), half, axis))
		return x.Mul(ir.Concat(3, cos, cos)).Add(turned.Mul(ir.Concat(3, sin, sin)))
	}
	parts := x.ReshapeTo(0, 0, 0, -1, 2).Split(4, 1, 1)
	cos, sin = cos.Unsqueeze(4), sin.Unsqueeze(4)
	first, second := parts[0].Mul(cos).Sub(parts[1].Mul(sin)), parts[0].Mul(sin).Add(parts[1].Mul(cos))
	return ir.Concat(4, first, second).ReshapeTo(0, 0, 0, -1)
}
