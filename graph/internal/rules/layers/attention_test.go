package layers_test

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var attentionCases = gradcheck.Cases{
	"Attention": func(d *draw) *ir.Value {
		queries, keys := d.Size(1, 3), d.Size(1, 3)
		node := attention(d, queries, keys)
		dims := pick(d, []int{queries, keys}, []int{d.Batch(), 1, queries, keys}, []int{d.Batch(), 4, queries, keys})
		var mask *ir.Value
		switch d.Int(0, 3) {
		case 1:
			mask = d.Mask(dims...)
		case 2:
			mask = d.Weight(dims...)
		case 3:
			mask = d.Mask(dims...).Where(ir.Float(0), ir.Float(math.Inf(-1)))
		}
		node.Inputs = append(node.Inputs, mask)
		return node.Out(0)
	},
	"Attention/cache": func(d *draw) *ir.Value {
		length, past := d.Size(1, 3), d.Size(1, 2)
		node := attention(d, length, length)
		shared := node.Int("kv_num_heads", node.In(1).Shape[1])
		node.Inputs = append(node.Inputs, nil, d.Weight(d.Batch(), shared, past, 2), d.Weight(d.Batch(), shared, past, 3))
		d.Also(node.Outs(3)[1:]...)
		return node.Out(0)
	},
	"Attention/scores": func(d *draw) *ir.Value {
		mode := pick(d, 0, 1, 2, 3)
		node := attention(d, 2, 3).With("is_causal", 0).With("qk_matmul_output_mode", mode)
		node.Inputs = append(node.Inputs, d.Weight(2, 3))
		d.Also(node.Out(3))
		return node.Out(0)
	},
	"RotaryEmbedding": func(d *draw) *ir.Value {
		d.Opset = 23
		length := d.Size(1, 3)
		node, pairs := rotary(d, ir.NewNode("RotaryEmbedding"), length)
		if d.Bool() {
			node.Inputs = append(node.Inputs, d.Weight(5, pairs), d.Weight(5, pairs), d.Indices(0, 4, d.Batch(), length))
		} else {
			node.Inputs = append(node.Inputs, d.Weight(d.Batch(), length, pairs), d.Weight(d.Batch(), length, pairs))
		}
		return node.Out(0)
	},

	"com.microsoft.RotaryEmbedding": func(d *draw) *ir.Value {
		length := d.Size(2, 3)
		node, pairs := rotary(d, microsoft("RotaryEmbedding"), length)
		if !node.Has("rotary_embedding_dim") && d.Bool() {
			node.With("num_heads", 0)
		}
		positions := d.Indices(0, 2, pick(d, []int{1}, []int{d.Batch(), length})...)
		node.Inputs = append(node.Inputs, positions, d.Weight(5, pairs), d.Weight(5, pairs))
		return node.Out(0)
	},
	"com.microsoft.Attention": func(d *draw) *ir.Value {
		length, sizes := d.Size(2, 4), []int{4, 4, 2 * d.Int(1, 2)}
		width := sizes[0] + sizes[1] + sizes[2]
		node := microsoft("Attention", d.WeightIn(-1, 1, d.Batch(), length, 4), d.WeightIn(-1, 1, 4, width), d.WeightIn(-1, 1, width),
			keyMask(d, length, length), nil, maybeWeight(d, d.Batch(), 2, length, length))
		if width != 12 {
			node.With("qkv_hidden_sizes", sizes)
		}
		return fusedSettings(d, node).Out(0)
	},
	"com.microsoft.Attention/bounds": func(d *draw) *ir.Value {
		endsThenStarts := ir.Concat(0, d.Indices(3, 4, d.Batch()), d.Indices(0, 2, d.Batch())).Cast(tensor.Int32)
		x := d.WeightIn(-1, 1, d.Batch(), 4, 4)
		return microsoft("Attention", x, d.WeightIn(-1, 1, 4, 12), d.Weight(12), endsThenStarts).With("num_heads", 2).Out(0)
	},
	"com.microsoft.MultiHeadAttention": func(d *draw) *ir.Value {
		queries, keys := d.Size(1, 4), d.Size(2, 4)
		causal := d.Int(0, 1)
		if causal == 1 {
			keys = d.Int(2, 4)
			queries = keys
		}
		mask := keyMask(d, queries, keys)
		dims := pick(d, []int{d.Batch(), keys, 4}, []int{d.Batch(), 2, keys, 2})
		node := microsoft("MultiHeadAttention", d.Weight(d.Batch(), queries, 4), d.Weight(dims...), d.Weight(dims...),
			maybeWeight(d, 12), mask, maybeWeight(d, 1, 2, queries, keys))
		return fusedSettings(d, node).With("unidirectional", causal).Out(0)
	},
	"com.microsoft.EmbedLayerNormalization": func(d *draw) *ir.Value {
		length := d.Size(1, 3)
		ids := func(high int) *ir.Value { return d.Indices(0, high, d.Batch(), length).Cast(tensor.Int32) }
		node := microsoft("EmbedLayerNormalization", ids(4), nil, d.Weight(5, 4), d.Weight(3, 4), nil, d.Weight(4), d.Weight(4),
			maybe(d, func() *ir.Value { return ids(1) }), maybe(d, func() *ir.Value { return ids(2) })).With("epsilon", epsilon(d))
		if d.Bool() {
			node.Inputs[1], node.Inputs[4] = ids(1), d.Weight(2, 4)
		}
		d.Also(node.Out(1).Float(), node.Out(2))
		return node.Out(0)
	},
}

