package preprocess

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// maxLanes bounds the columns that are told apart. A wider input is treated as a whole.
const maxLanes = 1 << 14

// Find returns, for each input, the treatment of each column of a table, or one for the whole input.
// Learned holds the graph's parameters, which belong to layers and not to preprocessing.
func Find(g *ir.Graph, learned map[*ir.Value]bool) map[string][]Treatment {
	f := follower{constants: constants{learned: learned, known: map[*ir.Value][]float64{}}, bundles: map[*ir.Value]bundle{}}
	treatments := map[string][]Treatment{}
	for _, input := range g.Inputs {
		b, width := bundle{rank: input.Rank()}, 1
		if input.Rank() == 2 && input.Shape[1] > 0 && input.Shape[1] <= maxLanes {
			b.ordered, width = true, input.Shape[1]
		}
		treatments[input.Name] = slices.Repeat([]Treatment{untouched}, width)
		for i := range width {
			b.lanes = append(b.lanes, lane{column: &treatments[input.Name][i], gain: 1, float: input.DType.IsFloat()})
		}
		b.ordered = b.ordered || input.Rank() == 1
		f.bundles[input] = b
	}
	nodes := g.Nodes()
	f.conditions = conditions(nodes, g.Roots())
	for _, node := range nodes {
		f.visit(node)
	}
	for _, root := range g.Roots() {
		for _, l := range f.bundles[root].lanes {
			l.consume(Treatment{})
		}
	}
	return treatments
}

type follower struct {
	constants
	bundles map[*ir.Value]bundle
	// conditions holds the values that serve only to choose between the branches of a Where.
	conditions map[*ir.Value]bool
}

func (f *follower) visit(node *ir.Node) {
	carries := func(v *ir.Value) bool { return len(f.bundles[v].lanes) > 0 }
	switch {
	case !slices.ContainsFunc(node.Reads(), carries), len(node.Outputs) == 0, node.Outputs[0] == nil:
		return
	case node.Op == "Shape", node.Op == "Size", node.Op == "CastLike" && !carries(node.In(0)), f.testsForGap(node):
		return
	case node.Op == "Split":
		f.split(node)
		return
	}
	if passed := f.pass(node); len(passed.lanes) > 0 && len(passed.lanes) <= maxLanes {
		f.bundles[node.Outputs[0]] = passed
		return
	}
	for i, input := range node.Reads() {
		for _, l := range f.bundles[input].lanes {
			l.consume(f.use(node, i, l))
		}
	}
}

// pass returns the lanes of a node's output, or none if the node consumes its inputs.
func (f *follower) pass(node *ir.Node) bundle {
	x := f.bundles[node.In(0)]
	switch node.Op {
	case "Identity", "Dropout", "CastLike":
		return x
	case "Cast":
		to := tensor.DType(node.Int("to", 0))
		if to == tensor.Bool {
			return bundle{}
		}
		return x.with(func(_ int, l *lane) {
			l.whole, l.float = l.whole || l.float && !to.IsFloat() && to != tensor.String, to.IsFloat()
		})
	case "Reshape", "Flatten", "Squeeze", "Unsqueeze":
		return reshaped(node, x)
	case "Transpose", "Expand", "Tile", "Pad", "Resize", "CenterCropPad", "ReduceProd":
		return x.shuffled()
	case "Concat", "FeatureVectorizer":
		return f.joined(node)
	case "Gather", "ArrayFeatureExtractor", "Slice":
		return selected(node, x)
	case "Scaler":
		return x.affine(nil, mapped(node.Floats("offset"), negate)).affine(node.Floats("scale"), nil)
	case "Add", "Sub", "Mul", "Div":
		return f.arithmetic(node)
	case "BatchNormalization":
		return f.normalized(node, x)
	case "Imputer":
		if math.IsNaN(node.Float("replaced_value_float", 0)) {
			return x.with(func(_ int, l *lane) { l.filled = true })
		}
		return x.with(bend)
	case "Clip":
		return x.with(bend)
	case "Max", "Min":
		if f.of(node.In(1)) != nil {
			return x.with(bend)
		}
	case "Where":
		return f.chosen(node)
	}
	return bundle{}
}

func bend(_ int, l *lane) { l.bent = true }

func reshaped(node *ir.Node, x bundle) bundle {
	shape, _ := node.In(1).ConstInts()
	switch {
	case node.Op == "Flatten" && node.Int("axis", 1) == 1:
		x.rank = 2
	case node.Op == "Reshape" && len(shape) == 2 && (shape[1] == len(x.lanes) || shape[1] == -1 && shape[0] == 0):
		x.rank = 2
	case node.Op == "Unsqueeze" && x.rank == 1:
		x.rank = 2
	default:
		x.rank = 0
	}
	return x
}

func (f *follower) joined(node *ir.Node) bundle {
	all := bundle{ordered: true, rank: 2}
	for _, input := range node.Inputs {
		part := f.bundles[input]
		all.lanes, all.ordered = append(all.lanes, part.lanes...), all.ordered && part.hasColumnsOn(node.Int("axis", 1))
	}
	if !all.ordered {
		return all.shuffled()
	}
	return all
}

func selected(node *ir.Node, x bundle) bundle {
	indices, fixed := node.In(1).ConstInts()
	switch {
	case !fixed:
	case node.Op == "ArrayFeatureExtractor" && x.hasColumnsOn(-1):
		return x.pick(indices)
	case node.Op == "Gather" && x.hasColumnsOn(node.Int("axis", 0)):
		x.rank = 1 + len(node.In(1).Constant().Shape())
		return x.pick(indices)
	case node.Op == "Slice":
		return sliced(node, x, indices)
	}
	return x.shuffled()
}

func sliced(node *ir.Node, x bundle, starts []int) bundle {
	ends, _ := node.In(2).ConstInts()
	axes, given := node.In(3).ConstInts()
	if !given && node.In(3) == nil {
		axes = ir.Span(0, len(starts))
	}
	steps, _ := node.In(4).ConstInts()
	at := slices.IndexFunc(axes, x.hasColumnsOn)
	if at < 0 || len(ends) != len(starts) || len(axes) != len(starts) || slices.ContainsFunc(steps, func(step int) bool { return step != 1 }) {
		return x.shuffled()
	}
	within := func(index int) int {
		if index < 0 {
			index += len(x.lanes)
		}
		return max(0, min(index, len(x.lanes)))
	}
	return x.pick(ir.Span(within(starts[at]), within(ends[at])))
}

func (f *follower) split(node *ir.Node) {
	x := f.bundles[node.In(0)]
	sizes, _ := node.In(1).ConstInts()
	if node.In(1) == nil && len(x.lanes)%len(node.Outputs) == 0 {
		sizes = slices.Repeat([]int{len(x.lanes) / len(node.Outputs)}, len(node.Outputs))
	}
	start := 0
	for i, output := range node.Outputs {
		part := x.shuffled()
		if x.hasColumnsOn(node.Int("axis", 0)) && len(sizes) == len(node.Outputs) && sizes[i] >= 0 && sizes[i] <= len(x.lanes) {
			part, start = x.pick(ir.Span(start, start+sizes[i])), start+sizes[i]
		}
		if output != nil {
			f.bundles[output] = part
		}
	}
}
