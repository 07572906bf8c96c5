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

// repeatHeads gives each of a group of query heads its own copy of the head that they share.
func repeatHeads(v *ir.Value, heads, group int) *ir.Value {
	if group == 1 {
		return v
	}
	copies := v.Unsqueeze(2).Expand(ir.Ints(1, 1, group, 1, 1))
	return copies.Reshape(shape(v.Dim(0), heads*group, v.Dim(2), v.Dim(3)))
}

// scaledScores multiplies queries by keys, and by the node's scale, or else 1/sqrt(size).
func scaledScores(c *call, query, key *ir.Value) *ir.Value {
	scale := query.Dim(3).Float().Scalar().Sqrt().Reciprocal()
	if given := c.Float("scale", 0); given != 0 {
		scale = ir.Float(given)
	}
	return query.Mul(scale).MatMul(key.Transpose(0, 1, 3, 2))
}

// notLater returns the matrix that lets each query see the keys up to its own position.
func notLater(query, key, past *ir.Value) *ir.Value {
	return ir.Iota(key.Dim(2)).LessOrEqual(ir.Iota(query.Dim(2)).Add(past).Unsqueeze(1))
}

func penalty(allowed *ir.Value, amount float64) *ir.Value {
	return allowed.Where(ir.Float(0), ir.Float(amount))
}

func lowerAttention(c *call) []*ir.Value {
	if c.In(6) != nil {
		return c.Refuse("nonpad_kv_seqlen describes an inference cache, which cannot be trained through")
	}
	query, key, value := c.X, c.In(1), c.In(2)
	heads, sharedHeads := c.Int("q_num_heads", 1), c.Int("kv_num_heads", 1)
	if c.X.Rank() == 3 {
		query, key, value = splitHeads(query, heads), splitHeads(key, sharedHeads), splitHeads(value, sharedHeads)
	} else {
		heads, sharedHeads = c.Pin(query, 1), c.Pin(key, 1)
	}
	past := ir.Ints(0)
	if c.In(4) != nil {
		past, key, value = c.In(4).Dim(2), ir.Concat(2, c.In(4), key), ir.Concat(2, c.In(5), value)
	}

	scores := scaledScores(c, query, repeatHeads(key, sharedHeads, heads/sharedHeads))
	capped := scores
	if limit := c.Float("softcap", 0); limit > 0 {
		capped = scores.Scale(1 / limit).Tanh().Scale(limit)
	}
	biased, weights := maskedSoftmax(capped, attentionBias(c, query, key, past))
	y := weights.MatMul(repeatHeads(value, sharedHeads, heads/sharedHeads))
	if c.X.Rank() == 3 {
		y = joinHeads(y)
	}
	stages := map[int]*ir.Value{0: scores, 1: capped, 2: biased, 3: weights}
	return []*ir.Value{y, key, value, stages[c.Int("qk_matmul_output_mode", 0)]}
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
	causal := penalty(notLater(query, key, past), math.Inf(-1))
	if bias == nil {
		return causal
	}
	return bias.Add(causal)
}

// maskedSoftmax gives a query that may see no key weights of zero, where Softmax would give NaN.
func maskedSoftmax(scores, bias *ir.Value) (biased, weights *ir.Value) {
	if bias == nil {
		return scores, ir.Op("Softmax", scores)
	}
	sees := bias.Reduce("ReduceMax", true, -1).Greater(ir.Float(math.Inf(-1)))
	return scores.Add(bias), ir.Op("Softmax", scores.Add(sees.Where(bias, ir.Float(0)))).Mul(sees.Float())
}

func lowerRotary(c *call) []*ir.Value {
	cos, sin := c.In(1), c.In(2)
	if positions := c.In(3); positions != nil {
		cos, sin = cos.Gather(0, positions), sin.Gather(0, positions)
	}
	return []*ir.Value{rotate(c, cos, sin, c.Pin(c.In(1), -1))}
}

// rotate turns the first pairs of features of each head by angles [batch, length, pairs].
func rotate(c *call, cos, sin *ir.Value, pairs int) *ir.Value {
	x, size, headAxis := c.X, c.Pin(c.X, -1), 1
	if c.X.Rank() == 3 {
		if heads := c.Int("num_heads", 0); heads > 0 {
			size /= heads
		} else {
			size = 2 * pairs
		}
		x, headAxis = x.ReshapeTo(0, 0, -1, size), 2
	}
	if rotated := c.Int("rotary_embedding_dim", 0); rotated > 0 {
		pairs = rotated / 2
	}
	cos, sin = cos.Slice(2, 0, pairs).Unsqueeze(headAxis), sin.Slice(2, 0, pairs).Unsqueeze(headAxis)

	layout, pairAxis := []int{0, 0, 0, 2, pairs}, 3
	if c.Int("interleaved", 0) != 0 {
		layout, pairAxis = []int{0, 0, 0, pairs, 2}, 4
	}
	parts := x.Slice(3, 0, 2*pairs).ReshapeTo(layout...).Split(pairAxis, 1, 1)
	cos, sin = cos.Unsqueeze(pairAxis), sin.Unsqueeze(pairAxis)
	first, second := parts[0].Mul(cos).Sub(parts[1].Mul(sin)), parts[0].Mul(sin).Add(parts[1].Mul(cos))
	y := ir.Concat(pairAxis, first, second).ReshapeTo(0, 0, 0, -1)
	if 2*pairs < size {
		y = ir.Concat(3, y, x.Slice(3, 2*pairs, size))
	}
	return y.Reshape(c.X.Dims())
}
