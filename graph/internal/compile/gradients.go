package compile

import (
	"context"
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/glob"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// addGradients makes each parameter's gradient a result.
func addGradients(ctx context.Context, t *task, f *forward, seeds []autodiff.Seed, d *draft) error {
	gradients, err := backward(ctx, t, f, seeds)
	if err != nil {
		return blame.InputUnlessKnown(ctx, err)
	}
	var unreached []string
	first := len(d.results)
	for i, gradient := range gradients {
		parameter := &d.Parameters[i]
		if gradient.Dense != nil {
			parameter.Gradient = d.result("gradient", parameter.Name, gradient.Dense)
		}
		for j, rows := range gradient.Rows {
			name := fmt.Sprintf("%d/%s", j, parameter.Name)
			parameter.Rows = append(parameter.Rows, RowGradient{d.result("indices", name, rows.Indices), d.result("rows", name, rows.Values)})
		}
		if gradient.Dense == nil && len(gradient.Rows) == 0 {
			unreached = append(unreached, parameter.Name)
		}
	}
	d.gradients = slices.Clone(d.results[first:])
	for _, seed := range seeds {
		d.seeds = append(d.seeds, seed.Gradient)
	}
	switch {
	case len(unreached) == 0:
	case len(unreached) == len(gradients) && len(f.engine.Blockers) == 0:
		return Blocked{{Reason: "the loss does not depend on any of the trained weights (" + glob.Sample(unreached) + ")"}}
	default:
		d.warn("the loss does not depend on these weights, so their gradient is zero: " + glob.Sample(unreached))
	}
	return nil
}

// backward returns a gradient for each parameter.
func backward(ctx context.Context, t *task, f *forward, seeds []autodiff.Seed) ([]autodiff.Gradient, error) {
	if len(t.gradients) == 0 {
		trained := slices.Clone(f.trained)
		for i, weight := range trained {
			if weight == nil {
				trained[i] = &ir.Value{}
			}
		}
		return f.engine.Backward(ctx, autodiff.Request{Seeds: seeds, Weights: trained, Rows: true})
	}
	gradients := make([]autodiff.Gradient, len(f.trained))
	for i, weight := range f.trained {
		exported := f.g.Value(t.gradients[weight.Name])
		if !exported.DType.IsFloat() || !slices.Equal(exported.Seen, weight.Seen) {
			return nil, fmt.Errorf("the exported gradient %q is %v%v, and its weight has the shape %v",
				t.gradients[weight.Name], exported.DType, exported.Seen, weight.Seen)
		}
		gradients[i].Dense = exported
	}
	return gradients, nil
}
