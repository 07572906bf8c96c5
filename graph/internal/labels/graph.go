// Package labels finds the names that a model gives to its classes.
package labels

import (
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// InGraph returns the labels that the graph attaches to an output's scores, or nil.
func InGraph(model *onnxpb.ModelProto, output tensor.Spec) []string {
	g, err := ir.Read(model)
	if err != nil || g.Output(output.Name) == nil {
		return nil
	}
	scores := origin(g.Output(output.Name))
	for _, node := range g.Nodes() {
		if named, found := naming(node); named != nil && origin(named) == scores && fit(found, output) {
			return found
		}
	}
	return nil
}

// naming returns the scores whose classes a node names, and the names.
func naming(node *ir.Node) (*ir.Value, []string) {
	switch node.Operator() {
	case "ai.onnx.ml.ZipMap":
		return node.In(0), node.Words("classlabels_strings", "classlabels_int64s")
	case "ai.onnx.ml.LinearClassifier", "ai.onnx.ml.SVMClassifier", "ai.onnx.ml.TreeEnsembleClassifier":
		return node.Outputs[len(node.Outputs)-1], node.Words("classlabels_strings", "classlabels_int64s", "classlabels_ints")
	case "ai.onnx.ml.ArrayFeatureExtractor", "Gather":
		if table := before(node.In(0), "Cast"); table != nil && table.Rank() == 1 && !table.DType.IsFloat() {
			return ranked(node.In(1)), table.Words()
		}
	case "ai.onnx.ml.LabelEncoder":
		return ranked(node.In(0)), inOrder(node.Words("keys_int64s", "keys_tensor"), node.Words("values_strings", "values_int64s", "values_tensor"))
	case "ai.onnx.ml.CategoryMapper":
		return ranked(node.In(0)), inOrder(node.Words("cats_int64s"), node.Words("cats_strings"))
	}
	return nil, nil
}

// ranked returns the scores of which v is the best one's index, or nil.
func ranked(v *ir.Value) *ir.Value {
	if v = before(v, "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"); v == nil || v.Producer == nil {
		return nil
	}
	if node := v.Producer; node.Op == "ArgMax" || node.Op == "TopK" && v != node.Outputs[0] {
		return node.In(0)
	}
	return nil
}

// origin steps back over the nodes that keep the classes and their order.
func origin(scores *ir.Value) *ir.Value {
	return before(scores, "ZipMap", "Normalizer", "Softmax", "LogSoftmax", "Sigmoid", "Exp", "Log", "Cast", "Reshape", "Flatten", "Squeeze")
}

func before(v *ir.Value, ops ...string) *ir.Value {
	for v != nil && v.Producer != nil && (v.Producer.Op == "Identity" || slices.Contains(ops, v.Producer.Op)) {
		v = v.Producer.In(0)
	}
	return v
}

// inOrder sorts labels by their indices. It returns nil unless those count from 0 without a gap.
func inOrder(indices, labels []string) []string {
	if len(indices) != len(labels) {
		return nil
	}
	ordered, placed := make([]string, len(labels)), make([]bool, len(labels))
	for i, text := range indices {
		index, err := strconv.Atoi(text)
		if err != nil || index < 0 || index >= len(labels) || placed[index] {
			return nil
		}
		ordered[index], placed[index] = labels[i], true
	}
	return ordered
}

// fit reports whether an output may have a score for each label, or one score for a pair.
func fit(labels []string, output tensor.Spec) bool {
	if len(labels) < 2 {
		return false
	}
	if len(output.Shape) < 2 {
		return output.Shape == nil || len(labels) == 2 || slices.Contains(output.Shape, len(labels))
	}
	axes := output.Shape[1:]
	open := !slices.ContainsFunc(axes, func(dim int) bool { return dim != tensor.Dynamic })
	return open || slices.Contains(axes, len(labels)) || len(labels) == 2 && slices.Contains(axes, 1)
}
