package layers

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The inputs of GroupQueryAttention after its queries, keys and values.
const (
	groupedPastKey   = 3
	groupedLastKey   = 5
	groupedCos       = 7
	groupedSin       = 8
	groupedPositions = 9
	groupedBias      = 10
	groupedSink      = 11
	groupedExtras    = 12
)

// lowerGroupQueryAttention serves a first prompt, whose padding is on the right.
func lowerGroupQueryAttention(c *call) []*ir.Value {
	if past := c.In(groupedPastKey); past != nil && past.Seen[2] > 0 {
		return c.Refuse("it reads a cache that is not empty; name those inputs past_key_values.N.key and .value to have them fed empty")
	}
	extras := c.Inputs[min(groupedExtras, len(c.Inputs)):]
	if slices.ContainsFunc(extras, func(v *ir.Value) bool { return v != nil }) || c.Int("qk_output", 0) != 0 {
		return c.Refuse("it quantises its cache, normalises its queries and keys, packs its batch or returns its scores, which is not supported")
	}
	query, key, value := groupedHeads(c)
	if c.Int("do_rotary", 0) != 0 {
		query, key = rotateHeads(c, query), rotateHeads(c, key)
	}
	scores := softcap(c, scaledScores(c, query, repeatHeads(key, query)))
	if bias := c.In(groupedBias); bias != nil {
		scores = scores.Add(bias)
	}
	weights := softmaxWithSink(c, scores.Add(hiddenKeys(c, query, key).Where(ir.Float(-math.MaxFloat32), ir.Float(0))))
	return []*ir.Value{joinHeads(weights.MatMul(repeatHeads(value, query))), key, value}
}

// groupedHeads splits the queries, keys and values into heads. The first input may hold all three.
func groupedHeads(c *call) (query, key, value *ir.Value) {
	heads, shared := c.Int("num_heads", 1), c.Int("kv_num_heads", 1)
	if c.In(1) != nil {
		return splitHeads(c.X, heads), splitHeads(c.In(1), shared), splitHeads(c.In(2), shared)
	}
	parts := c.X.ReshapeTo(0, 0, heads+2*shared, -1).Split(2, heads, shared, shared)
	return parts[0].Transpose(0, 2, 1, 3), parts[1].Transpose(0, 2, 1, 3), parts[2].Transpose(0, 2, 1, 3)
}

// rotateHeads turns as many features of each head as the tables of angles have pairs for.
func rotateHeads(c *call, x *ir.Value) *ir.Value {
	positions := ir.Iota(c.X.Dim(1)).Unsqueeze(0)
	if given := c.In(groupedPositions); given != nil {
		positions = positions.Add(given.ReshapeTo(-1).Slice(0, 0, 1)) // of a first prompt, the runtime reads no more
	}
	cos, sin := c.In(groupedCos).Gather(0, positions).Unsqueeze(1), c.In(groupedSin).Gather(0, positions).Unsqueeze(1)
	interleaved, rotated := c.Int("rotary_interleaved", 0) != 0, 2*c.Pin(c.In(groupedCos), 1)
	if rotated*c.Int("num_heads", 1) == c.Y.Seen[2] {
		return rotatePairs(x, cos, sin, interleaved)
	}
	return ir.Concat(3, rotatePairs(x.Slice(3, 0, rotated), cos, sin, interleaved), x.Slice(3, rotated, math.MaxInt))
}

// hiddenKeys returns which keys each query does not see. A causal one never reaches the padding after it.
func hiddenKeys(c *call, query, key *ir.Value) *ir.Value {
	if c.Int("causal", 1) == 0 {
		return ir.Iota(c.X.Dim(1)).Greater(c.In(groupedLastKey).Cast(tensor.Int64).ReshapeTo(-1, 1, 1, 1))
	}
	hidden := later(query, key, ir.Ints(0))
	if window := c.Int("local_window_size", -1); window > 0 {
		return hidden.Or(later(query, key, ir.Ints(-window)).Not())
	}
	return hidden
}

// softmaxWithSink lets one more score for each head take a share that no key gets.
func softmaxWithSink(c *call, scores *ir.Value) *ir.Value {
	sink := ir.Float(0)
	if given := c.In(groupedSink); given != nil {
		sink = given.Unsqueeze(1, 2)
	} else if c.Int("smooth_softmax", 0) != 1 {
		return ir.Op("Softmax", scores)
	}
	column := sink.Expand(shape(scores.DimRange(0, 3), 1))
	return ir.Op("Softmax", ir.Concat(3, scores, column)).Slice(3, 0, -1)
}
