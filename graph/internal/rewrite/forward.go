package rewrite

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Prediction finds what a graph that computes its own loss predicts: the last value that does not
// depend on the target, and through which alone the other inputs reach the loss. It returns "" if
// there is none, as with several heads.
func Prediction(model *onnxpb.ModelProto, loss, target string) string {
	graph := model.GetGraph()
	x := newIndex(graph)
	var inputs []string
	for _, input := range onnxfile.Inputs(graph) {
		if input.Name != target {
			inputs = append(inputs, input.Name)
		}
	}
	needed, fromInputs, fromTarget := x.upstream(loss), x.downstream(inputs...), x.downstream(target)
	nodes, _ := onnxfile.Sorted(graph.GetNode()) // the model was checked for cycles when it was read

	// Sweep back from the loss. Whenever one value is all that the swept part reads, every path passes it.
	open := map[string]bool{loss: true}
	for _, node := range slices.Backward(nodes) {
		if !slices.ContainsFunc(node.Output, func(name string) bool { return open[name] }) {
			continue
		}
		if name := node.Output[0]; len(open) == 1 && open[name] && !fromTarget[name] && needed[target] {
			return beforeLossPreparation(x, name)
		}
		for _, name := range node.Output {
			delete(open, name)
		}
		for _, name := range onnxfile.Reads(node) {
			if fromInputs[name] && !readsOnlyShape(node, name) {
				open[name] = true
			}
		}
	}
	return ""
}

// beforeLossPreparation steps back over the LogSoftmax with which cross-entropy starts.
func beforeLossPreparation(x index, value string) string {
	for name := value; x.producer[name] != nil && len(x.producer[name].Input) > 0; name = x.producer[name].Input[0] {
		switch x.producer[name].GetOpType() {
		case "LogSoftmax":
			if logits := x.producer[name].Input[0]; x.producer[logits] != nil {
				return logits
			}
			return value
		case "Reshape", "Identity", "Cast":
		default:
			return value
		}
	}
	return value
}

// Forward returns the part of a loss graph that computes its prediction, as the output "output".
func Forward(model *onnxpb.ModelProto, prediction, target string) (*onnxpb.ModelProto, error) {
	spec := tensor.Spec{Name: prediction, DType: tensor.Float32, Shape: shapeAgainst(model, target)}
	for _, info := range slices.Concat(model.GetGraph().GetValueInfo(), model.GetGraph().GetOutput()) {
		if declared := onnxfile.Spec(info); declared.Name == prediction && declared.DType != 0 && declared.Shape != nil {
			spec = declared
		}
	}
	cut, err := Cut(model, spec)
	if err != nil || slices.Contains(names(model.GetGraph().GetOutput()), prediction) {
		return cut, err
	}
	e := edit(cut)
	delete(e.taken, prediction)
	name := e.fresh("output")
	Rename(e.graph, prediction, name)
	e.graph.Output[0].Name = &name
	return e.finish()
}

// shapeAgainst gives a prediction the rank that its target implies, since a valid file declares one:
// labels lack the axis of classes.
func shapeAgainst(model *onnxpb.ModelProto, target string) []int {
	for _, input := range onnxfile.Inputs(model.GetGraph()) {
		if input.Name != target || input.Shape == nil {
			continue
		}
		rank := len(input.Shape)
		if !input.DType.IsFloat() {
			rank++
		}
		return slices.Repeat([]int{tensor.Dynamic}, rank)
	}
	return nil
}
