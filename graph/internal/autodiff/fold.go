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
		if IsRandom(node) || len(node.Bodies()) > 0 || slices.ContainsFunc(node.Inputs, varying) && !readsStaticDims(node) {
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

// adoptStatedSizes marks as static the sizes that a Reshape states as constants, and gives those
// that it copies from another axis that axis's symbol. The runtime ignores them all if one is computed.
func adoptStatedSizes(reshape *ir.Node) bool {
	y, changed := reshape.Out(0), false
	for axis, size := range entries(reshape.In(1)) {
		if size > 0 && axis < y.Rank() && y.Shape[axis] == tensor.Dynamic && y.Seen[axis] == size {
			y.Shape, changed = slices.Clone(y.Shape), true
			y.Shape[axis] = size
		}
	}
	for axis, symbol := range symbols(reshape.In(1)) {
		if symbol != "" && axis < len(y.Symbols) && y.Shape[axis] == tensor.Dynamic && y.Symbols[axis] == "" {
			y.Symbols, changed = slices.Clone(y.Symbols), true
			y.Symbols[axis] = symbol
		}
	}
	return changed
}

// symbols returns, for each element of a list of sizes, the symbol of the axis that it was read
// from, or "". It is empty if v is not such a list, or its length may vary.
func symbols(v *ir.Value) []string {
	count := len(entries(v))
	var known []string
	if node := v.Source().Producer; node != nil && count > 0 {
		known = symbolsFrom(node)
	}
	if len(known) != count {
		return make([]string, count)
	}
	return known
}

func symbolsFrom(node *ir.Node) (known []string) {
	switch node.Operator() {
	case "Shape":
		return ir.Between(node.In(0).Source().Symbols, node.Int("start", 0), node.Int("end", math.MaxInt))
	case "Reshape", "Squeeze", "Unsqueeze", "Cast":
		return symbols(node.In(0))
	case "Concat":
		for _, input := range node.Inputs {
			known = append(known, symbols(input)...)
		}
	case "Gather", "Slice":
		return picked(node, symbols(node.In(0)))
	}
	return known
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
		return ir.Between(node.In(0).Source().Shape, node.Int("start", 0), node.Int("end", math.MaxInt))
	case "Concat":
		var joined []int
		for _, input := range node.Inputs {
			if !input.Source().Static() {
				return nil
			}
			joined = append(joined, entries(input)...)
		}
		return joined
	case "Gather", "Slice":
		return picked(node, entries(node.In(0)))
	}
	return nil
}

// picked applies a Gather or a plain Slice to a list. It is nil for any other.
func picked[T any](node *ir.Node, all []T) []T {
	at, known := node.In(1).ConstInts()
	if !known || len(all) == 0 {
		return nil
	}
	if node.Op == "Gather" {
		return ir.Permuted(all, fromZero(at, len(all)))
	}
	end, known := node.In(2).ConstInts()
	if step, _ := node.In(4).ConstFloat(); !known || len(at) != 1 || node.In(4) != nil && step != 1 {
		return nil
	}
	return ir.Between(all, at[0], end[0])
}

// IsRandom reports whether two runs of a node may differ.
func IsRandom(node *ir.Node) bool {
	return strings.HasPrefix(node.Op, "Random") || slices.Contains([]string{"Bernoulli", "Multinomial", "Dropout"}, node.Op)
}
