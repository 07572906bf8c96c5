package prediction

import (
	"strconv"
)

// cell is one value of a record, under the name "column" or "column_part".
type cell struct {
	column, part string
	text         string
	number       bool
}

func (c cell) name() string {
	if c.part == "" {
		return c.column
	}
	return c.column + "_" + c.part
}

// record is the answer for one example.
type record []cell

func (r *record) addText(column, part, text string) {
	*r = append(*r, cell{column: column, part: part, text: text})
}

func (r *record) addNumber(column, part, text string) {
	*r = append(*r, cell{column: column, part: part, text: text, number: true})
}

func (r *record) addProbability(part string, p float64) {
	r.addNumber("probability", part, strconv.FormatFloat(p, 'g', 6, 64))
}
