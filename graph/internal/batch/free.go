package batch

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Freeing is the edits that take a fixed batch size out of a graph. They are guesses, which
// [Trials.Resize] tests.
type Freeing struct {
	axes map[string]int
	// shapes holds the new target of each Reshape, by its place among the graph's nodes.
	shapes map[int][]int
}

// fixedReshapes returns, by their place among the graph's nodes, the Reshapes that give a part of
// the batch a shape that does not follow the inputs. The graph must not have been probed.
func fixedReshapes(m Mismatch, g *ir.Graph) map[int]*ir.Node {
	reshapes := map[int]*ir.Node{}
	// The values whose elements follow the batch, and those that follow it at least in their shape.
	batched, dependent := map[*ir.Value]bool{}, map[*ir.Value]bool{}
	for _, input := range g.Inputs {
		_, batched[input] = m.Axes[input.Name]
		dependent[input] = batched[input]
	}
	for i, node := range g.Nodes() {
		reads := func(set map[*ir.Value]bool) bool {
			return slices.ContainsFunc(node.Reads(), func(v *ir.Value) bool { return v != nil && set[v] })
		}
		for _, output := range node.Outputs {
			batched[output], dependent[output] = reads(batched) && node.Op != "Shape", reads(dependent)
		}
		if node.Operator() == "Reshape" && node.In(1) != nil && batched[node.In(0)] && !dependent[node.In(1)] {
			reshapes[i] = node
		}
	}
	return reshapes
}

// planFreeing takes the Reshapes once their graph has been probed.
func planFreeing(m Mismatch, reshapes map[int]*ir.Node) *Freeing {
	f := &Freeing{axes: m.Axes, shapes: map[int][]int{}}
	for i, node := range reshapes {
		if target, ok := node.In(1).ConstInts(); ok && len(target) > 0 {
			f.shapes[i] = freedShape(target, node.In(0), node.Outputs[0], m.Fixed)
		}
	}
	return f
}

func freedShape(target []int, input, output *ir.Value, fixed int) []int {
	seen := output.Seen
	if len(seen) != len(target) || input.Rank() == 0 {
		return target
	}
	axis := slices.Index(seen, fixed)
	if open := slices.Index(target, -1); open >= 0 && (axis < 0 || seen[open] == fixed && open < axis) {
		return target
	}
	if axis < 0 {
		axis = max(0, slices.IndexFunc(seen, func(dim int) bool { return dim%fixed == 0 }))
	}
	freed := slices.Clone(target)
	if !output.Static() && axis == 0 && input.Seen[0] == fixed {
		freed[0] = 0 // another axis needs the -1
		return freed
	}
	copy(freed, seen)
	freed[axis] = -1
	return freed
}

// Apply edits a graph that has just been read.
func (f *Freeing) Apply(g *ir.Graph) {
	for i, node := range g.Nodes() {
		if shape, ok := f.shapes[i]; ok {
			node.Inputs[1] = ir.Ints(shape...)
			delete(node.Attributes, "allowzero")
		}
		if op := node.Operator(); op == "RNN" || op == "GRU" || op == "LSTM" {
			dropZeroStates(node)
		}
	}
	for _, input := range g.Inputs {
		if axis, ok := f.axes[input.Name]; ok {
			input.Shape = slices.Clone(input.Shape)
			input.Shape[axis] = tensor.Dynamic
		}
	}
}

// dropZeroStates leaves out first states of zeros, which hold the batch size and are the default.
func dropZeroStates(node *ir.Node) {
	const firstState, lastState = 5, 6
	for i := firstState; i <= lastState; i++ {
		state := node.In(i)
		if state != nil && state.From("Expand") != nil {
			state = state.From("Expand").In(0)
		}
		if data := state.Constant(); data != nil && data.Len() > 0 && data.At(0) == 0 && rewrite.Uniform(data) {
			node.Inputs[i] = nil
		}
	}
}
