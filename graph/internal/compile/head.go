package compile

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// head is the end of a language model, which turns each position's features into its logits.
type head struct {
	features, logits *ir.Value
	// trained lists the parameters that it reads.
	trained []*ir.Value
}

// findHead walks back from logits of [rows, tokens, classes] to the first single value that is narrower.
// It returns nil if a node on the way may mix positions.
func findHead(logits *ir.Value, trained []*ir.Value) *head {
	open := []*ir.Value{logits.Source()}
	for _, node := range slices.Backward(ir.Sorted(logits)) {
		at := slices.IndexFunc(open, func(v *ir.Value) bool { return v.Producer == node })
		if at < 0 {
			continue
		}
		inputs := positionInputs(node)
		if len(inputs) == 0 {
			return nil
		}
		open = slices.Delete(open, at, at+1)
		for _, input := range inputs {
			if !slices.Contains(open, input) {
				open = append(open, input)
			}
		}
		if width := open[0].Shape[2]; len(open) == 1 && 0 < width && width < logits.Shape[2] {
			return newHead(open[0], logits, trained)
		}
	}
	return nil
}

// positionInputs returns the inputs that have positions, if a node treats each of those apart.
func positionInputs(node *ir.Node) (inputs []*ir.Value) {
	multiplies := node.Operator() == "MatMul" || node.Operator() == "com.microsoft.MatMulNBits"
	if !multiplies && !slices.Contains([]string{"Add", "Sub", "Mul", "Div", "Tanh"}, node.Operator()) {
		return nil
	}
	for i, input := range node.Inputs {
		switch {
		case input == nil:
		case !input.Known():
			return nil
		case multiplies && i > 0:
			if node.Op == "MatMul" && input.Rank() != 2 {
				return nil
			}
		case input.Rank() == 3:
			inputs = append(inputs, input.Source())
		case input.Rank() > 1:
			return nil
		}
	}
	return inputs
}

// newHead returns nil if the logits depend on the batch other than through the features.
func newHead(features, logits *ir.Value, trained []*ir.Value) *head {
	h := &head{features: features, logits: logits}
	for _, v := range h.body().Free() {
		switch {
		case v.Const != nil || v.Opaque != nil:
		case slices.Contains(trained, v):
			h.trained = append(h.trained, v)
		default:
			return nil
		}
	}
	return h
}

// body holds the head's nodes, and those that prepare its weights.
func (h *head) body() *ir.Body {
	return &ir.Body{Inputs: []*ir.Value{h.features}, Outputs: []*ir.Value{h.logits}, Captures: []*ir.Value{h.features}}
}
