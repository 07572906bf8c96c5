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
	// joins holds the Concats that add the same to every example, such as a class token.
	joins map[int]join
}

type join struct {
	// model is an input that has the batch on axis, and shared lists those that lack it.
	model, axis, rank int
	shared            []int
}

// followsBatchSize returns the values whose elements or shape can depend on the batch. The graph
// must not have been probed, as that folds static sizes into constants.
func followsBatchSize(m Mismatch, g *ir.Graph) map[*ir.Value]bool {
	follows := map[*ir.Value]bool{}
	for _, input := range g.Inputs {
		_, follows[input] = m.Axes[input.Name]
	}
	for _, node := range g.Nodes() {
		reads := slices.ContainsFunc(node.Reads(), func(v *ir.Value) bool { return v != nil && follows[v] })
		for _, output := range node.Outputs {
			follows[output] = reads
		}
	}
	return follows
}

// planFreeing takes the nodes as they were listed before the graph was probed.
func planFreeing(m Mismatch, inputs []*ir.Value, nodes []*ir.Node, follows map[*ir.Value]bool) *Freeing {
	f := &Freeing{axes: m.Axes, shapes: map[int][]int{}, joins: map[int]join{}}
	places := track(m, inputs, nodes)
	for i, node := range nodes {
		p, batched := places[node.Out(0)]
		switch target, constant := node.In(1).ConstInts(); {
		case !batched:
		case node.Operator() == "Reshape" && constant && !follows[node.In(1)] && len(target) == node.Out(0).Rank():
			f.shapes[i] = freedShape(target, node.Out(0), p.axis)
		case node.Operator() == "Concat" && m.Fixed == 1 && node.Out(0).Axis(node.Int("axis", 0)) != p.axis:
			j := join{axis: p.axis, rank: node.Out(0).Rank()}
			for k, input := range node.Inputs {
				if _, ok := places[input]; ok {
					j.model = k
				} else if !follows[input] {
					j.shared = append(j.shared, k)
				}
			}
			f.joins[i] = j
		}
	}
	return f
}

func freedShape(target []int, output *ir.Value, axis int) []int {
	freed := slices.Clone(output.Seen)
	freed[axis] = -1
	if !output.Static() { // another axis may need the -1
		if copy(freed, target); target[axis] != -1 {
			freed[axis] = 0
		}
	}
	return freed
}

// Apply edits a graph that has just been read.
func (f *Freeing) Apply(g *ir.Graph) {
	for i, node := range g.Nodes() {
		if shape, ok := f.shapes[i]; ok {
			node.Inputs[1] = ir.Ints(shape...)
			delete(node.Attributes, "allowzero")
		}
		for _, k := range f.joins[i].shared {
			j := f.joins[i]
			rows := ir.Op("Shape", node.Inputs[j.model]).With("start", j.axis).With("end", j.axis+1)
			node.Inputs[k] = node.Inputs[k].Expand(ir.Concat(0, rows, ir.Ints(slices.Repeat([]int{1}, j.rank-j.axis-1)...)))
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
