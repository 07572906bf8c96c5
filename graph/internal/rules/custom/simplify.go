package custom

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// Simplify saves passes over memory in a finished graph. It moves transposes on through elementwise
// operators until they cancel, and has products take over the nodes around them.
func Simplify(g *ir.Graph) {
	shareSizes(g)
	for _, node := range g.Nodes() {
		mergeTransposes(node)
		absorbIntoHeads(node)
		sinkTranspose(node)
		keepChannelsLast(node)
		skipTransposeForShape(node)
	}
	s := simplifier{readers: countReaders(g)}
	for _, node := range g.Nodes() {
		absorbIntoMatMul(node)
		s.extendMatMul(node)
		s.extendLinear(node)
		s.extendAttention(node)
		s.extendBatchNorm(node)
	}
	s.sumWithinProducts(g)
}

type simplifier struct {
	// readers only steers the rewrites. Were a count too low, a product would be computed twice.
	readers map[*ir.Value]int
}

func countReaders(g *ir.Graph) map[*ir.Value]int {
	readers := map[*ir.Value]int{}
	for _, root := range g.Roots() {
		readers[root.Source()]++
	}
	for _, node := range g.Nodes() {
		for _, v := range node.Reads() {
			if v != nil && node.Operator() != "Identity" {
				readers[v.Source()]++
			}
		}
	}
	return readers
}

// soleProducer returns the node of a custom operator that computes v, if only one node reads v.
func (s *simplifier) soleProducer(v *ir.Value, op string) *ir.Node {
	if v == nil || s.readers[v.Source()] != 1 {
		return nil
	}
	return from(v, op)
}

// replace computes a node's outputs by a variant of a product.
func (s *simplifier) replace(node, product *ir.Node, op string, inputs ...*ir.Value) *ir.Node {
	variant := product.Apply(inputs...)
	variant.Op, variant.Name = op, product.Name
	for i, output := range node.Outputs {
		s.readers[variant.Out(i)] = s.readers[output]
		output.Become(variant.Out(i))
	}
	return variant
}
