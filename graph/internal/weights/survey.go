package weights

import (
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// markKey is where PyTorch's default exporter notes whether an initializer is a parameter.
const markKey = "pkg.torch.export.graph_signature.InputSpec.kind"

// Weight is a stored tensor and the verdict on it.
type Weight struct {
	onnxfile.Slot
	Verdict Verdict
	Reason  string
}

// Survey is what can be told of a model's stored tensors without running it.
type Survey struct {
	// Weights lists the float tensors, and the integer ones that are quantised weights.
	Weights []Weight
	// Warnings holds, by weight, what the user should know before training it.
	Warnings map[string][]string
	// Obstacles says why there may be nothing to train.
	Obstacles []autodiff.Blocker
	// Foreign lists the blockers of a model with custom operators. ONNX Runtime cannot load it, so no
	// probe can find them.
	Foreign []autodiff.Blocker
}

// evidence is what all of a model's candidates share.
type evidence struct {
	flow            *Flow
	marks           map[string]string
	reachesOutput   map[*ir.Value]bool
	beforeQuantizer map[*ir.Value]bool
	// hasInitializers is true if the model keeps float weights as initializers.
	hasInitializers bool
	// tracedByPyTorch is true of PyTorch's older exporter, whose initializers are all a module's own.
	tracedByPyTorch bool
}

// Take classifies a model's stored tensors.
func Take(model *onnxpb.ModelProto, table autodiff.Table) (*Survey, error) {
	g, err := Read(model)
	if err != nil {
		return nil, err
	}
	slots := onnxfile.Slots(model)
	shared := gather(model, slots, Trace(g, table))
	s := &Survey{Obstacles: shared.flow.obstacles()}
	var parameters []candidate
	for _, slot := range slots {
		c := candidate{evidence: shared, name: slot.Name, value: g.Value(slot.Name), constantNode: slot.Node != nil}
		if c.value == nil {
			continue
		}
		c.data, c.path = c.value.Const, shared.flow.follow(c.value)
		c.literal = c.constantNode && shared.hasInitializers || len(shared.marks) > 0 && shared.marks[slot.Name] == ""
		weight := Weight{Slot: slot}
		if isFloat(slot) && c.data != nil {
			weight.Verdict, weight.Reason = c.classify()
		} else if _, ok := c.withRole(quantization); ok && longAxes(onnxfile.Shape(slot.Tensor)) > 0 {
			weight.Reason = "quantised: it is stored as integers"
		} else {
			continue
		}
		if s.Weights = append(s.Weights, weight); weight.Verdict == Parameter {
			parameters = append(parameters, c)
		}
	}
	s.Warnings, s.Foreign = warnings(parameters), shared.foreign(parameters)
	return s, nil
}

func isFloat(slot onnxfile.Slot) bool { return tensor.DType(slot.Tensor.GetDataType()).IsFloat() }

func gather(model *onnxpb.ModelProto, slots []onnxfile.Slot, flow *Flow) *evidence {
	e := &evidence{flow: flow, marks: map[string]string{}, reachesOutput: flow.upstream(flow.outputs)}
	var rounded []*ir.Value
	for _, node := range flow.nodes {
		if quantizers[node.Op] {
			rounded = append(rounded, node.In(0))
		}
	}
	e.beforeQuantizer = flow.upstream(rounded)

	graph := model.GetGraph()
	for _, info := range slices.Concat(graph.GetInput(), graph.GetValueInfo()) {
		if mark := onnxfile.Entries(info.GetMetadataProps())[markKey]; mark != "" && mark != "USER_INPUT" {
			e.marks[info.GetName()] = mark
		}
	}
	e.hasInitializers = slices.ContainsFunc(slots, func(slot onnxfile.Slot) bool {
		return slot.Node == nil && isFloat(slot) && longAxes(onnxfile.Shape(slot.Tensor)) > 1 && !isOurs(slot.Name)
	})
	e.tracedByPyTorch = model.GetProducerName() == "pytorch" && !slices.ContainsFunc(graph.GetNode(), func(node *onnxpb.NodeProto) bool {
		return strings.HasPrefix(node.GetName(), "node_")
	})
	return e
}

// isOurs reports whether a head or an adapter added the tensor, so that it says nothing of the exporter.
func isOurs(name string) bool {
	return strings.HasPrefix(name, "head.") || strings.Contains(name, ".lora_")
}

// obstacles names the first node of each kind that holds a model's knowledge in a form that cannot train.
func (f *Flow) obstacles() []autodiff.Blocker {
	var found []autodiff.Blocker
	for _, node := range f.nodes {
		reason := ""
		switch {
		case strings.HasPrefix(node.Op, "TreeEnsemble"):
			reason = "the model is made of decision trees, which have no gradient"
		case node.Domain == "ai.onnx.ml" && (strings.HasPrefix(node.Op, "Linear") || strings.HasPrefix(node.Op, "SVM")):
			reason = "its coefficients are attributes of a classical operator, not tensors; export the model with MatMul and Add"
		case quantizers[node.Op] || quantized[node.Op]:
			reason = "the weights are quantised; train the float model, or a new head on this one"
		}
		if reason != "" && !slices.ContainsFunc(found, func(b autodiff.Blocker) bool { return b.Reason == reason }) {
			found = append(found, autodiff.Blocker{Node: node.Label(), Operator: node.Operator(), Reason: reason})
		}
	}
	return found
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
