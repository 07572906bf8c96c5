package compile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
)

// forText returns what a loss of text scores, and the way back from a gradient by that.
func (o *objective) forText(output loss.Scores) (loss.Scores, func(*ir.Value) *ir.Value, error) {
	switch kind := o.task.Loss.Kind; {
	case kind == loss.NextToken && o.task.Pass.hasLoss():
		for _, input := range o.forward.fed {
			if input.Rank() == 2 && !input.DType.IsFloat() && !strings.Contains(input.Name, "position") {
				o.draft.checks.unshifted = append(o.draft.checks.unshifted, input.Name)
			}
		}
	case kind == loss.Contrastive && o.task.Pass != Predict && o.draft.Chunk > 0:
		return output, nil, fmt.Errorf("%s compares the rows of a whole batch, and this model's batch is fixed at %d: export it with a dynamic one", kind, o.draft.Chunk)
	case kind == loss.Contrastive && o.task.Pass != Predict:
		var mask *ir.Value
		if at := slices.IndexFunc(o.forward.fed, isMask); at >= 0 {
			mask = o.forward.fed[at]
		}
		return loss.Similarities(output, mask)
	}
	return output, func(gradient *ir.Value) *ir.Value { return gradient }, nil
}

func isMask(input *ir.Value) bool {
	return input.Rank() == 2 && strings.Contains(strings.ToLower(input.Name), "mask")
}
