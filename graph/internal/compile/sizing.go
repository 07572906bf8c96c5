package compile

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// sizing says how batches of any number of rows reach a graph that may fix its own.
type sizing struct {
	mismatch batch.Mismatch
	plan     batch.Plan
	// chunk, if above 0, is the number of rows that one run takes.
	chunk int
}

// settleSize frees a batch size that the model fixes, or else has the batch run in pieces.
func settleSize(ctx context.Context, t *task, m batch.Mismatch) (s sizing, err error) {
	s.mismatch = m
	switch {
	case m.Fixed == 0:
		return s, nil
	case m.Rows == 0:
		return s, blame.Input("the batch is empty")
	case len(t.gradients) > 0 && m.Splits(): // an exported graph's gradients have the size built in
	default:
		trials := Trials(t.runtime, t.model.Table, t.proto)
		trials.Read = t.read
		var parameters []string
		for _, w := range t.model.Weights {
			if w.Verdict == weights.Parameter {
				parameters = append(parameters, w.Name)
			}
		}
		if s.plan, err = trials.Resize(ctx, m, t.conformed, parameters); err != nil {
			return s, fmt.Errorf("%w; the model expects %s", err, batch.List(t.inputs))
		}
	}
	if s.plan.Freeing == nil {
		s.chunk = m.Fixed
	}
	return s, nil
}

// batchOfOne takes a dynamic batch to be fixed at 1, as it is in a model that declares one and yet
// has the traced size in a Reshape. It reports whether there was such a batch to take.
func batchOfOne(t *task) (batch.Mismatch, bool) {
	m := batch.Mismatch{Axes: map[string]int{}}
	if t.mismatch.Fixed > 0 || len(t.gradients) > 0 {
		return m, false
	}
	for _, input := range t.inputs {
		if len(input.Shape) == 0 || input.Shape[0] != tensor.Dynamic {
			continue
		}
		rows := batch.Rows(t.conformed[input.Name])
		if rows < 2 || m.Rows > 0 && rows != m.Rows {
			return m, false
		}
		m.Fixed, m.Rows, m.Axes[input.Name] = 1, rows, 0
	}
	return m, m.Fixed > 0
}

// probeRows is few enough to be quick, and unlike 1 and 2 is rarely special to an operator.
const probeRows = 3

// fewRows returns the example with a number of rows that is cheap to probe with. It is nil unless
// axis 0 looks like the batch throughout. A single row stays, as its gradient graph is leaner.
func (s sizing) fewRows(t *task) batch.Batch {
	rows := 0
	for _, input := range t.inputs {
		_, freed := s.mismatch.Axes[input.Name]
		size := batch.Rows(t.conformed[input.Name])
		switch open := slices.Index(input.Shape, tensor.Dynamic); {
		case open < 0 && !freed:
		case freed && s.mismatch.Splits() || open == 0:
			if rows > 0 && size != rows {
				return nil
			}
			rows = size
		default:
			return nil
		}
	}
	if s.chunk > 0 || t.Pass == findBlockers || rows <= probeRows && (rows != 1 || t.Pass.differentiates()) {
		return nil
	}
	return s.resized(t, rows, probeRows)
}

// smallExample returns an example that is cheaper to probe with, or nil.
func (s sizing) smallExample(t *task) batch.Batch {
	few := s.fewRows(t)
	rows := few
	if rows == nil {
		rows = s.onePiece(t)
	}
	if short := t.withTokens(rows, ir.Span(0, probeTokens)); short != nil {
		return short
	}
	return few
}

// onePiece returns as much of the example as one run takes.
func (s sizing) onePiece(t *task) batch.Batch {
	if s.chunk == 0 {
		return t.conformed
	}
	return s.resized(t, s.mismatch.Rows, s.chunk)
}

func (s sizing) resized(t *task, from, to int) batch.Batch {
	b := maps.Clone(t.conformed)
	for name, value := range b {
		input, isInput := batch.Find(t.inputs, name)
		_, fixed := s.mismatch.Axes[name]
		hasRows := !isInput || fixed || len(input.Shape) > 0 && input.Shape[0] == tensor.Dynamic
		if hasRows && len(value.Shape()) > 0 && batch.Rows(value) == from {
			b[name] = batch.Take(value, 0, ir.Span(0, to))
		}
	}
	return b
}

// fixRows makes axis 0 static in a chunked graph, and in one for single examples, which then has
// no sizes to work out at run time.
func (s sizing) fixRows(inputs []*ir.Value) {
	open := slices.DeleteFunc(slices.Clone(inputs), func(input *ir.Value) bool { return !hasOpenRows(input) })
	if s.chunk == 0 && slices.ContainsFunc(open, func(input *ir.Value) bool { return batch.Rows(input.Example) != 1 }) {
		return
	}
	for _, input := range open {
		input.Shape = slices.Clone(input.Shape)
		input.Shape[0] = batch.Rows(input.Example)
	}
}

func hasOpenRows(input *ir.Value) bool { return input.Rank() > 0 && input.Shape[0] == tensor.Dynamic }
