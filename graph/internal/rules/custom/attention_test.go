package custom_test

import (
	"math"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var hidden = math.Inf(-1)

// heads draws an input as a projection leaves it, and splits it into heads.
func (b *bench) heads(batch, count, length, size int) *ir.Value {
	x := b.open(batch, length, count*size)
	return x.Reshape(ir.Concat(0, x.DimRange(0, 2), ir.Ints(count, size))).Transpose(0, 2, 1, 3)
}

func repeated(heads *ir.Value, count, group, size int) *ir.Value {
	dims := ir.Op("Shape", heads)
	copies := heads.Unsqueeze(2).Expand(ir.Ints(group, 1, 1))
	return copies.Reshape(ir.Concat(0, dims.Slice(0, 0, 1), ir.Ints(count*group), dims.Slice(0, 2, 3), ir.Ints(size)))
}

func scoresOf(queries, keys *ir.Value) *ir.Value { return queries.MatMul(keys.Transpose(0, 1, 3, 2)) }

func attend(scores, values *ir.Value) *ir.Value {
	return ir.Op("Softmax", scores).MatMul(values).Transpose(0, 2, 1, 3)
}

func causalMask(queries, keys *ir.Value) *ir.Value {
	dims := ir.Concat(0, ir.Op("Shape", queries).Slice(0, -2, -1), ir.Op("Shape", keys).Slice(0, -2, -1))
	return ir.Op("Trilu", ir.Float(1).Expand(dims)).With("upper", 0).Equal(ir.Float(0)).Where(ir.Float(hidden), ir.Float(0))
}

// attends checks that the scores are nowhere in the graph, and returns how often it uses each operator.
func (b *bench) attends(y *ir.Value, operators ...string) map[string]int {
	b.Helper()
	uses := b.agrees(y, append(operators, "Attention", "AttentionGrad")...)
	b.lacks(uses, "Softmax", "onnxtrain.MatMul")
	return uses
}

func (b *bench) lacks(uses map[string]int, operators ...string) {
	b.Helper()
	for _, operator := range operators {
		if uses[operator] > 0 {
			b.Errorf("%s is still used: %v", operator, uses)
		}
	}
}

func TestAttentionOnOddShapes(t *testing.T) {
	rounds(t, 14, func(b *bench) {
		batch, shared, group := b.between(1, 3), b.between(1, 2), b.between(1, 3)
		queries, keys, size, valueSize := b.pick(1, 7, 49, 101), b.pick(1, 16, 37, 131), b.pick(3, 32, 70), b.pick(5, 64, 81)
		q := b.heads(b.pick(1, batch), shared*group, queries, size)
		k, v := b.heads(batch, shared, keys, size), b.heads(b.pick(1, batch), shared, keys, valueSize)
		if group > 1 {
			k, v = repeated(k, shared, group, size), repeated(v, shared, group, valueSize)
		}
		scores := scoresOf(q.Scale(0.5), k).Div(ir.Float(math.Sqrt(float64(size))))
		if b.pick(0, 1, 1) == 1 {
			scores = ir.Const(b.noise(b.pick(1, batch), b.pick(1, shared*group), b.pick(1, queries), b.pick(1, keys, keys))).Add(scores)
		}
		if b.pick(0, 1) == 1 {
			scores = scores.Add(causalMask(q, k))
		}
		b.lacks(b.attends(attend(scores, v)), "Transpose", "Expand", "Trilu")
	})
}

// PyTorch's newer exporter turns the keys as a stack of one dimension.
func TestAttentionReadsKeysThroughReshapes(t *testing.T) {
	b := newBench(t, 0)
	q, k, v := b.heads(2, 3, 9, 4), b.heads(2, 3, 9, 4), b.heads(2, 3, 9, 4)
	dims := ir.Op("Shape", k)
	length, size := dims.Slice(0, -2, -1), dims.Slice(0, -1, math.MaxInt)
	turned := ir.Op("Reshape", k, ir.Concat(0, ir.Ints(-1), length, size)).Transpose(0, 2, 1)
	turned = ir.Op("Reshape", turned, ir.Concat(0, dims.Slice(0, 0, -2), size, length))
	b.lacks(b.attends(attend(q.Scale(0.7).MatMul(turned.Scale(0.7)), v)), "Transpose")
}

func TestAttentionReadsAPackedProjectionInPlace(t *testing.T) {
	rounds(t, 4, func(b *bench) {
		count, order := b.pick(1, 3), [][]int{{0, 2, 1, 3}, {1, 2, 0, 3}}[b.between(0, 1)]
		x := b.open(5, 5, 3*count*7)
		parts := x.Split(2, count*7, count*7, count*7)
		if whole := x.ReshapeTo(0, 0, 3, -1); b.pick(0, 1) == 1 {
			parts = []*ir.Value{whole.Gather(2, ir.Int(0)), whole.Gather(2, ir.Int(1)), whole.Gather(2, ir.Int(2))}
		}
		for i, part := range parts {
			parts[i] = part.ReshapeTo(0, 0, count, 7).Transpose(order...)
		}
		b.lacks(b.attends(attend(scoresOf(parts[0], parts[1]), parts[2])), "Transpose", "Split", "Pad")
		b.attends(attend(scoresOf(parts[1], parts[0]), parts[2]))
	})
}

func TestAttentionAtTheEdges(t *testing.T) {
	// The second query may see no key.
	allowed := ir.Const(tensor.MustNew([]bool{true, false, true, false, false, false, true, true, true}, 3, 3))
	penalty := func(amount float64) *ir.Value { return allowed.Where(ir.Float(0), ir.Float(amount)) }
	for name, weigh := range map[string]func(scores *ir.Value) *ir.Value{
		"an infinite mask":  func(s *ir.Value) *ir.Value { return ir.Op("Softmax", s.Add(penalty(hidden))) },
		"the lowest number": func(s *ir.Value) *ir.Value { return ir.Op("Softmax", s.Add(penalty(-math.MaxFloat32))) },
		"a fill":            func(s *ir.Value) *ir.Value { return ir.Op("Softmax", allowed.Where(s, ir.Float(-1e9))) },
		"an infinite fill":  func(s *ir.Value) *ir.Value { return ir.Op("Softmax", allowed.Not().Where(ir.Float(hidden), s)) },
		"large scores":      func(s *ir.Value) *ir.Value { return ir.Op("Softmax", s.Scale(1e6)) },
		"an infinite score": func(s *ir.Value) *ir.Value { return ir.Op("Softmax", s.Add(ir.Floats(0, math.Inf(1), 0))) },
		"a NaN":             func(s *ir.Value) *ir.Value { return ir.Op("Softmax", s.Add(ir.Floats(0, math.NaN(), 0).Unsqueeze(1))) },
		"zeros for NaN": func(s *ir.Value) *ir.Value {
			weights := ir.Op("Softmax", s.Add(penalty(hidden)))
			return ir.Op("IsNaN", weights).Where(ir.Float(0), weights)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, 0)
			b.attends(weigh(b.normal(2, 3, 4).MatMul(b.normal(2, 4, 3))).MatMul(b.normal(2, 3, 5)))
		})
	}
}

