package graph

import (
	"context"
	"errors"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/compile"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// MakeInputs returns random inputs on which the model runs, for trying it out without data. They
// have the given number of rows unless the model fixes it, and small sizes for other open dimensions.
func MakeInputs(ctx context.Context, rt Runtime, m *Model, rows int, seed uint64) (map[string]*tensor.Tensor, error) {
	if rows < 1 {
		return nil, blame.Input("a batch needs at least one row, got %d", rows)
	}
	inputs, err := compile.Trials(rt, operators(), m.running()).Make(ctx, rows, seed)
	return inputs, blame.InputUnlessKnown(ctx, err)
}

// Blockers lists everything that keeps a model from being trained, and is empty if nothing does.
// The request may leave out its parameters, its loss and its example: the defaults are every
// trainable weight, every float output, and made-up inputs.
//
// With those default weights, a model counts as blocked if none of its layers' matrices can train, as
// when they are quantised, even though a few biases or gains could.
func Blockers(ctx context.Context, rt Runtime, m *Model, request Request) ([]Blocker, error) {
	var blockers []Blocker
	if survey, err := m.survey(); err == nil && survey.Scraps && request.Parameters == nil && m.exported == nil {
		blockers = unsupported(survey.Obstacles).Blockers
	}
	err := tryGradient(ctx, rt, m, request)
	refusal := (*UnsupportedError)(nil)
	if !errors.As(err, &refusal) {
		return blockers, err
	}
	for _, blocker := range refusal.Blockers {
		if !slices.ContainsFunc(blockers, func(known Blocker) bool { return known.Node == blocker.Node && known.Operator == blocker.Operator }) {
			blockers = append(blockers, blocker)
		}
	}
	return blockers, nil
}

func tryGradient(ctx context.Context, rt Runtime, m *Model, request Request) (err error) {
	if survey, err := m.survey(); err == nil && len(survey.Foreign) > 0 {
		return unsupported(survey.Foreign)
	}
	if request.Parameters == nil {
		if request.Parameters, err = m.Select(nil, nil); err != nil {
			return err
		}
	}
	if m.exported != nil && len(m.exported.gradients) > 0 {
		return nil
	}
	if request.Example == nil {
		if request.Example, err = MakeInputs(ctx, rt, m, 2, 0); err != nil {
			return err
		}
		for name := range request.Tracked {
			delete(request.Example, name)
		}
	}
	source, err := m.source(rt, request)
	if err != nil {
		return err
	}
	return publicError(compile.TryGradient(ctx, rt, source, request.forCompiler()))
}
