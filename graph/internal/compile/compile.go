// Package compile turns a model and a request into a program.
//
// A task settles which graph and loss are meant, and a sizing how batches fit the graph. Each attempt
// then probes the forward graph, adds the objective, the gradients and the statistics to a draft, and
// puts an intake before the inputs.
package compile

import (
	"context"
	"errors"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Compile returns the program for a request, and checks its example against it.
func Compile(ctx context.Context, rt autodiff.Runtime, m Model, request Request) (*Program, error) {
	program, err := compile(ctx, rt, m, request)
	if err != nil || request.Pass == FromCotangent && request.Example[Cotangent] == nil { // only the program can give the cotangent's shape
		return program, err
	}
	if err := program.Check(request.Example); err != nil {
		return nil, err
	}
	return program, nil
}

// TryGradient differentiates every float output, or the request's own, and returns what goes wrong.
func TryGradient(ctx context.Context, rt autodiff.Runtime, m Model, request Request) error {
	request.Pass = findBlockers
	_, err := compile(ctx, rt, m, request)
	return err
}

func compile(ctx context.Context, rt autodiff.Runtime, m Model, request Request) (*Program, error) {
	t, err := newTask(rt, m, request)
	if err != nil {
		return nil, err
	}
	program, err := attempt(ctx, t, t.mismatch)
	if !errors.Is(err, blame.ErrInput) {
		return program, err
	}
	if ofOne, ok := batchOfOne(t); ok {
		if retried, retryErr := attempt(ctx, t, ofOne); retryErr == nil {
			return retried, nil
		}
	}
	return nil, err
}

// attempt probes with a few rows and tokens, and with the whole example only if that gives no program for it.
func attempt(ctx context.Context, t *task, mismatch batch.Mismatch) (*Program, error) {
	s, err := settleSize(ctx, t, mismatch)
	if err != nil {
		return nil, blame.InputUnlessKnown(ctx, err)
	}
	misfits := func(input tensor.Spec) bool {
		return t.Example[input.Name] != nil && !input.Accepts(t.Example[input.Name])
	}
	if few := s.smallExample(t); few != nil {
		program, err := build(ctx, t, s, few)
		if errors.As(err, new(Blocked)) || ctx.Err() != nil || err == nil && !slices.ContainsFunc(program.Inputs, misfits) {
			return program, err
		}
	}
	return build(ctx, t, s, s.onePiece(t))
}

func build(ctx context.Context, t *task, s sizing, example batch.Batch) (*Program, error) {
	d := &draft{Program: &Program{Chunk: s.chunk, wholeChunks: t.Loss.Kind == loss.Output}}
	f, err := probe(ctx, t, s, example, d)
	if err != nil {
		return nil, blame.InputUnlessKnown(ctx, err)
	}
	o := &objective{task: t, forward: f, draft: d}
	seeds, err := o.add(ctx)
	if err != nil {
		return nil, blame.InputUnlessKnown(ctx, err)
	}
	if t.Pass.differentiates() {
		if err := addGradients(ctx, t, f, seeds, d); err != nil {
			return nil, err
		}
	} else {
		f.engine.SpeedUp(ctx, f.results(seeds)...)
	}
	if len(f.engine.Blockers) > 0 {
		return nil, Blocked(f.engine.Blockers)
	}
	if err := checkCausal(ctx, t, f.engine.Mode(), o.output); err != nil {
		return nil, err
	}
	if err := addStatistics(t, f, d); err != nil {
		return nil, err
	}
	d.addOutputs(f, o.scores, t.Output)
	in := intake{example: t.Example, sizing: s, padding: f.padding, program: d.Program, targetFollowsRows: o.targetFollowsRows}
	in.add(f.g, f.fed)
	if t.Pass.differentiates() {
		in.noteLeanerBatches(f.fed)
	}
	if err := d.detachTables(f.g, t.Tables); err != nil {
		return nil, err
	}
	return d.Program, d.encode(t, f)
}

// Trials runs a model in inference mode, with errors that say whose fault they are.
func Trials(rt autodiff.Runtime, table autodiff.Table, proto *onnxpb.ModelProto) batch.Trials {
	return batch.Trials{Runtime: blame.Runtime{Runtime: rt}, Table: table, Read: func() (*ir.Graph, error) { return read(proto) }}
}

func read(proto *onnxpb.ModelProto) (*ir.Graph, error) {
	g, err := weights.Read(proto)
	if err != nil {
		return nil, blame.Model(err)
	}
	return g, nil
}
