// Package normalize reads a model into the one form that gradient rules know: the working opset,
// with float32 as the only floating-point type.
package normalize

import (
	"fmt"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// oldestOpset is the oldest version of the standard operators that can be upgraded.
const oldestOpset = 6

// Read returns a model's graph in normal form. Float inputs, outputs and constants are float32,
// whatever the model stores. The model is not changed.
func Read(model *onnxpb.ModelProto) (*ir.Graph, error) {
	g, err := ir.Read(model)
	if err != nil {
		return nil, err
	}
	ir.Walk(g.Roots(), func(node *ir.Node) {
		if err == nil {
			err = upgrade(node)
		}
	})
	if err != nil {
		return nil, err
	}
	g.Opsets[""] = max(g.Opsets[""], opsetFor(g))
	narrowFloats(g)
	return g, nil
}

func upgrade(node *ir.Node) error {
	if node.Domain != "" || node.Opset == 0 {
		return nil
	}
	if node.Opset < oldestOpset {
		return fmt.Errorf("the model uses opset %d, and the oldest supported is %d: export it again", node.Opset, oldestOpset)
	}
	for _, step := range upgrades[node.Op] {
		if node.Opset >= step.before {
			continue
		}
		for i := range step.inputs {
			if node.In(i) == nil {
				return fmt.Errorf("%s node %q lacks input %d", node.Op, node.Label(), i)
			}
		}
		if err := step.apply(node); err != nil {
			return fmt.Errorf("%s node %q: %w", node.Op, node.Label(), err)
		}
	}
	return nil
}

// Refine simplifies the upgrades that had to allow for any rank, now that the graph has been
// probed. It reports whether that added values, which need another probe.
func Refine(g *ir.Graph) bool {
	changed := false
	for _, node := range g.Nodes() {
		foldNumberCast(node)
		dropIdleCast(node)
		changed = refineSoftmax(node) || changed
	}
	return changed
}

// dropIdleCast removes a cast to the type that its input has, as those between floats now are.
func dropIdleCast(node *ir.Node) {
	if operator := node.Operator(); (operator == "Cast" || operator == "CastLike") && node.In(0).DType == node.Out(0).DType {
		node.Out(0).Become(node.In(0))
	}
}
