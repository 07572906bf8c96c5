package layers

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// pinned returns the sizes of v's axes from start up to end as numbers.
func pinned(c *call, v *ir.Value, start, end int) []int {
	sizes := make([]int, end-start)
	for i := range sizes {
		sizes[i] = c.Pin(v, start+i)
	}
	return sizes
}

func repeated(value, count int) []int { return slices.Repeat([]int{value}, count) }

func allEqual(values []int, want int) bool {
	return !slices.ContainsFunc(values, func(value int) bool { return value != want })
}

// mapSizes applies a function to each element of an int64 vector: at once if it is a constant, so
// that static shapes stay numbers, and otherwise in the graph.
func mapSizes(sizes *ir.Value, now func(int) int, later func(*ir.Value) *ir.Value) *ir.Value {
	values, ok := sizes.ConstInts()
	if !ok {
		return later(sizes)
	}
	for i, value := range values {
		values[i] = now(value)
	}
	return ir.Ints(values...)
}

func atLeastZero(sizes *ir.Value) *ir.Value {
	return mapSizes(sizes, func(n int) int { return max(n, 0) }, func(v *ir.Value) *ir.Value { return v.Max(ir.Int(0)) })
}

func dividedBy(sizes *ir.Value, divisor int) *ir.Value {
	return mapSizes(sizes, func(n int) int { return n / divisor }, func(v *ir.Value) *ir.Value { return v.Div(ir.Int(divisor)) })
}

// element returns one element of an int64 vector, as a vector.
func element(sizes *ir.Value, i int) *ir.Value {
	if values, ok := sizes.ConstInts(); ok {
		return ir.Ints(values[i])
	}
	return sizes.Slice(0, i, i+1)
}

// shape joins numbers and int64 vectors into one vector.
func shape(parts ...any) *ir.Value {
	var vectors []*ir.Value
	for _, part := range parts {
		switch part := part.(type) {
		case int:
			vectors = append(vectors, ir.Ints(part))
		case []int:
			vectors = append(vectors, ir.Ints(part...))
		default:
			vectors = append(vectors, part.(*ir.Value))
		}
	}
	return ir.Concat(0, vectors...)
}

// elements returns the number of elements of v, as a vector.
func elements(v *ir.Value) *ir.Value { return v.Count(ir.Span(0, v.Rank())...) }

// spatialAxes returns the axes of x after its batch and channels.
func spatialAxes(x *ir.Value) []int { return ir.Span(2, x.Rank()) }

// spatialDims returns the sizes of those axes.
func spatialDims(x *ir.Value) *ir.Value { return x.DimRange(2, x.Rank()) }

// channelSum adds up all axes of v but the channels. One reduction over them all is slower.
func channelSum(v *ir.Value, rank int) *ir.Value { return v.Sum(ir.Span(2, rank)...).Sum(0) }

// perChannel lets a vector of one value for each channel broadcast against a tensor of some rank.
func perChannel(vector *ir.Value, rank int) *ir.Value { return vector.Unsqueeze(ir.Span(1, rank-1)...) }

// transposedProduct returns a times the transpose of b, for stacks of matrices. The runtime
// fuses the two nodes.
func transposedProduct(a, b *ir.Value) *ir.Value { return a.MatMul(b.Transpose(0, 2, 1)) }

// orOne replaces zeros, so that v can divide values that are zero in the same places.
func orOne(v *ir.Value) *ir.Value { return v.Add(v.Equal(ir.Float(0)).Float()) }

// scatterAdd returns zeros of the given shape, plus values at indices along an axis.
func scatterAdd(dims *ir.Value, axis int, indices, values *ir.Value) *ir.Value {
	return ir.Op("ScatterElements", ir.Full(dims, 0), indices, values).With("axis", axis).With("reduction", "add")
}
