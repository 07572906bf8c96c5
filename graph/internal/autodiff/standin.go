package autodiff

import "github.com/onnxtrain/onnxtrain/graph/internal/ir"

// UseStandIns gives the nodes before some values the forms of their [Operator.StandIn], until restore is called.
func UseStandIns(table Table, mode Mode, values ...*ir.Value) (restore func()) {
	producers := map[*ir.Value]*ir.Node{}
	for _, node := range ir.Sorted(values...) {
		rule, y := table[node.Operator()].StandIn, outputOf(node, 0)
		if rule == nil || y == nil || !mode.CustomOps {
			continue
		}
		if outputs := rule(&Call{Node: node, X: node.In(0), Y: y, Mode: mode}); outputs != nil {
			producers[y] = node
			y.Become(outputs[0])
		}
	}
	return func() {
		for y, node := range producers {
			y.Producer = node
		}
	}
}
