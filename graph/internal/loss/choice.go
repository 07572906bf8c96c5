package loss

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// Choice picks the output that a loss applies to.
type Choice struct {
	// Name is the output that the user asked for, or empty.
	Name string
	// Tracked maps inputs to the outputs that only observe them.
	Tracked map[string]string
	// OwnLoss says that the output is the loss itself, and MayBeOwnLoss that no loss has been chosen.
	OwnLoss, MayBeOwnLoss bool
	// First takes the first of several outputs that nothing else tells apart.
	First bool
	// Fits, which may be nil, reports whether the target could be meant for an output.
	Fits func(tensor.Spec) bool
}

var scoreNames = []string{"logits", "logit", "scores", "prediction", "predictions"}

// Among returns the choice among a model's outputs.
func (c Choice) Among(outputs []tensor.Spec) (tensor.Spec, error) {
	observers := slices.Collect(maps.Values(c.Tracked))
	candidates := only(outputs, func(o tensor.Spec) bool {
		return o.DType.IsFloat() && (o.Name == c.Name || c.Name == "" && !slices.Contains(observers, o.Name))
	})
	switch {
	case len(candidates) == 1:
		return candidates[0], nil
	case c.Name != "":
		return tensor.Spec{}, fmt.Errorf("the model has no float output %q for graph.Loss.Output; it has %v", c.Name, outputs)
	case len(candidates) == 0:
		return tensor.Spec{}, fmt.Errorf("the model has no float output for a loss to apply to; it has %v", outputs)
	}
	if !c.OwnLoss && slices.ContainsFunc(candidates, func(o tensor.Spec) bool { return strings.HasSuffix(o.Name, "_grad") }) {
		return tensor.Spec{}, fmt.Errorf("the model has gradients among its outputs %v: use its ordinary export, "+
			"give this one and its weights to graph.Model.WithGradientGraph, or set graph.Loss.Output", candidates)
	}
	for _, clue := range c.clues() {
		if settled := only(candidates, clue); len(settled) == 1 {
			return settled[0], nil
		}
	}
	if c.First {
		return candidates[0], nil
	}
	return tensor.Spec{}, fmt.Errorf("the model has several outputs, so graph.Loss.Output must name one of %v", candidates)
}

// clues lists what may single an output out, the surest first.
func (c Choice) clues() []func(tensor.Spec) bool {
	namedLoss := func(o tensor.Spec) bool { return strings.EqualFold(o.Name, "loss") }
	namedScores := func(o tensor.Spec) bool { return slices.Contains(scoreNames, strings.ToLower(o.Name)) }
	oneNumber := func(o tensor.Spec) bool {
		return o.Shape != nil && !slices.ContainsFunc(o.Shape, func(dim int) bool { return dim != 1 })
	}
	switch {
	case c.OwnLoss:
		return []func(tensor.Spec) bool{oneNumber, namedLoss}
	case c.MayBeOwnLoss:
		return []func(tensor.Spec) bool{namedLoss, namedScores}
	case c.Fits != nil:
		return []func(tensor.Spec) bool{c.Fits, namedScores}
	default:
		return []func(tensor.Spec) bool{namedScores}
	}
}

func only(outputs []tensor.Spec, keep func(tensor.Spec) bool) []tensor.Spec {
	return slices.DeleteFunc(slices.Clone(outputs), func(o tensor.Spec) bool { return !keep(o) })
}
