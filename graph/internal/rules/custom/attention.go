package custom

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// attention is softmax(scale * queries * keys' + mask) * values, as far as it has been found.
type attention struct {
	call *autodiff.Call
	// scores is the product of the queries and the keys.
	scores                *ir.Value
	scale, mask           *ir.Value
	causal, maskReplaces  bool
	queries, keys, values operand
}

// Attention fuses the MatMul that applies attention's weights to its values. Masks and scales must not be trained.
func Attention(c *autodiff.Call) *autodiff.Fusion {
	a := attention{call: c}
	weights, zeroesNaN := withoutNaNs(c.X)
	softmax, rank := weights.From("Softmax"), c.Y.Rank()
	if softmax == nil || !servesAttention(c) || c.X.Rank() != rank || c.In(1).Rank() != rank ||
		weights.Axis(softmax.Int("axis", -1)) != rank-1 || !a.findScores(softmax.In(0)) {
		return nil
	}
	product := a.scores.From("MatMul")
	a.queries, a.values = operandOf(a.unscaled(product.In(0))), operandOf(c.In(1))
	a.keys = transposedFrom(a.unscaled(product.In(1)))
	node := newNode("Attention").With("group", a.findGroup())
	operands := []operand{a.queries, a.keys, a.values}
	whole, packed := packedFrom(operands)
	if packed {
		operands = []operand{whole}
	}
	fusion := &autodiff.Fusion{Output: node.Out(0)}
	for _, o := range operands {
		fusion.Inputs = append(fusion.Inputs, o.source)
	}
	for i := range 3 {
		node.Inputs = append(node.Inputs, operands[i%len(operands)].value())
	}
	node.Inputs = append(node.Inputs, a.mask, times(a.scale, ir.Float(1)))
	setFlags(node, map[string]bool{"packed": packed, "causal": a.causal, "mask_replaces": a.maskReplaces, "zeroes_nan": zeroesNaN})
	fusion.Gradients = func(dy *ir.Value) []*ir.Value {
		gradients := gradientNode(node, dy).Outs(3)[:len(operands)]
		for i, o := range operands {
			gradients[i] = o.sourceGradient(gradients[i])
		}
		return gradients
	}
	return fusion
}

// servesAttention leaves out a few heads, which threads cannot share, and wide ones, which do not fit the cache.
func servesAttention(c *autodiff.Call) bool {
	const fewestHeads, largestSize = 4, 256
	rank := c.Y.Rank()
	return (rank == 3 || rank == 4) &&
		(c.Mode.AtEverySize || c.Y.Typical(0, rank-2) >= fewestHeads && c.Y.Typical(rank-1, rank) <= largestSize)
}

// withoutNaNs looks through Where(IsNaN(v), 0, v), which is how PyTorch serves a query that may see no key.
func withoutNaNs(v *ir.Value) (_ *ir.Value, found bool) {
	where := v.From("Where")
	if where == nil || !isConstant(where.In(1), 0) {
		return v, false
	}
	if test := where.In(0).From("IsNaN"); test == nil || test.In(0).Source() != where.In(2).Source() {
		return v, false
	}
	return where.In(2), true
}

// findScores goes back from a softmax's input, through masks and then scales, to a product.
func (a *attention) findScores(v *ir.Value) bool {
	var masks []*ir.Value
	if where := v.From("Where"); where != nil {
		scores, mask := filledBy(where)
		if scores == nil {
			return false
		}
		v, masks, a.maskReplaces = scores, append(masks, mask), true
	}
	for sum := v.From("Add"); sum != nil && !a.maskReplaces; sum = v.From("Add") {
		at := slices.IndexFunc(sum.Inputs, isScores)
		if at < 0 || a.call.Varies(sum.In(1-at)) {
			return false
		}
		v, masks = sum.In(at), append(masks, sum.In(1-at))
	}
	a.scores = a.unscaled(v)
	product, rank := a.scores.From("MatMul"), a.call.Y.Rank()
	if product == nil || product.In(0).Rank() != rank || product.In(1).Rank() != rank ||
		!slices.Equal(lastTwo(a.scores.Seen), lastTwo(a.call.X.Seen)) {
		return false
	}
	for _, mask := range masks {
		if !mask.Known() {
			return false
		}
		a.addMask(mask, len(masks) == 1)
	}
	return true
}

