package autodiff

import (
	"math"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// foldConstants replaces the integers that follow from constants and static dimensions by what the
// probe saw. Exporters compute even fixed axes and pads with nodes. It reports whether any changed.
func (e *Engine) foldConstants(roots []*ir.Value) bool {
	fixed := map[*ir.Value]bool{}
	varying := func(v *ir.Value) bool { return v != nil && v.Const == nil && !fixed[v] }
	changed := false
	for _, node := range ir.Sorted(roots...) {
		if node.Operator() == "Reshape" {
			changed = adoptStatedSizes(node) || changed
		}
		if isRandom(node) || len(node.Bodies()) > 0 || slices.ContainsFunc(node.Inputs, varying) && !readsStaticDims(node) {
			continue
		}
		for _, output := range node.Outputs {
			if output == nil || output.Producer != node {
				continue
			}
			fixed[output] = true
			if data := e.observedTensor(output); data != nil {
				output.Become(ir.Const(data))
				changed = true
			}
		}
	}
	return changed
}

func (e *Engine) observedTensor(v *ir.Value) *tensor.Tensor {
	values, ok := e.observed[v]
	if !ok || v.Source() != v {
		return nil
	}
	data, err := ir.Ints(values...).Const.Convert(v.DType)
	if err == nil {
		data, err = data.Reshape(v.Seen...)
	}
	if err != nil {
		return nil
	}
	return data
}

// adoptStatedSizes marks as static the sizes that a Reshape states as constants. The runtime
// ignores them all if one of them, such as the batch, is computed.
func adoptStatedSizes(reshape *ir.Node) bool {
	y, changed := reshape.Out(0), false
	for axis, size := range entries(reshape.In(1)) {
		if size > 0 && axis < y.Rank() && y.Shape[axis] == tensor.Dynamic && y.Seen[axis] == size {
			y.Shape, changed = slices.Clone(y.Shape), true
			y.Shape[axis] = size
		}
	}
	return changed
}

// readsStaticDims reports whether a node only picks out dimensions that are static.
func readsStaticDims(node *ir.Node) bool {
	if node.Operator() == "Size" {
		return node.In(0).Source().Static()
	}
	if !slices.Contains([]string{"Shape", "Gather", "Slice"}, node.Operator()) {
		return false
	}
	known := entries(node.Out(0))
	return known != nil && !slices.Contains(known, tensor.Dynamic)
}

// entries returns the elements of a list of sizes, with [tensor.Dynamic] for those that may vary.
// It is nil if v is not such a list, or its length may vary.
func entries(v *ir.Value) []int {
	v = v.Source()
	if v.DType != tensor.Int64 || !v.Static() || v.Rank() > 1 {
		return nil
	}
	if values, ok := v.ConstInts(); ok {
		return values
	}
	if v.Producer != nil {
		if known := entriesFrom(v.Producer); known != nil {
			return known
		}
	}
	return slices.Repeat([]int{tensor.Dynamic}, append(slices.Clone(v.Shape), 1)[0])
}

func entriesFrom(node *ir.Node) []int {
	switch node.Operator() {
	case "Shape":
		return between(node.In(0).Source().Shape, node.Int("start", 0), node.Int("end", math.MaxInt))
	case "Concat":
		var joined []int
		for _, input := range node.Inputs {
			if !input.Source().Static() {
				return nil
			}
			joined = append(joined, entries(input)...)
		}
		return joined
	case "Gather":
		all := entries(node.In(0))
		if at, known := node.In(1).ConstInts(); known && len(at) == 1 && len(all) > 0 {
			return all[(at[0]+len(all))%len(all):][:1]
		}
	case "Slice":
		start, startKnown := node.In(1).ConstInts()
		end, endKnown := node.In(2).ConstInts()
		if step, _ := node.In(4).ConstFloat(); startKnown && endKnown && len(start) == 1 && (node.In(4) == nil || step == 1) {
			return between(entries(node.In(0)), start[0], end[0])
		}
	}
	return nil
}

// between slices as ONNX does: bounds may count from the end, or lie beyond it.
func between(values []int, start, end int) []int {
	bound := func(i int) int {
		if i < 0 {
			i += len(values)
		}
		return max(0, min(i, len(values)))
	}
	return values[bound(start):max(bound(start), bound(end))]
}

func isRandom(node *ir.Node) bool {
	return strings.HasPrefix(node.Op, "Random") || slices.Contains([]string{"Bernoulli", "Multinomial", "Dropout"}, node.Op)
}
