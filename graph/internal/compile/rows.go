package compile

import (
	"errors"
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// RowWeights is the name under which a batch holds a weight for each row.
const RowWeights = "onnxtrain/row_weights"

// addRowTerms gives an evaluation each row's loss, and applies the batch's weights if it has any.
func (o *objective) addRowTerms(built *loss.Objective, scores loss.Scores) error {
	hasRows := built.Target.Rank() > 0
	if hasRows && o.task.Pass == Evaluate {
		o.draft.RowLosses = o.draft.result("rows", o.task.Loss.Kind, built.RowLosses())
	}
	if o.forward.example[RowWeights] == nil {
		return nil
	} else if !hasRows {
		return errors.New("the batch has row weights, and its target has no rows")
	}
	o.forward.fed = append(o.forward.fed, built.Weigh(RowWeights, scores))
	return nil
}

// checkRowWeights accepts nil.
func checkRowWeights(weights, target *tensor.Tensor) error {
	if weights == nil {
		return nil
	}
	if target == nil || len(target.Shape()) == 0 || weights.DType() != tensor.Float32 || len(weights.Shape()) != 1 || weights.Len() != target.Shape()[0] {
		return blame.Input("the row weights are %v, and must be a float32 for each row of the target, %v", weights, target)
	}
	for row, weight := range weights.Float32s() {
		if !(weight >= 0 && weight <= math.MaxFloat32) {
			return blame.Input("row %d of the batch has the weight %v, which must be finite and not negative", row, weight)
		}
	}
	return nil
}
