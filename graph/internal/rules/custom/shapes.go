package custom

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// shareSizes reads each dynamic size once, from the first value that has it. A Shape node would
// otherwise keep its input in memory until the backward pass, or have it computed only to be measured.
func shareSizes(g *ir.Graph) {
	needed := map[*ir.Node]bool{}
	for _, node := range ir.SortedAfter(func(v *ir.Value) bool { return v.From("Shape") != nil }, g.Roots()...) {
		needed[node] = true
	}
	checks := ir.Sorted(g.Checks...) // these test the facts, and so cannot rely on them
	sizes := map[string]*ir.Value{}
	note := func(v *ir.Value) {
		for axis, symbol := range v.Symbols {
			if symbol != "" && sizes[symbol] == nil && v.Shape[axis] == tensor.Dynamic {
				sizes[symbol] = v.Dim(axis)
			}
		}
	}
	for _, input := range g.Inputs {
		note(input)
	}
	for _, node := range g.Nodes() {
		if node.Operator() == "Shape" && !slices.Contains(checks, node) && costsToMeasure(node.In(0), needed) {
			readSharedSizes(node, sizes)
		}
		for _, output := range node.Outputs {
			if needed[node] && output != nil && output.Producer == node {
				note(output)
			}
		}
	}
}

func costsToMeasure(x *ir.Value, needed map[*ir.Node]bool) bool {
	const fewestValues = 1 << 14
	producer := x.Source().Producer
	return x.Shape != nil && producer != nil && (!needed[producer] || x.Typical(0, x.Rank()) >= fewestValues)
}

func readSharedSizes(shape *ir.Node, sizes map[string]*ir.Value) {
	x := shape.In(0)
	var dims []*ir.Value
	for _, axis := range ir.Between(ir.Span(0, x.Rank()), shape.Int("start", 0), shape.Int("end", math.MaxInt)) {
		dim := ir.Ints(x.Shape[axis])
		if x.Shape[axis] == tensor.Dynamic {
			dim = nil
			if axis < len(x.Symbols) {
				dim = sizes[x.Symbols[axis]]
			}
		}
		dims = append(dims, dim)
	}
	if !slices.Contains(dims, nil) {
		shape.Out(0).Become(ir.Concat(0, dims...))
	}
}