func TestFrozenAttentionIsFused(t *testing.T) {
	b := newBench(t, 0)
	frozen := func() *ir.Value { return ir.Const(b.noise(2, 3, 5, 4)) }
	b.lacks(b.agrees(attend(scoresOf(frozen(), frozen()), frozen()).Mul(b.normal(4)), "Attention"), "Softmax")
}

func TestAttentionOfNothing(t *testing.T) {
	for _, sizes := range [][3]int{{0, 3, 4}, {1, 0, 4}, {1, 3, 0}} {
		b := newBench(t, 0)
		batch, queries, keys := sizes[0], sizes[1], sizes[2]
		q, k := b.normal(batch, 2, queries, 5), b.normal(1, 2, keys, 5)
		y := node("Attention", q, k, k, nil, ir.Float(1)).Out(0)
		for _, v := range append(node("AttentionGrad", q, k, k, nil, ir.Float(1), q).Outs(3), y) {
			if got := b.evaluate(v.Abs().SumAll()).At(0); got != 0 {
				t.Errorf("at the sizes %v, the sum is %v", sizes, got)
			}
		}
	}
}

func TestTrainedMasksAndScalesKeepTheirGradients(t *testing.T) {
	for _, trained := range []func(b *bench, scores *ir.Value) *ir.Value{
		func(b *bench, scores *ir.Value) *ir.Value { return scores.Add(b.normal(2, 5, 5)) },
		func(b *bench, scores *ir.Value) *ir.Value { return scores.Div(b.normal(1).Exp()) },
	} {
		b := newBench(t, 0)
		b.agrees(attend(trained(b, scoresOf(b.heads(1, 2, 5, 4), b.heads(1, 2, 5, 4))), b.heads(1, 2, 5, 4)), "SoftmaxGrad")
	}
}

