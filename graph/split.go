package graph

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Split is a model cut in two, before anything that training changes: a trained weight, a tracked input,
// dropout, or the batch's own statistics.
type Split struct {
	// Frozen is the part before the cut. Its outputs are the values that cross it.
	Frozen *Model
	whole  *Model
}

// Splits returns the ways to cut a model that trains as the request says, the latest cut first. There is none
// if little of the model's work is frozen, or if it has a state or computes its own loss.
//
// Whether the frozen part treats each row by itself shows only when it runs.
func (m *Model) Splits(request Request) (splits []Split) {
	if _, ownLoss := m.Target(); ownLoss || request.Unroll || request.Loss.Kind == LossOutput {
		return nil
	}
	for _, values := range request.training().Cuts(m.running()) {
		if frozen, err := rewrite.Before(m.running(), values); err == nil { // The oldest models cannot be edited.
			splits = append(splits, Split{Frozen: Model{}.with(frozen), whole: m})
		}
	}
	return splits
}

// Rest returns the part after the cut, given the types and shapes of the frozen part's outputs.
func (s Split) Rest(outputs []tensor.Spec) (*Model, error) {
	rest, err := rewrite.After(s.whole.running(), outputs)
	if err != nil {
		return nil, blame.Model(err)
	}
	return s.whole.with(rest), nil
}
