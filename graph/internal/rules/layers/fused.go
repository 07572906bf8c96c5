package layers

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The operators here are those that ONNX Runtime's transformer optimiser writes into a model.

func lowerFusedAttention(c *call) []*ir.Value {
	if c.In(4) != nil || c.Int("do_rotary", 0) != 0 {
		return c.Refuse("it reads a cache or has a rotary embedding: train the model from before it was optimised")
	}
	projected := c.X.MatMul(c.In(1))
	if bias := c.In(2); bias != nil {
		projected = projected.Add(bias)
	}
	sizes := intsOr(c, "qkv_hidden_sizes", c.Pin(c.In(1), 1)/3, 3)
	parts := projected.Split(2, sizes...)
	for i, part := range parts {
		parts[i] = splitHeads(part, c.Int("num_heads", 1))
	}
	return attendFused(c, parts, c.In(3), c.In(5))
}

func lowerMultiHeadAttention(c *call) []*ir.Value {
	if c.In(1) == nil || c.In(2) == nil || c.In(6) != nil {
		return c.Refuse("it reads a cache or packed inputs: train the model from before it was optimised")
	}
	if c.Int("unidirectional", 0) != 0 && !c.X.SameDim(-2, c.In(1), -2) {
		return c.Refuse("it is unidirectional, which is not defined where queries and keys may differ in number")
	}
	parts, start := slices.Clone(c.Inputs[:3]), ir.Ints(0)
	for i, part := range parts {
		if part.Rank() != 3 {
			continue // already split into heads, with its bias added
		}
		if bias := c.In(3); bias != nil {
			end := start.Add(part.Dim(2))
			part, start = part.Add(ir.Op("Slice", bias, start, end)), end
		}
		parts[i] = splitHeads(part, c.Int("num_heads", 1))
	}
	return attendFused(c, parts, c.In(4), c.In(5))
}

// attendFused takes the queries, keys and values, split into heads.
func attendFused(c *call, parts []*ir.Value, mask, bias *ir.Value) []*ir.Value {
	query, key, value := parts[0], parts[1], parts[2]
	scores := scaledScores(c, query, key)
	if bias != nil {
		scores = scores.Add(bias)
	}
	if mask != nil {
		allowed := allowedKeys(c, mask, key.Dim(2))
		if allowed == nil {
			return c.Refuse("its mask has the shape %v, which is not supported", mask.Seen)
		}
		scores = scores.Add(penalty(allowed, c.Float("mask_filter_value", -10000)))
	}
	if c.Int("unidirectional", 0) != 0 {
		scores = scores.Add(causalPenalty(query, key, ir.Ints(0), -math.MaxFloat32))
	}
	return []*ir.Value{joinHeads(ir.Op("Softmax", scores).MatMul(value))}
}

// allowedKeys turns the forms of mask into booleans that broadcast against the scores. It returns
// nil for an unknown form.
func allowedKeys(c *call, mask, keys *ir.Value) *ir.Value {
	values, positions := mask.Cast(tensor.Int64), ir.Iota(keys)
	switch batch := c.X.Seen[0]; {
	case mask.Rank() == 1 && mask.Seen[0] == batch:
		return positions.Less(values.Unsqueeze(1, 2, 3))
	case mask.Rank() == 1 && mask.Seen[0] == 2*batch:
		bounds := values.ReshapeTo(2, -1, 1, 1, 1)
		return positions.Less(bounds.Gather(0, ir.Int(0))).And(positions.GreaterOrEqual(bounds.Gather(0, ir.Int(1))))
	case mask.Rank() == 2:
		return values.Greater(ir.Int(0)).Unsqueeze(1, 2)
	case mask.Rank() == 3:
		return values.Greater(ir.Int(0)).Unsqueeze(1)
	}
	return nil
}

func lowerEmbedLayerNorm(c *call) []*ir.Value {
	words, segments, mask, positions := c.X, c.In(1), c.In(7), c.In(8)
	if positions == nil {
		positions = ir.Iota(words.Dim(1))
	}
	sum := c.In(2).Gather(0, words).Add(c.In(3).Gather(0, positions))
	if segments != nil {
		sum = sum.Add(c.In(4).Gather(0, segments))
	}
	zero, one := ir.Const(tensor.Scalar(int32(0))), ir.Const(tensor.Scalar(int32(1)))
	lengths := zero.Expand(words.Dim(0))
	if mask != nil {
		lengths = mask.Equal(one).Cast(tensor.Int32).Sum(1)
	}
	return []*ir.Value{ir.Op("LayerNormalization", sum, c.In(5), c.In(6)).With("epsilon", c.Float("epsilon", 1e-12)), lengths, sum}
}

// lowerFusedRotary takes positions for each token, or one for the first token of every sequence.
func lowerFusedRotary(c *call) []*ir.Value {
	if c.Int("is_packed_batching", 0) != 0 {
		return c.Refuse("packed batches are not supported")
	}
	positions := c.In(1)
	if positions.Rank() < 2 {
		positions = ir.Iota(c.X.Dim(c.X.Rank() - 2)).Add(positions).Unsqueeze(0)
	}
	return []*ir.Value{rotate(c, c.In(2).Gather(0, positions), c.In(3).Gather(0, positions))}
}