// attention draws a node with four query heads, and no inputs beyond the values.
func attention(d *draw, queries, keys int) *ir.Node {
	d.Opset = 23
	shared := pick(d, 4, 2, 1)
	flat := d.Bool()
	input := func(heads, length, size int) *ir.Value {
		if flat {
			return d.Weight(d.Batch(), length, heads*size)
		}
		return d.Weight(d.Batch(), heads, length, size)
	}
	node := ir.NewNode("Attention", input(4, queries, 2), input(shared, keys, 2), input(shared, keys, 3))
	if flat {
		node.With("q_num_heads", 4).With("kv_num_heads", shared)
	}
	if d.Bool() {
		node.With("scale", d.Float(0.2, 1))
	}
	if d.Bool() {
		node.With("softcap", d.Float(1, 3))
	}
	return node.With("is_causal", d.Int(0, 1))
}

// rotary gives a node an input with two heads of 6 features, and returns how many pairs it turns.
func rotary(d *draw, node *ir.Node, length int) (_ *ir.Node, pairs int) {
	dims := pick(d, []int{d.Batch(), 2, length, 6}, []int{d.Batch(), length, 12})
	node.Inputs = []*ir.Value{d.Weight(dims...)}
	if pairs = d.Int(2, 3); pairs < 3 {
		node.With("rotary_embedding_dim", 2*pairs)
	}
	return node.With("num_heads", 2).With("interleaved", d.Int(0, 1)), pairs
}

// keyMask draws the forms of mask of the fused operators. Each leaves the first key open.
func keyMask(d *draw, queries, keys int) *ir.Value {
	form := pick(d, 0, 1, 2, 3)
	switch form {
	case 0:
		return nil
	case 1:
		return d.Indices(1, 2, d.Batch()).Cast(tensor.Int32)
	}
	mask := d.Indices(0, 1, append([]int{d.Batch(), queries}[:form-1], keys)...)
	return mask.Max(ir.Iota(mask.Dim(-1)).Equal(ir.Int(0)).Cast(tensor.Int64)).Cast(tensor.Int32)
}

func fusedSettings(d *draw, node *ir.Node) *ir.Node {
	if d.Bool() {
		node.With("scale", d.Float(0.2, 1))
	}
	return node.With("num_heads", 2).With("unidirectional", d.Int(0, 1))
}
