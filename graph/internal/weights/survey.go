package weights

import (
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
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
	// OnRequest marks a parameter that trains only if a pattern picks it, and Quantized a layer's integers.
	OnRequest, Quantized bool
	// Aliases are its other names, such as those of the nodes that apply it.
	Aliases []string
	// Original is the one of them that it had before an exporter folded it, or "".
	Original string
}

// Survey is what can be told of a model's stored tensors without running it.
type Survey struct {
	// Weights lists the float tensors, and the integer ones that are quantised weights.
	Weights []Weight
	// Warnings holds, by weight, what the user should know before training it.
	Warnings map[string][]string
	// Obstacles lists the nodes that keep a part of the model from training. Scraps says that they
	// leave no layer's matrix, but at most biases and gains.
	Obstacles []autodiff.Blocker
	Scraps    bool
	// Foreign lists the blockers of a model with custom operators. ONNX Runtime cannot load it, so no
	// probe can find them.
	Foreign []autodiff.Blocker
}

// evidence is what all of a model's candidates share.
type evidence struct {
	flow            *Flow
	marks, modules  map[string]string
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
	s := &Survey{}
	var parameters, layers []candidate
	for _, slot := range slots {
		c := candidate{evidence: shared, name: slot.Name, value: g.Value(slot.Name), constantNode: slot.Node != nil}
		if c.value == nil {
			continue
		}
		c.data, c.path = c.value.Const, shared.flow.follow(c.value)
		c.literal = c.constantNode && shared.hasInitializers || len(shared.marks) > 0 && shared.marks[slot.Name] == ""
		weight := Weight{Slot: slot}
		weight.Aliases, weight.Original = c.aliases()
		if isFloat(slot) && c.data != nil {
			weight.Verdict, weight.Reason = c.classify()
			if weight.Verdict == Parameter && shared.beforeQuantizer[c.value] && !rewrite.IsAdapter(c.name) {
				weight.OnRequest, weight.Reason = true, "it comes before a quantised layer; pick it to train it"
			}
		} else if _, ok := c.withRole(quantization); ok && c.value.DType != tensor.Int64 && longAxes(onnxfile.Shape(slot.Tensor)) > 0 {
			weight.Quantized, weight.Reason = true, "quantised: it is stored as integers"
		} else {
			continue
		}
		if c.isLayer() {
			layers = append(layers, c)
		}
		if s.Weights = append(s.Weights, weight); weight.Verdict == Parameter && !weight.OnRequest {
			parameters = append(parameters, c)
		}
	}
	s.Warnings, s.Foreign, s.Obstacles = warnings(parameters), shared.foreign(parameters), shared.obstacles(layers)
	s.weighObstacles(parameters)
	return s, nil
}

func isFloat(slot onnxfile.Slot) bool { return tensor.DType(slot.Tensor.GetDataType()).IsFloat() }

func gather(model *onnxpb.ModelProto, slots []onnxfile.Slot, flow *Flow) *evidence {
	e := &evidence{flow: flow, marks: map[string]string{}, modules: modulesByValue(model), reachesOutput: flow.upstream(flow.outputs)}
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
