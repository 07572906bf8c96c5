package prediction

import (
	"cmp"

	dataset "github.com/onnxtrain/onnxtrain/data"
)

// Model says what a model's outputs mean.
type Model struct {
	Task   dataset.Task
	Schema func() *dataset.Schema
}

func (m Model) answers(outputs dataset.Batch, rows int, style Style) ([]dataset.Answer, error) {
	if style.Raw {
		return m.Task.Raw(outputs, rows)
	}
	return m.Task.Decode(m.Schema(), outputs, rows)
}

func (r *record) addAnswer(answer dataset.Answer, style Style) {
	for _, part := range answer.Parts {
		*r = append(*r, cell{column: cmp.Or(part.Output, "prediction"), part: part.Name, text: part.Label, number: part.Number})
		if part.Probabilities == nil {
			continue
		}
		r.addProbability(part.Name, part.Probability)
		prefix := part.Name
		if prefix != "" {
			prefix += "_"
		}
		for class := 0; style.Probabilities && class < len(part.Classes); class++ {
			r.addProbability(prefix+part.Classes[class], part.Probabilities[class])
		}
	}
}