func lastTwo(sizes []int) []int { return ir.Between(sizes, -2, math.MaxInt) }

// isScores reports whether v is a product, perhaps scaled and masked.
func isScores(v *ir.Value) bool {
	if scaled, _ := splitScale(v.Source().Producer); scaled != nil {
		return isScores(scaled)
	}
	if sum := v.From("Add"); sum != nil {
		return slices.ContainsFunc(sum.Inputs, func(term *ir.Value) bool { return term.Rank() == v.Rank() && isScores(term) })
	}
	return v.From("MatMul") != nil
}

// filledBy serves PyTorch's masked_fill. The mask holds the fill where the Where chooses it, and else zero.
func filledBy(where *ir.Node) (scores, mask *ir.Value) {
	for _, at := range []int{1, 2} {
		if fill, known := where.In(at).ConstFloat(); known && fill < 0 && where.In(0).Known() {
			choices := []*ir.Value{where.In(0), ir.Float(0), ir.Float(0)}
			choices[at] = ir.Float(fill)
			mask = ir.Op("Where", choices...)
			mask.Facts = where.In(0).Facts
			mask.DType = where.In(at).DType
			return where.In(3 - at), mask
		}
	}
	return nil, nil
}

// unscaled looks through multiplications by scalars that are not trained, and adds them to the scale.
func (a *attention) unscaled(v *ir.Value) *ir.Value {
	node := v.Source().Producer
	scaled, factor := splitScale(node)
	if scaled == nil || scaled.Rank() != v.Rank() || a.call.Varies(node.In(1-slices.Index(node.Inputs, scaled))) ||
		node.In(0) == node.In(1) {
		return v
	}
	a.scale = times(a.scale, factor)
	return a.unscaled(scaled)
}

// addMask leaves causality to the operator, which then skips the keys that no query of a block sees.
func (a *attention) addMask(mask *ir.Value, alone bool) {
	if penalty, found := causalPenalty(mask, a.scores); found && (math.IsInf(penalty, -1) || alone && penalty < -1e38) {
		a.causal = true
		return
	}
	mask = mask.Unsqueeze(ir.Span(0, 2-mask.Rank())...)
	if a.mask != nil {
		mask = a.mask.Add(mask)
	}
	a.mask = mask
}

// causalPenalty finds Where(Trilu(ones) == 0, penalty, 0) in the shape of the scores' matrices.
func causalPenalty(mask, scores *ir.Value) (penalty float64, found bool) {
	where := mask.From("Where")
	if where == nil || mask.Rank() != 2 || !mask.SameDim(0, scores, -2) || !mask.SameDim(1, scores, -1) || !isConstant(where.In(2), 0) {
		return 0, false
	}
	equal := where.In(0).From("Equal")
	if equal == nil || !isConstant(equal.In(1), 0) {
		return 0, false
	}
	triangle := equal.In(0).From("Trilu")
	if triangle == nil || triangle.Int("upper", 1) != 0 || triangle.In(1) != nil && !isConstant(triangle.In(1), 0) {
		return 0, false
	}
	if ones := triangle.In(0).From("Expand"); ones == nil || !isConstant(ones.In(0), 1) {
		return 0, false
	}
	return where.In(1).ConstFloat()
}

// findGroup reads the keys and values from before their heads are repeated, and returns how often they are.
func (a *attention) findGroup() int {
	keys, group := repeatedFrom(a.keys.source)
	values, valueGroup := repeatedFrom(a.values.source)
	if group == 1 || group != valueGroup || !slices.IsSorted(a.keys.order) {
		return 1
	}
	a.keys.source, a.values.source = keys, values
	return group
}
