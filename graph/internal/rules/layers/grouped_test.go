package layers_test

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var groupedCases = gradcheck.Cases{
	"com.microsoft.GroupQueryAttention": func(d *draw) *ir.Value {
		return groupedAttention(d, func(node *ir.Node, _ int) {
			node.With("local_window_size", pick(d, -1, 1, 2, 3)).With("softcap", pick(d, 0, 1.5)).With("smooth_softmax", d.Int(0, 1))
			node.Inputs[11] = maybeWeight(d, 2)
		})
	},
	"com.microsoft.GroupQueryAttention/rotary": func(d *draw) *ir.Value {
		return groupedAttention(d, func(node *ir.Node, _ int) {
			node.With("do_rotary", 1).With("rotary_interleaved", pick(d, 0, 1))
			pairs := pick(d, 8, 16)
			node.Inputs[7], node.Inputs[8] = d.Constant(-1, 1, 8, pairs), d.Constant(-1, 1, 8, pairs)
		})
	},
	"com.microsoft.GroupQueryAttention/positions": func(d *draw) *ir.Value {
		return groupedAttention(d, func(node *ir.Node, length int) {
			node.With("do_rotary", 1)
			node.Inputs[7], node.Inputs[8], node.Inputs[9] = d.Constant(-1, 1, 8, 16), d.Constant(-1, 1, 8, 16), d.Indices(0, 3, d.Batch(), length)
		})
	},
	"com.microsoft.GroupQueryAttention/bias": func(d *draw) *ir.Value {
		return groupedAttention(d, func(node *ir.Node, length int) {
			node.With("softcap", pick(d, 0, 1.5)).With("scale", d.Float(0.1, 0.3))
			node.Inputs[10] = d.Weight(pick(d, 1, d.Batch()), pick(d, 1, 2), length, length)
		})
	},
	"com.microsoft.GroupQueryAttention/both ways": func(d *draw) *ir.Value {
		return groupedAttention(d, func(node *ir.Node, _ int) { node.With("causal", 0) })
	},
}

// groupedAttention draws a node of two heads over rows that are padded on the right. The result is 0
// at the padding, where the runtime's is not defined.
func groupedAttention(d *draw, configure func(node *ir.Node, length int)) *ir.Value {
	const size = 32
	length, shared := d.Size(2, 4), d.Int(1, 2)
	heads := func(count int) *ir.Value { return d.WeightIn(-1, 1, d.Batch(), length, count*size) }
	inputs := make([]*ir.Value, 12)
	if d.Bool() {
		inputs[0] = heads(2 + 2*shared)
	} else {
		inputs[0], inputs[1], inputs[2] = heads(2), heads(shared), heads(shared)
	}
	total := inputs[0].Dim(1)
	last := total.Sub(d.Indices(1, 2, d.Batch()))
	inputs[5], inputs[6] = last.Cast(tensor.Int32), total.Scalar().Cast(tensor.Int32)
	node := microsoft("GroupQueryAttention", inputs...).With("num_heads", 2).With("kv_num_heads", shared)
	configure(node, length)
	return ir.Iota(total).LessOrEqual(last.Unsqueeze(1)).Unsqueeze(2).Where(node.Outs(3)[0], ir.Float(0))
}
