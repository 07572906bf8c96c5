package rewrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/glob"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// CutPoint returns the value that a head goes on. A weight's name stands for the input of its layer.
func CutPoint(model *onnxpb.ModelProto, name string) string {
	x := newIndex(model.GetGraph())
	if _, isWeight := onnxfile.SlotsByName(model)[name]; !isWeight {
		return name
	}
	for value := name; len(x.readers[value]) > 0; {
		readers := slices.DeleteFunc(slices.Clone(x.readers[value]), func(node *onnxpb.NodeProto) bool { return readsOnlyShape(node, value) })
		if len(readers) != 1 || len(readers[0].Input) == 0 || len(readers[0].Output) == 0 {
			break
		}
		if readers[0].Input[0] != value {
			return readers[0].Input[0]
		}
		value = readers[0].Output[0] // such as a Transpose
	}
	return name
}

// BeforeLastLayer returns the input of the linear layer that an output comes from, through a bias
// and a final activation. If the model does not end that way, it returns the output.
func BeforeLastLayer(model *onnxpb.ModelProto, output string) string {
	graph := model.GetGraph()
	x := newIndex(graph)
	data := x.downstream(inputNames(graph)...)
	if zip := x.producer[output]; zip.GetOpType() == "ZipMap" && len(zip.Input) == 1 {
		output = positiveClass(x, zip.Input[0])
	}
	for node := x.producer[output]; node != nil; {
		read := slices.DeleteFunc(slices.Clone(node.Input), func(name string) bool { return !data[name] })
		switch op := node.GetOpType(); {
		case len(read) != 1:
			return output
		case (op == "Gemm" || op == "MatMul") && x.producer[read[0]] != nil:
			return read[0]
		case appliesTerm(node, deviationSuffix): // an export's scaling goes with its last layer
		case (op == "Neg" || op == "Softplus") && strings.HasPrefix(node.Output[0], ConstantPrefix): // see spellOut
		case !slices.Contains([]string{"Add", "Softmax", "LogSoftmax", "Sigmoid", "Identity", "Cast", "Squeeze"}, op):
			return output
		}
		node = x.producer[read[0]]
	}
	return output
}

// positiveClass returns p if the scores are [1-p, p], as scikit-learn ends a binary classifier, and else the scores.
func positiveClass(x index, scores string) string {
	if pair := x.producer[scores]; pair.GetOpType() == "Concat" && len(pair.Input) == 2 {
		if complement := x.producer[pair.Input[0]]; complement.GetOpType() == "Sub" && slices.Index(complement.Input, pair.Input[1]) == 1 {
			return pair.Input[1]
		}
	}
	return scores
}

// Cut returns the part of a model that computes one value, which becomes its only output. Without a
// type, the value is left for the runtime to infer.
func Cut(model *onnxpb.ModelProto, value tensor.Spec) (*onnxpb.ModelProto, error) {
	e := edit(model)
	if err := e.checkValue(value.Name); err != nil {
		return nil, err
	}
	output := onnxfile.Declare(value)
	if value.DType == 0 {
		output.Type = nil
	}
	e.graph.Output = []*onnxpb.ValueInfoProto{output}
	e.prune()
	e.graph.ValueInfo = slices.DeleteFunc(e.graph.ValueInfo, func(info *onnxpb.ValueInfoProto) bool { return info.GetName() == value.Name })
	return e.finish()
}

func (e *editor) checkValue(name string) error {
	if newIndex(e.graph).producer[name] != nil {
		return nil
	}
	var last []string
	for _, node := range slices.Backward(e.graph.Node) {
		if node.GetName() == name && len(node.Output) > 0 {
			return fmt.Errorf("%q is a node; the value that it computes is %q", name, node.Output[0])
		}
		if node.GetOpType() != "Constant" && len(node.Output) > 0 {
			last = append(last, fmt.Sprintf("%q (%s)", node.Output[0], node.GetOpType()))
		}
	}
	return fmt.Errorf("the model computes no value %q; from the end, it computes %s", name, glob.Sample(last))
}
