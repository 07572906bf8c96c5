package loss

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Logits returns the activation's input, arranged as the output is, and the axis that it
// normalises or -1. The graph must have been probed.
func (e Ending) Logits(output *ir.Value, kind string) (logits *ir.Value, axis int) {
	if e.logits == nil {
		return fromProbabilities(output, kind), -1
	}
	logits, axis = e.logits, e.normalizedAxis()
	for _, node := range e.after {
		if e.normalizer != nil && axis < 0 {
			break
		}
		before := logits
		logits = e.replay(node, logits, axis).Like(node.Outputs[0])
		if node.Op == "Concat" {
			axis = logits.Axis(node.Int("axis", 0))
		} else if axis >= 0 {
			axis = followAxis(node, before, axis)
		}
	}
	switch {
	case e.normalizer == nil || axis >= 0:
		return logits, axis
	case e.Activation == LogSoftmax: // the softmax's classes are not one axis of the output
		return fromProbabilities(output.Exp().Like(output), kind), -1
	default:
		return fromProbabilities(output, kind), -1
	}
}

// replay does to the logits what a node did to the probabilities.
func (e Ending) replay(node *ir.Node, logits *ir.Value, axis int) *ir.Value {
	switch node.Op {
	case "If":
		choice := node.Apply(node.Inputs...)
		for _, name := range []string{"then_branch", "else_branch"} {
			branch, replacements := node.Body(name), map[*ir.Value]*ir.Value{}
			for _, free := range branch.Free() {
				if free.Source() == beforeLayout(node) {
					replacements[free] = logits
				}
			}
			choice.With(name, &ir.Body{Outputs: branch.Inline(nil, replacements), Captures: append(branch.Free(), logits)})
		}
		return choice.Out(0)
	case "ReduceMean":
		return logitsOfMean(node, logits, axis)
	case "Concat":
		return node.Apply(ir.ZerosLike(logits), logits).Out(0)
	default:
		return node.Apply(append([]*ir.Value{logits}, node.Inputs[1:]...)...).Out(0)
	}
}

// logitsOfMean returns the logits of averaged probabilities, without leaving the logarithms.
func logitsOfMean(mean *ir.Node, logits *ir.Value, axis int) *ir.Value {
	logSum := func(logP *ir.Value) *ir.Value {
		return ir.Op("ReduceLogSumExp", logP, mean.In(1)).With("keepdims", mean.Int("keepdims", 1))
	}
	if axis >= 0 {
		return logSum(ir.Op("LogSoftmax", logits).With("axis", axis))
	}
	logSigmoid := func(z *ir.Value) *ir.Value { return ir.Op("Softplus", z.Neg()).Neg() }
	return logSum(logSigmoid(logits)).Sub(logSum(logSigmoid(logits.Neg())))
}

func (e Ending) normalizedAxis() int {
	node := e.normalizer
	if node == nil {
		return -1
	}
	if node.Op == "Softmax" || node.Op == "LogSoftmax" {
		return e.logits.Axis(node.Int("axis", -1))
	}
	if axes, ok := node.In(1).ConstInts(); ok && len(axes) == 1 {
		return e.logits.Axis(axes[0])
	}
	return -1
}

// followAxis returns where an axis of a node's input lies in its output.
func followAxis(node *ir.Node, input *ir.Value, axis int) int {
	if node.Op == "Transpose" {
		if !node.Has("perm") {
			return input.Rank() - 1 - axis
		}
		return slices.Index(node.Ints("perm"), axis)
	}
	if node.Op == "ReduceMean" {
		reduced, _ := node.In(1).ConstInts()
		earlier := slices.DeleteFunc(reduced, func(other int) bool { return input.Axis(other) > axis })
		if slices.ContainsFunc(earlier, func(other int) bool { return input.Axis(other) == axis }) {
			return -1
		}
		return axis - len(earlier)*(1-node.Int("keepdims", 1))
	}
	shape := node.Outputs[0].Seen
	for i := range shape {
		if shape[i] == input.Seen[axis] && tensor.Elements(shape[i:]) == tensor.Elements(input.Seen[axis:]) {
			return i
		}
	}
	return -1
}
