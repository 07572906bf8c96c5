package custom

import "github.com/onnxtrain/onnxtrain/graph/internal/ir"

// LargeConstant is the size in bytes from which a program takes a frozen weight as an input, and so holds it once
// however many programs read it. A smaller one is an initializer, which the runtime can repack.
const LargeConstant = 1 << 18

// CrossEntropy returns the loss of each row of logits, and its likeliest class as a float32. Factors may be
// nil. Otherwise slopes is the gradient of the losses' sum, with each times its factor.
func CrossEntropy(logits, labels, factors *ir.Value) (losses, best, slopes *ir.Value) {
	outputs := newNode("CrossEntropy", logits, labels, factors).Outs(4)
	return outputs[0].Add(outputs[1].Log()), outputs[2], outputs[3]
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
