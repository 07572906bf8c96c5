// Package fusion keeps ONNX Runtime's optimiser from changing what a graph computes.
//
// Some of its fusions also accept nodes that only resemble their pattern. An export has no say in the
// options of the session that serves it, so [Guard] puts a node that changes nothing into each such
// look-alike, which the fusion then no longer finds.
package fusion

import (
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

const barrierPrefix = "onnxtrain/unfused/"

// Guard edits a model in place. Guarding it again adds nothing.
func Guard(model *onnxpb.ModelProto) {
	g := guard{newIndex(model)}
	for _, graph := range onnxfile.Graphs(model.GetGraph()) {
		graph.Node = g.withBarriers(graph.Node)
	}
	for _, function := range model.GetFunctions() {
		function.Node = guard{newFunctionIndex(function)}.withBarriers(function.Node)
	}
}

type guard struct{ *index }

func (g guard) withBarriers(nodes []*onnxpb.NodeProto) []*onnxpb.NodeProto {
	guarded := make([]*onnxpb.NodeProto, 0, len(nodes))
	for _, node := range nodes {
		lookalike, risky := lookalikes[node.GetOpType()]
		if risky && onnxfile.IsStandard(node.GetDomain()) && len(node.Input) > lookalike.input && lookalike.matches(g.index, node) {
			barrier := g.barrier(node.Input[lookalike.input])
			node.Input[lookalike.input] = barrier.Output[0]
			guarded = append(guarded, barrier)
		}
		guarded = append(guarded, node)
	}
	return guarded
}

// barrier copies a value that has at least one axis. The optimiser would remove an Identity, but
// leaves a Concat of one input, which every opset has for every type.
func (g guard) barrier(input string) *onnxpb.NodeProto {
	name := barrierPrefix + input
	for i := 2; g.producers[name] != nil; i++ {
		name = barrierPrefix + input + "#" + strconv.Itoa(i)
	}
	g.producers[name] = &onnxpb.NodeProto{
		Name: &name, OpType: new("Concat"), Input: []string{input}, Output: []string{name},
		Attribute: []*onnxpb.AttributeProto{{Name: new("axis"), Type: onnxpb.AttributeProto_INT.Enum(), I: new(int64(0))}},
	}
	return g.producers[name]
}
