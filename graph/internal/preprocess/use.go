package preprocess

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// unitBound lists the operators whose meaning depends on the units of what they read.
var unitBound = []string{
	"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Binarizer", "Normalizer", "Cast", "Log", "Sqrt", "Pow", "Reciprocal",
	"Floor", "Ceil", "Round", "Mod", "Sin", "Cos", "STFT", "DFT", "QuantizeLinear", "TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor",
	"LinearClassifier", "LinearRegressor", "SVMClassifier", "SVMRegressor",
}

// use says what a node does with a lane of its input i.
func (f *follower) use(node *ir.Node, i int, l lane) Treatment {
	switch {
	case (node.Op == "Gather" || node.Op == "GatherBlockQuantized") && i == 1:
		return lookup(l, tableSize(node.In(0), node.Int("axis", 0)))
	case node.Op == "ArrayFeatureExtractor" && i == 1:
		return lookup(l, tableSize(node.In(0), -1))
	case node.Op == "EmbedLayerNormalization" && i < 2:
		return lookup(l, tableSize(node.In(2+2*i), 0))
	case node.Op == "OneHot" && i == 0:
		depth, _ := node.In(1).ConstFloat()
		return lookup(l, int(depth))
	case node.Op == "OneHotEncoder":
		return Treatment{Categories: node.Words("cats_strings", "cats_int64s"), RefusesOthers: node.Int("zeros", 1) == 0}
	case node.Op == "LabelEncoder":
		return Treatment{Categories: node.Words("keys_strings", "keys_int64s", "keys_floats", "keys_tensor", "classes_strings")}
	case node.Op == "CategoryMapper" && node.Has("default_string"):
		return Treatment{Categories: node.Words("cats_int64s")}
	case node.Op == "CategoryMapper":
		return Treatment{Categories: node.Words("cats_strings")}
	case node.Op == "Pow":
		power, _ := node.In(1).ConstFloat()
		return Treatment{Raw: power != 2} // a square is the start of a norm
	}
	return Treatment{Raw: slices.Contains(unitBound, node.Op)}
}

// lookup allows for the offset with which several columns share one table.
func lookup(l lane, size int) Treatment {
	if l.gain != 1 || l.scaled || l.offset < 0 || l.bent {
		return Treatment{Index: true} // scaled, or clipped into the table's range
	}
	return Treatment{Index: true, Lookup: max(size-int(l.offset), 0)}
}

// tableSize returns the length of a stored table's axis, or 0.
func tableSize(table *ir.Value, axis int) int {
	for table != nil && table.Producer != nil && slices.Contains([]string{"Identity", "Cast", "DequantizeLinear"}, table.Producer.Op) {
		table = table.Producer.In(0)
	}
	if table == nil || table.Producer != nil || table.Axis(axis) < 0 || table.Axis(axis) >= table.Rank() {
		return 0
	}
	return max(table.Shape[table.Axis(axis)], 0)
}

// logic lists the operators that turn one condition into another.
var logic = []string{"Identity", "Cast", "Not", "And", "Or", "Equal", "Reshape"}

// conditions returns the values that serve only to choose between the branches of a Where.
func conditions(nodes []*ir.Node, roots []*ir.Value) map[*ir.Value]bool {
	only, other := map[*ir.Value]bool{}, map[*ir.Value]bool{}
	for _, root := range roots {
		other[root] = true
	}
	for _, node := range slices.Backward(nodes) {
		passesOn := slices.Contains(logic, node.Op) && len(node.Outputs) == 1 && only[node.Outputs[0]]
		for i, input := range node.Reads() {
			other[input] = other[input] || !passesOn && (node.Op != "Where" || i > 0)
			only[input] = !other[input]
		}
	}
	return only
}

// testsForGap reports whether a node asks if a value is missing, which is no use of the value.
func (f *follower) testsForGap(node *ir.Node) bool {
	switch node.Op {
	case "IsNaN", "IsInf":
		return true
	case "Equal":
		return node.In(0) != nil && node.In(1) != nil && (node.In(0).Source() == node.In(1).Source() || slices.Equal(node.In(1).Words(), []string{""}))
	case "LabelEncoder": // as scikit-learn's imputer of strings is written
		return f.conditions[node.Outputs[0]]
	}
	return false
}

// chosen passes on the branch of a Where that holds the input, filled if the condition asks for gaps.
func (f *follower) chosen(node *ir.Node) bundle {
	x := f.bundles[node.In(2)]
	if len(x.lanes) == 0 {
		x = f.bundles[node.In(1)]
	}
	for test := node.In(0); test != nil && test.Producer != nil; test = test.Producer.In(0) {
		asker := test.Producer
		if asker.Op != "IsInf" && f.testsForGap(asker) && (asker.Op != "LabelEncoder" || slices.Contains(asker.Words("keys_strings"), "")) {
			return x.with(func(_ int, l *lane) { l.filled = true })
		}
		if !slices.Contains(logic, asker.Op) {
			break
		}
	}
	return x
}
