package custom

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// The operators of attention read and write heads where they lie, through any transpose that leaves
// the features last.

// absorbIntoHeads has such an operator read its inputs from before their transposes. An output that
// lies as an input does then needs that transpose, which its reader absorbs or cancels in turn.
func absorbIntoHeads(node *ir.Node) {
	var attributes []string // of the first inputs
	switch node.Operator() {
	case domain + ".Attention":
		attributes = []string{"query_order", "key_order", "value_order"}
	case domain + ".AttentionGrad":
		attributes = []string{"query_order", "key_order", "value_order", 5: "result_order"}
	case domain + ".Rotary":
		attributes = []string{"result_order"}
	default:
		return
	}
	moved := node.Apply(node.Inputs...)
	moved.Name = node.Name
	for i, attribute := range attributes {
		if attribute == "" {
			continue
		}
		if transpose := node.In(i).From("Transpose"); transpose != nil && keepsFeaturesLast(transpose.Ints("perm")) {
			moved.With(attribute, transpose.Ints("perm")).Inputs[i] = transpose.In(0)
		}
	}
	for i, output := range node.Outputs {
		y := moved.Out(i)
		if order := moved.Ints(attributes[i]); order != nil && node.Op != "Attention" {
			y = y.Transpose(order...)
		}
		output.Become(y)
	}
}

// extendAttention has an Attention write its result as the transpose that alone reads it.
func (s *simplifier) extendAttention(node *ir.Node) {
	if node.Operator() != "Transpose" || !keepsFeaturesLast(node.Ints("perm")) {
		return
	}
	if attention := s.soleProducer(node.In(0), "Attention"); attention != nil && !attention.Has("result_order") {
		s.replace(node, attention, "Attention", attention.Inputs...).With("result_order", ir.Inverse(node.Ints("perm")))
	}
}

func keepsFeaturesLast(order []int) bool {
	return order != nil && slices.Index(order, len(order)-1) == len(order)-1
}
