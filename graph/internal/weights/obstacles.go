package weights

import (
	"fmt"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// obstacles lists the nodes that hold a model's knowledge in a form that cannot train, or that keep
// every gradient from the layers before them.
func (e *evidence) obstacles(layers []candidate) []autodiff.Blocker {
	cutOff := map[*ir.Value]bool{}
	for _, c := range layers {
		cutOff[c.value] = !e.reachesOutput[c.value]
	}
	var found []autodiff.Blocker
	for _, node := range e.flow.nodes {
		reason := ""
		for i, input := range node.Inputs {
			if u := (use{node, i}); cutOff[input] && e.flow.passesGradient(u) {
				mark(cutOff, node.Outputs)
			} else if cutOff[input] && !readsOnlyShape(u) {
				reason = "it passes no gradient, so the layers before it cannot train"
			}
		}
		switch operator, known := e.flow.table[node.Operator()]; {
		case strings.HasPrefix(node.Op, "TreeEnsemble"):
			reason = "the model is made of decision trees, which have no gradient"
		case node.Domain == "ai.onnx.ml" && (strings.HasPrefix(node.Op, "Linear") || strings.HasPrefix(node.Op, "SVM")):
			reason = "its coefficients are attributes of a classical operator, not tensors; export the model with MatMul and Add"
		case (quantizers[node.Op] || quantized[node.Op]) && known && operator.Refusal == "":
			reason = "the weights are quantised; train LoRA adapters or a new head on this model"
		case quantizers[node.Op] || quantized[node.Op]:
			reason = "it is quantised in a form that passes no gradient; train the float model, or a new head on this one"
		}
		if reason != "" {
			found = append(found, autodiff.Blocker{Node: node.Label(), Operator: node.Operator(), Reason: reason})
		}
	}
	return found
}

// weighObstacles notes whether the obstacles leave only scraps to train, and warns if they lock
// most of the model.
func (s *Survey) weighObstacles(parameters []candidate) {
	if len(s.Obstacles) == 0 {
		return
	}
	s.Scraps = !slices.ContainsFunc(parameters, candidate.isLayer)
	var free, locked int
	for _, w := range s.Weights {
		switch w.Verdict {
		case Parameter:
			free += tensor.Elements(onnxfile.Shape(w.Tensor))
		case Impossible:
			locked += tensor.Elements(onnxfile.Shape(w.Tensor))
		}
	}
	intended := slices.ContainsFunc(parameters, func(c candidate) bool { return isOurs(c.name) })
	if !s.Scraps && (locked <= free || intended) {
		return
	}
	first := s.Obstacles[0]
	warning := fmt.Sprintf("only %d numbers can train, and the rest of the model cannot: %s node %q: %s", free, first.Operator, first.Node, first.Reason)
	for _, c := range parameters {
		s.Warnings[c.name] = append(s.Warnings[c.name], warning)
	}
}

// isLayer reports whether the tensor is a matrix, a filter or a table, and no mere bias or gain.
func (c candidate) isLayer() bool {
	_, ok := c.withRole(kernel)
	return ok && c.data != nil && c.data.Len() > 1
}

// foreign lists the custom operators and, if there is one, the other nodes without a gradient that
// lie between the parameters and the outputs.
func (e *evidence) foreign(parameters []candidate) []autodiff.Blocker {
	isCustom := func(node *ir.Node) bool {
		return node.Domain != "" && node.Domain != "ai.onnx.ml" && !strings.HasPrefix(node.Domain, "com.microsoft")
	}
	if !slices.ContainsFunc(e.flow.nodes, isCustom) {
		return nil
	}
	varies := map[*ir.Value]bool{}
	for _, c := range parameters {
		varies[c.value] = true
	}
	var found []autodiff.Blocker
	for _, node := range e.flow.nodes {
		onPath := false
		for i, input := range node.Inputs {
			onPath = onPath || varies[input] && e.reachesOutput[input] && e.flow.passesGradient(use{node, i})
		}
		if onPath {
			mark(varies, node.Outputs)
		}
		reason := ""
		switch operator, known := e.flow.table[node.Operator()]; {
		case isCustom(node):
			reason = "it is a custom operator, which has neither a kernel nor a gradient"
		case onPath && !known:
			reason = "no gradient is known for this operator"
		case onPath:
			reason = operator.Refusal
		}
		if reason != "" {
			found = append(found, autodiff.Blocker{Node: node.Label(), Operator: node.Operator(), Reason: reason})
		}
	}
	return found
}
