package prediction

import (
	"cmp"
	"strconv"

	"github.com/onnxtrain/onnxtrain/data"
)

// cell is one value of a record, under the name "column" or "column_part".
type cell struct {
	column, part string
	text         string
	number       bool
}

func (c cell) name() string { return joinNames(c.column, c.part) }

func joinNames(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "_" + second
}

// record is the answer for one example.
type record []cell

func (r *record) add(answer data.Answer, everyProbability bool) {
	for _, part := range answer.Parts {
		*r = append(*r, cell{cmp.Or(part.Output, "prediction"), part.Name, part.Label, part.Number})
		if bounds := part.Interval; bounds != nil {
			*r = append(*r, boundCell("lower", part, bounds.Lower), boundCell("upper", part, bounds.Upper))
		}
		if part.Probabilities == nil {
			continue
		}
		r.addProbability(part.Name, part.Probability)
		for class := 0; everyProbability && class < len(part.Classes); class++ {
			r.addProbability(joinNames(part.Name, part.Classes[class]), part.Probabilities[class])
		}
	}
}

// boundCell has the digits of a float32, unless the prediction needs more.
func boundCell(column string, part data.Part, bound float64) cell {
	bits := 64
	if float64(float32(part.Value)) == part.Value {
		bits = 32
	}
	return cell{column, part.Name, strconv.FormatFloat(bound, 'g', -1, bits), true}
}

func (r *record) addProbability(part string, p float64) {
	*r = append(*r, cell{"probability", part, strconv.FormatFloat(p, 'g', 6, 64), true})
}
