package rules

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// maxTrips bounds how far a loop is unrolled.
const maxTrips = 4096

// control holds the operators that have bodies. Each is differentiated by inlining them.
var control = autodiff.Table{
	"If": {
		Lower: lowerIf, Rewrite: rewriteIf, Gradient: choice,
		Note: "If the data decide the condition, both branches run and must give one rank.",
	},
	"Loop": {
		Lower: unrollLoop, Rewrite: ifHidingRewrites(unrollLoop),
		Note: "Unrolled. The number of trips must follow from constants and shapes.",
	},
	"Scan": {Lower: unrollScan, Rewrite: ifHidingRewrites(unrollScan), Note: "Unrolled."},
}

// ifHidingRewrites inlines bodies in every pass if they hold a node that must be rewritten.
func ifHidingRewrites(inline autodiff.Rule) autodiff.Rule {
	return func(c *call) []*ir.Value {
		if holds(c.Node, c.Mode, needsRewrite) {
			return inline(c)
		}
		return nil
	}
}

// holds reports whether a node, or any within its bodies, is of some kind in a mode.
func holds(node *ir.Node, mode autodiff.Mode, is func(*ir.Node, autodiff.Mode) bool) bool {
	return is(node, mode) || slices.ContainsFunc(node.Bodies(), func(body *ir.Body) bool {
		return slices.ContainsFunc(body.Nodes(), func(inner *ir.Node) bool { return holds(inner, mode, is) })
	})
}

func needsRewrite(node *ir.Node, mode autodiff.Mode) bool {
	switch node.Operator() {
	case "Dropout":
		return node.In(2) != nil
	case "BatchNormalization":
		return node.Int("training_mode", 0) != 0 || mode.BatchNorm == autodiff.BatchNormTraining
	case "ScatterND":
		return node.Text("reduction", "none") != "none"
	}
	return false
}

func observesBatch(node *ir.Node, mode autodiff.Mode) bool {
	return node.Operator() == "BatchNormalization" && mode.Training && mode.BatchNorm != autodiff.BatchNormFrozen && needsRewrite(node, mode)
}

// rewriteIf resolves a condition on shapes in every pass. Once a dimension is pinned, the runtime
// may refuse to load the branch that was written for other sizes.
func rewriteIf(c *call) []*ir.Value {
	if autodiff.FollowsData(c.X) {
		return ifHidingRewrites(lowerIf)(c)
	}
	return lowerIf(c)
}

// lowerIf inlines the branch that is taken. If that depends on the data it moves both branches'
// work outside, and leaves an If that only chooses between their results.
func lowerIf(c *call) []*ir.Value {
	then, otherwise := c.Body("then_branch"), c.Body("else_branch")
	if taken, known := c.PinInts(c.X); known && taken[0] != 0 {
		return then.Inline(nil, nil)
	} else if known {
		return otherwise.Inline(nil, nil)
	}
	if len(then.Nodes()) == 0 && len(otherwise.Nodes()) == 0 {
		return nil
	}
	if holds(c.Node, c.Mode, observesBatch) {
		return c.Refuse("the data decide its branch, so the BatchNorm within it cannot keep running statistics: freeze them")
	}
	condition := c.X.Scalar()
	return choose(c.X, inlineGated(then, condition), inlineGated(otherwise, condition.Not()))
}

// inlineGated cuts a branch off from the weights when it is not taken. Its gradient is then zero,
// even if its work gives NaN.
func inlineGated(branch *ir.Body, taken *ir.Value) []*ir.Value {
	gated := map[*ir.Value]*ir.Value{}
	for _, v := range branch.Free() {
		if v.DType.IsFloat() && autodiff.FollowsData(v) {
			gated[v] = taken.Where(v, one())
		}
	}
	return branch.Inline(nil, gated)
}

func choose(condition *ir.Value, then, otherwise []*ir.Value) []*ir.Value {
	node := ir.NewNode("If", condition)
	return node.With("then_branch", ir.NewBody(nil, then)).With("else_branch", ir.NewBody(nil, otherwise)).Outs(len(then))
}