func TestWeightsThatAreAlsoReadGetBothGradients(t *testing.T) {
	b := newBench(t, 0)
	weights := ir.Op("Softmax", scoresOf(b.heads(2, 2, 5, 4), b.heads(2, 2, 5, 4)))
	b.agrees(weights.MatMul(b.heads(2, 2, 5, 5)).Add(weights.Square()), "AttentionGrad", "SoftmaxGrad")
}

func TestOperatorsOfAttentionAreFused(t *testing.T) {
	microsoft := func(op string, inputs ...*ir.Value) *ir.Node {
		n := ir.NewNode(op, inputs...)
		n.Domain = "com.microsoft"
		return n
	}
	int32s := func(values ...int32) *ir.Value { return ir.Const(tensor.Vector(values...)) }
	t.Run("Attention", func(t *testing.T) {
		b := newBench(t, 0)
		b.opset = 23
		allowed := ir.Const(b.noise(2, 1, 5, 5)).Greater(ir.Float(0.5))
		y := ir.Op("Attention", b.open(2, 5, 24), b.open(2, 5, 12), b.open(2, 5, 12), allowed)
		b.attends(y.With("q_num_heads", 4).With("kv_num_heads", 2).With("is_causal", 1))
	})
	t.Run("MultiHeadAttention", func(t *testing.T) {
		b := newBench(t, 0)
		y := microsoft("MultiHeadAttention", b.open(2, 5, 24), b.open(2, 7, 24), b.open(2, 7, 24), nil, int32s(7, 3))
		b.lacks(b.attends(y.With("num_heads", 4).Out(0)), "Transpose")
	})
	t.Run("GroupQueryAttention", func(t *testing.T) {
		b := newBench(t, 0)
		angles := ir.Const(b.noise(64, 8))
		y := microsoft("GroupQueryAttention", b.open(2, 53, 10*16), nil, nil, nil, nil, int32s(52, 52), int32s(53), ir.Op("Cos", angles), ir.Op("Sin", angles))
		y.With("num_heads", 6).With("kv_num_heads", 2).With("do_rotary", 1).Outs(3)
		b.lacks(b.attends(y.Out(0), "Rotary"), "Transpose", "Trilu", "Neg")
	})
}

func TestRotary(t *testing.T) {
	rounds(t, 5, func(b *bench) {
		length, half := b.between(1, 9), b.pick(1, 11, 16, 20)
		x := b.heads(2, 3, length, 2*half)
		angles := func() *ir.Value { return ir.Const(b.noise(b.pick(1, 2), 1, length, 2*half)) }
		turned := ir.Concat(-1, x.Slice(3, half, math.MaxInt).Neg(), x.Slice(-1, 0, half))
		b.lacks(b.agrees(x.Mul(angles()).Add(turned.Mul(angles())).Transpose(0, 2, 1, 3), "Rotary"), "Transpose", "Neg")
	})
}

func TestRMSNormAndGatedUnits(t *testing.T) {
	rounds(t, 9, func(b *bench) {
		rows, width := b.pick(1, 300), b.pick(3, 16, 100)
		x, scale := b.open(2, rows, width), b.normal(width)
		root := x.Pow(ir.Float(2)).MeanKeep(-1).Plus(1e-3).Sqrt()
		y := []*ir.Value{
			scale.Mul(x.Mul(root.Reciprocal())), scale.Mul(x).Mul(ir.Float(1).Div(root)), x.Div(root).Mul(scale),
			ir.Op("SimplifiedLayerNormalization", x, scale).With("epsilon", 0.1),
		}[b.between(0, 3)].Scale(4)
		gate := y.Add(y.Pow(ir.Float(3)).Scale(0.044715)).Scale(math.Sqrt(2 / math.Pi)).Tanh().Plus(1)
		unit := []*ir.Value{y.Mul(y.Sigmoid()), ir.Op("Gelu", y).With("approximate", "tanh"), y.Scale(0.5).Mul(gate)}[b.between(0, 2)]
		if b.pick(0, 1) == 1 {
			unit = unit.Mul(x.Tanh())
		}
		b.lacks(b.agrees(unit.Add(x), "RowNorm", "RowNormGrad", "Swish", "SwishGrad"), "ReduceMean", "Exp", "Gelu", "Pow")
	})
}
