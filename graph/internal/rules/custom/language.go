package custom

import "github.com/onnxtrain/onnxtrain/graph/internal/ir"

// CrossEntropy returns the loss of each row of logits, and its likeliest class as a float32. Factors may be
// nil. Otherwise slopes is the gradient of the losses' sum, with each times its factor.
func CrossEntropy(logits, labels, factors *ir.Value) (losses, best, slopes *ir.Value) {
	outputs := newNode("CrossEntropy", logits, labels, factors).Outs(4)
	return outputs[1].Add(outputs[2].Log()), outputs[3], outputs[0]
}

// QuantizedLinear multiplies the rows of x by a matrix of 4-bit numbers, as MatMulNBits stores it, or by the
// transpose. Zeros may be nil, or has a float32 for each scale.
func QuantizedLinear(x, packed, scales, zeros *ir.Value, transpose bool) *ir.Value {
	node := newNode("QuantizedLinear", x, packed, scales, zeros)
	if transpose {
		node.With("transpose_right", 1)
	}
	return node.Out(0)
}

// IsCheap reports whether a node takes one pass over its inputs, which costs less than keeping its result.
func IsCheap(node *ir.Node) bool {
	return node.Operator() == domain+".RowNorm" || node.Operator() == domain+".Swish"
}

// Is reports whether a node is of one of the operators.
func Is(node *ir.Node) bool { return node.Domain == domain }
