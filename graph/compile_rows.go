package graph

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// settleBatchSize frees a batch size that the model fixes, or else has the batch run in pieces.
func (t *task) settleBatchSize(ctx context.Context) (err error) {
	switch m := t.mismatch; {
	case m.Fixed == 0:
		return nil
	case m.Rows == 0:
		return invalidInput("the batch is empty")
	case len(t.gradients) > 0 && m.Splits(): // its gradients have the size built in
	default:
		trials := trialsOf(t.runtime, t.proto)
		trials.Read = t.readTracked
		all, _ := t.model.verdicts()
		parameters := namesOf(all, func(w weights.Weight) bool { return w.Verdict == weights.Parameter })
		if t.plan, err = trials.Resize(ctx, m, t.conformed, parameters); err != nil {
			return fmt.Errorf("%w; the model expects %s", err, batch.List(t.inputs))
		}
	}
	if t.plan.Freeing == nil {
		t.chunk = t.mismatch.Fixed
	}
	return nil
}

// assumeBatchOfOne takes a dynamic batch to be fixed at 1, as it is in a model that declares one and
// yet has the traced size in a Reshape. It reports whether there was such a batch to take.
func (t *task) assumeBatchOfOne() bool {
	if t.mismatch.Fixed > 0 || len(t.gradients) > 0 {
		return false
	}
	for _, input := range t.inputs {
		if len(input.Shape) == 0 || input.Shape[0] != tensor.Dynamic {
			continue
		}
		rows := batch.Rows(t.conformed[input.Name])
		if rows < 2 || t.mismatch.Rows > 0 && rows != t.mismatch.Rows {
			return false
		}
		t.mismatch.Fixed, t.mismatch.Rows, t.mismatch.Axes[input.Name] = 1, rows, 0
	}
	return t.mismatch.Fixed > 0
}

// probeRows is few enough to be quick, and unlike 1 and 2 is rarely special to an operator.
const probeRows = 3

// fewRows returns the example with a number of rows that is cheap to probe with. It is nil unless
// axis 0 looks like the batch throughout. A single row stays, as its gradient graph is leaner.
func (t *task) fewRows() batch.Batch {
	rows := 0
	for _, input := range t.inputs {
		_, freed := t.mismatch.Axes[input.Name]
		size := batch.Rows(t.conformed[input.Name])
		switch open := slices.Index(input.Shape, tensor.Dynamic); {
		case open < 0 && !freed:
		case freed && t.mismatch.Splits() || open == 0:
			if rows > 0 && size != rows {
				return nil
			}
			rows = size
		default:
			return nil
		}
	}
	if t.chunk > 0 || t.Pass == passAllOutputs || rows <= probeRows && (rows != 1 || t.differentiates()) {
		return nil
	}
	return t.resized(rows, probeRows)
}

// onePiece returns as much of the example as one run takes.
func (t *task) onePiece() batch.Batch {
	if t.chunk == 0 {
		return t.conformed
	}
	return t.resized(t.mismatch.Rows, t.chunk)
}

func (t *task) resized(from, to int) batch.Batch {
	b := maps.Clone(t.conformed)
	for name, value := range b {
		input, isInput := findSpec(t.inputs, name)
		_, fixed := t.mismatch.Axes[name]
		hasRows := !isInput || fixed || len(input.Shape) > 0 && input.Shape[0] == tensor.Dynamic
		if hasRows && len(value.Shape()) > 0 && batch.Rows(value) == from {
			b[name] = batch.Take(value, 0, ir.Span(0, to))
		}
	}
	return b
}
