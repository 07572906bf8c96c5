package loss

import (
	"cmp"
	"fmt"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// nextToken is cross-entropy along the last axis, with padding ignored.
func nextToken(s Settings, scores Scores, name string, example *tensor.Tensor) (*Objective, error) {
	return crossEntropy(forTokens(s), scores, name, example)
}

func forTokens(s Settings) Settings {
	s.ClassAxis, s.IgnoreLabel = cmp.Or(s.ClassAxis, new(-1)), cmp.Or(s.IgnoreLabel, new(int64(PaddingLabel)))
	return s
}

// CopiesInput reports whether labels are the ids themselves, and not the ids that follow. A few
// labels, or those of one repeated token, could be either.
func CopiesInput(labels, ids *tensor.Tensor) bool {
	const enough = 3
	if labels.Len() != ids.Len() {
		return false
	}
	changes, previous := 0, -1.0
	for i := range labels.Len() {
		switch label := labels.At(i); {
		case label < 0:
		case label != ids.At(i):
			return false
		case label != previous:
			changes, previous = changes+1, label
		}
	}
	return changes >= enough
}

const (
	// sharpness scales the cosines, as in sentence-transformers.
	sharpness = 20
	// ruledOut is a score whose probability rounds to 0.
	ruledOut = -1e4
)

// Similarities scores each row against every row, for the contrastive loss. Even and odd rows are the
// two sides of the pairs, and a row's own side is ruled out. Embeddings of [rows, tokens, features] are
// pooled under the mask, which may be nil. Back turns a gradient by the result into one by the embeddings.
func Similarities(embeddings Scores, mask *ir.Value) (scores Scores, back func(*ir.Value) *ir.Value, err error) {
	pooled, spread := embeddings.Value, func(v *ir.Value) *ir.Value { return v }
	switch embeddings.Rank() {
	case 2:
	case 3:
		kept := ir.Full(embeddings.DimRange(0, 2), 1)
		if mask != nil {
			kept = mask.Float()
		}
		pooled = kept.Unsqueeze(1).MatMul(embeddings.Value).Squeeze(1) // a sum has the direction of the mean
		spread = func(v *ir.Value) *ir.Value { return kept.Unsqueeze(2).Mul(v.Unsqueeze(1)) }
	default:
		return scores, nil, fmt.Errorf("%s needs embeddings of [rows, features] or [rows, tokens, features], and not %v", Contrastive, embeddings)
	}
	length := pooled.Square().SumKeep(1).Plus(1e-12).Sqrt()
	unit := pooled.Div(length)
	side := ir.Op("Mod", ir.Iota(embeddings.Dim(0)), ir.Int(2))
	cosines := unit.MatMul(unit.Transpose(1, 0))
	matrix := side.Unsqueeze(1).Equal(side).Where(ir.Float(ruledOut), cosines.Scale(sharpness))
	rows, seen := embeddings.Shape[0], embeddings.Seen[0]
	matrix.DType, matrix.Shape, matrix.Seen = tensor.Float32, []int{rows, rows}, []int{seen, seen}

	back = func(gradient *ir.Value) *ir.Value {
		byUnit := gradient.Add(gradient.Transpose(1, 0)).MatMul(unit).Scale(sharpness)
		return spread(byUnit.Sub(unit.Mul(byUnit.Mul(unit).SumKeep(1))).Div(length))
	}
	return Scores{Value: matrix, Name: embeddings.Name, NormalizedAxis: -1, InputsVary: true}, back, nil
}