// choice differentiates an If whose branches only pass values on.
func choice(c *call) []*ir.Value {
	then, otherwise := c.Body("then_branch").Outputs, c.Body("else_branch").Outputs
	reads := c.Reads()
	gradients := make([]*ir.Value, len(reads))
	for i, v := range reads {
		if c.Wants(i) && !v.Sequence {
			gradients[i] = ir.ZerosLike(v)
		}
	}
	for k := range c.Outputs {
		if !c.HasGrad(k) {
			continue
		}
		if c.Out(k).Sequence || then[k].Rank() != otherwise[k].Rank() {
			return c.Refuse("the data decide its branch, so each result must be a tensor of one rank in both")
		}
		pass := func(v *ir.Value, taken *ir.Value) {
			if i := slices.Index(reads, v); gradients[i] != nil {
				gradients[i] = gradients[i].Add(choose(taken, list(c.Grad(k)), list(ir.ZerosLike(v)))[0])
			}
		}
		pass(then[k], c.X)
		pass(otherwise[k], c.X.Not())
	}
	return gradients
}

func unrollLoop(c *call) []*ir.Value {
	body, carried := c.Body("body"), c.Inputs[min(2, len(c.Inputs)):]
	trips, ok := countTrips(c, body)
	if !ok || !unrollable(c, trips, len(c.Outputs) > len(carried)) {
		return nil
	}
	condition := c.In(1)
	if condition == nil {
		condition = ir.Const(tensor.Scalar(true))
	}
	deciders := list(condition)
	if limit := c.In(0); limit != nil {
		deciders = append(deciders, limit)
	}
	stacks := make([][]*ir.Value, len(body.Outputs)-1-len(carried))
	for trip := range trips {
		counter := ir.Int(trip).ReshapeTo(slices.Repeat([]int{1}, body.Inputs[0].Rank())...)
		results := body.Inline(append(list(counter, condition), carried...), nil)
		condition, carried = results[0], results[1:1+len(carried)]
		deciders = append(deciders, condition)
		for i := range stacks {
			stacks[i] = append(stacks[i], results[1+len(carried)+i])
		}
	}
	if !pinAll(c, deciders) {
		return c.Refuse("the data decide its number of trips, which must follow from constants and shapes")
	}
	outputs := slices.Clone(carried)
	for _, items := range stacks {
		outputs = append(outputs, stack(0, items))
	}
	return outputs
}

// countTrips runs a copy of the loop that stacks its counter.
func countTrips(c *call, body *ir.Body) (int, bool) {
	counting := &ir.Body{Inputs: body.Inputs, Outputs: append(slices.Clone(body.Outputs), body.Inputs[0]), Captures: body.Captures}
	counters := c.Apply(c.Inputs...).With("body", counting).Outs(len(body.Outputs))[len(body.Outputs)-1]
	trips, ok := c.Peek(counters.Dim(0))
	if !ok {
		return 0, false
	}
	return trips[0], true
}

func pinAll(c *call, values []*ir.Value) bool {
	var computed []*ir.Value
	for _, v := range values {
		if v.Constant() == nil {
			computed = append(computed, v.Source().Cast(tensor.Int64).ReshapeTo(1))
		}
	}
	if len(computed) == 0 {
		return true
	}
	_, ok := c.PinInts(ir.Concat(0, computed...))
	return ok
}

func unrollable(c *call, trips int, stacks bool) bool {
	if trips > maxTrips || trips == 0 && stacks {
		c.Refuse("it makes %d trips, and only 1 to %d can be unrolled", trips, maxTrips)
		return false
	}
	return true
}

func unrollScan(c *call) []*ir.Value {
	body, states := c.Body("body"), len(c.Inputs)-c.Int("num_scan_inputs", 0)
	carried, scanned := c.Inputs[:states], c.Inputs[states:]
	trips := c.Pin(scanned[0], setting(c, "scan_input_axes", 0, 0))
	if !unrollable(c, trips, true) {
		return nil
	}
	stacks := make([][]*ir.Value, len(body.Outputs)-states)
	for trip := range trips {
		arguments := slices.Clone(carried)
		for i, input := range scanned {
			position := trip
			if setting(c, "scan_input_directions", i, 0) != 0 {
				position = trips - 1 - trip
			}
			arguments = append(arguments, input.Gather(setting(c, "scan_input_axes", i, 0), ir.Int(position)))
		}
		results := body.Inline(arguments, nil)
		carried = results[:states]
		for i := range stacks {
			stacks[i] = append(stacks[i], results[states+i])
		}
	}
	outputs := slices.Clone(carried)
	for i, items := range stacks {
		if setting(c, "scan_output_directions", i, 0) != 0 {
			slices.Reverse(items)
		}
		outputs = append(outputs, stack(setting(c, "scan_output_axes", i, 0), items))
	}
	return outputs
}

// stack joins values along a new axis.
func stack(axis int, items []*ir.Value) *ir.Value {
	raised := make([]*ir.Value, len(items))
	for i, item := range items {
		raised[i] = item.Unsqueeze(axis)
	}
	return ir.Concat(axis, raised...)
}
