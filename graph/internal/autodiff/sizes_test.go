package autodiff_test

import (
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// residualLayers splits the last axis and joins it again by computed shapes, as attention does.
func residualLayers(x, weight *ir.Value, count int) *ir.Value {
	for range count {
		leading := func(v *ir.Value) *ir.Value { return ir.Op("Shape", v).Slice(0, 0, 2) }
		heads := ir.Op("Reshape", x.MatMul(weight), ir.Concat(0, leading(x), ir.Ints(2, -1))).Tanh()
		x = x.Add(ir.Op("Reshape", heads, ir.Concat(0, leading(heads), ir.Ints(-1))))
	}
	return x
}

func TestSizesAreCheckedOnlyWhereInputsFirstMeet(t *testing.T) {
	words, types := gradcheck.Fed("words", zeros(2, 3, 4), 0, 1), gradcheck.Fed("types", zeros(2, 3, 4), 0, 1)
	weight := gradcheck.Fed("weight", zeros(4, 4))
	g, _, _ := backward(t, residualLayers(words.Add(types), weight, 5), nil, words, types, weight)
	checks := 0
	for _, node := range g.Nodes() {
		if node.Op == "NonZero" {
			checks++
		}
	}
	if checks != 2 {
		t.Errorf("got %d checks for broadcasting, want one for each input", checks)
	}
}

func TestProvedSizesAllowForInputsThatBroadcastInSomeRuns(t *testing.T) {
	gradcheck.Run(t, func(d *gradcheck.Draw) *ir.Value {
		dims := []int{d.Batch(), d.Free(1, 3)}
		input := func() *ir.Value {
			some := append([]int{1, 1}, d.Broadcast(dims)...)
			return d.WeightIn(-1, 1, some[len(some)-2], some[len(some)-1], 4)
		}
		first, weight := input(), d.WeightIn(-1, 1, 4, 4)
		return residualLayers(first.Add(input()), weight, 1).Mul(input()).Add(residualLayers(first, weight, 1))
	})
}
