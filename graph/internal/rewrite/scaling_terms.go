package rewrite

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// ScalingTerms names what [Scale] added for an input or an output.
type ScalingTerms struct {
	// Mean, Deviation, Low and High name stored tensors. The last two may be empty.
	Mean, Deviation, Low, High string
	// Inner is the value in standard units, which the rest of the model reads or writes.
	Inner   string
	IsInput bool
}

// FindScaling returns the outermost scaling of an input or an output, if it has one.
func FindScaling(model *onnxpb.ModelProto, name string) (terms ScalingTerms, found bool) {
	x := newIndex(model.GetGraph())
	if add := x.producer[name]; add != nil {
		if !appliesTerm(add, meanSuffix) {
			return terms, false
		}
		mul := x.producer[add.Input[0]]
		if mul == nil || !appliesTerm(mul, deviationSuffix) {
			return terms, false
		}
		return ScalingTerms{Mean: add.Input[1], Deviation: mul.Input[1], Inner: mul.Input[0]}, true
	}
	if readers := x.readers[name]; len(readers) == 1 && readers[0].GetOpType() == "Cast" {
		name = readers[0].Output[0]
	}
	next := func(suffix string) string {
		at := slices.IndexFunc(x.readers[name], func(node *onnxpb.NodeProto) bool { return appliesTerm(node, suffix) })
		if at < 0 {
			return ""
		}
		node := x.readers[name][at]
		name = node.Output[0]
		return node.Input[1]
	}
	terms = ScalingTerms{Mean: next(meanSuffix), Deviation: next(deviationSuffix), Low: next("/low"), High: next("/high"), IsInput: true}
	terms.Inner = name
	return terms, terms.Mean != "" && terms.Deviation != ""
}

// Dense names the stored tensors of a linear layer. Bias is empty if it has none.
type Dense struct {
	Weight, Bias string
	// OutputsFirst says that the weight is [outputs, inputs].
	OutputsFirst bool
}

// Affine turns x into x*Factor + Shift.
type Affine struct{ Factor, Shift float64 }

// DenseReading returns the linear layer that alone reads a value, if there is one. The value may be
// reshaped on the way, and pass through arithmetic with single constants.
func DenseReading(model *onnxpb.ModelProto, value string) (layer Dense, before Affine, found bool) {
	x, slots := newIndex(model.GetGraph()), onnxfile.SlotsByName(model)
	for before.Factor = 1; len(x.readers[value]) == 1; value = x.readers[value][0].Output[0] {
		node := x.readers[value][0]
		if layer, found = x.dense(node); found || node.Input[0] != value || len(node.Output) != 1 {
			return layer, before, found && node.Input[0] == value && before.Factor != 0
		} else if onlyReshapes(node) {
			continue
		}
		constant, err := onnxfile.Decode(slots[node.Input[len(node.Input)-1]].Tensor)
		if err != nil || constant.Len() != 1 {
			break
		}
		switch c := constant.At(0); node.GetOpType() {
		case "Add":
			before.Shift += c
		case "Sub":
			before.Shift -= c
		case "Mul":
			before = Affine{before.Factor * c, before.Shift * c}
		case "Div":
			before = Affine{before.Factor / c, before.Shift / c}
		default:
			return layer, before, false
		}
	}
	return layer, before, false
}

func onlyReshapes(node *onnxpb.NodeProto) bool {
	return slices.Contains([]string{"Identity", "Reshape", "Squeeze", "Flatten"}, node.GetOpType()) && len(node.Input) > 0
}

// DenseWriting returns the linear layer that gives a value, if there is one.
func DenseWriting(model *onnxpb.ModelProto, value string) (Dense, bool) {
	x := newIndex(model.GetGraph())
	node := x.producer[value]
	for onlyReshapes(node) {
		node = x.producer[node.Input[0]]
	}
	if node.GetOpType() == "Add" {
		for _, input := range node.Input {
			if x.producer[input].GetOpType() == "MatMul" {
				return x.dense(x.producer[input])
			}
		}
	}
	return x.dense(node)
}

func (x index) dense(node *onnxpb.NodeProto) (Dense, bool) {
	op := node.GetOpType()
	if op != "Gemm" && op != "MatMul" || len(node.Input) < 2 || len(node.Output) != 1 || onnxfile.Attribute(node, "transA").GetI() != 0 {
		return Dense{}, false
	}
	for _, factor := range []string{"alpha", "beta"} {
		if a := onnxfile.Attribute(node, factor); a != nil && a.GetF() != 1 {
			return Dense{}, false
		}
	}
	layer := Dense{Weight: node.Input[1], OutputsFirst: onnxfile.Attribute(node, "transB").GetI() != 0}
	if readers := x.readers[node.Output[0]]; len(node.Input) > 2 {
		layer.Bias = node.Input[2]
	} else if len(readers) == 1 && readers[0].GetOpType() == "Add" && len(readers[0].Input) == 2 {
		layer.Bias = readers[0].Input[1-slices.Index(readers[0].Input, node.Output[0])]
	}
	return layer, len(x.readers[layer.Weight]) == 1 && (layer.Bias == "" || len(x.readers[layer.Bias]) == 1)
}

// NormStatistics returns the names of each BatchNormalization's mean and variance.
func NormStatistics(model *onnxpb.ModelProto) (pairs [][2]string) {
	x := newIndex(model.GetGraph())
	for _, nodes := range nodeLists(model) {
		for _, node := range *nodes {
			if isNorm(node) {
				pairs = append(pairs, [2]string{x.source(node.Input[3]), x.source(node.Input[4])})
			}
		}
	}
	return pairs
}
