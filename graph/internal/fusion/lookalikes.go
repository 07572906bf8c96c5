package fusion

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// lookalike says when an input of a node must be kept apart from what computes it. In doubt it
// matches, since a barrier costs only a copy.
type lookalike struct {
	input   int
	matches func(x *index, node *onnxpb.NodeProto) bool
}

var lookalikes = map[string]lookalike{
	"MaxPool":            {0, followsPad},
	"AveragePool":        {0, followsWidePad},
	"BatchNormalization": {0, followsRearrangedProduct},
	"LayerNormalization": {0, isUnusualSkipNorm},
	"Sqrt":               {0, isUnusualDeviation},
	"MatMul":             {0, isTransposeTimesVector},
	"Gather":             {1, takesUnusualRange},
}

// followsPad finds zeros that would become the pool's own padding, which a maximum ignores.
func followsPad(x *index, pool *onnxpb.NodeProto) bool {
	return x.from(pool, 0, "Pad", "Transpose") != nil
}

// followsWidePad spares the one plain case, which is how older exports count the padding in an
// average. The runtime refuses a pool whose own padding is as wide as its kernel.
func followsWidePad(x *index, pool *onnxpb.NodeProto) bool {
	pad := x.from(pool, 0, "Pad", "Transpose")
	if pad == nil {
		return false
	}
	amounts, kernel := x.setting(pad, "pads", 1), onnxfile.Attribute(pool, "kernel_shape").GetInts()
	padded := slices.ContainsFunc(onnxfile.Attribute(pool, "pads").GetInts(), func(n int64) bool { return n != 0 })
	return padded || intAttribute(pool, "ceil_mode", 0) != 0 ||
		len(amounts) == 0 || len(kernel) == 0 || slices.Max(amounts) >= float64(slices.Min(kernel))
}

// followsRearrangedProduct finds a norm that would be folded into the columns of a matrix, although
// its channels are no longer those columns.
func followsRearrangedProduct(x *index, norm *onnxpb.NodeProto) bool {
	return x.from(norm, 0, "MatMul") == nil && x.from(norm, 0, "MatMul", "Reshape", "Transpose") != nil
}

// isUnusualSkipNorm finds a norm of a sum that is not over the last axis, or shares one scale. The
// fusion takes at most three axes, so axis 2 is the last.
func isUnusualSkipNorm(x *index, norm *onnxpb.NodeProto) bool {
	axis, scale := intAttribute(norm, "axis", -1), x.shapes[x.behind(input(norm, 1))]
	return x.from(norm, 0, "Add") != nil && (axis != -1 && axis != 2 || scale != nil && (len(scale) != 1 || scale[0] == 1))
}

// isUnusualDeviation finds the root of a mean power plus a term, unless it is just as in LayerNorm
// and RMSNorm. The fusions would lose the epsilon, the power or the way that the means broadcast.
func isUnusualDeviation(x *index, root *onnxpb.NodeProto) bool {
	sum := x.from(root, 0, "Add")
	for i := range 2 {
		variance := x.from(sum, i, "ReduceMean")
		power := x.from(variance, 0, "Pow")
		if power == nil {
			continue
		}
		mean := x.from(x.from(power, 0, "Sub"), 1, "ReduceMean")
		return i != 0 || len(x.numbers(sum, 1)) != 1 || !slices.Equal(x.numbers(power, 1), []float64{2}) ||
			!x.keepsOneAxis(variance) || mean != nil && !x.keepsOneAxis(mean)
	}
	return false
}

func (x *index) keepsOneAxis(mean *onnxpb.NodeProto) bool {
	return intAttribute(mean, "keepdims", 1) != 0 && len(x.setting(mean, "axes", 1)) == 1
}

// isTransposeTimesVector finds a product whose fused form forgets to transpose.
func isTransposeTimesVector(x *index, product *onnxpb.NodeProto) bool {
	right := input(product, 1)
	source := x.behind(right, "Softmax", "Sigmoid", "Softplus", "Tanh", "Relu", "Exp", "Abs", "Neg")
	return x.from(product, 0, "Transpose", "Mul", "Div") != nil && (len(x.shapes[right]) == 1 || len(x.shapes[source]) == 1)
}

// takesUnusualRange finds indices that would become a Slice, where a negative bound means another thing.
func takesUnusualRange(x *index, gather *onnxpb.NodeProto) bool {
	indices := x.from(gather, 1, "Range")
	start, step := x.numbers(indices, 0), x.numbers(indices, 2)
	return indices != nil && (len(start) != 1 || start[0] < 0 || len(step) != 1 || step[0] < 0)
}
