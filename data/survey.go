package data

import (
	"context"
	"os"

	"github.com/onnxtrain/onnxtrain/data/array"
	"github.com/onnxtrain/onnxtrain/data/picture"
	"github.com/onnxtrain/onnxtrain/internal/tabular"
)

// Survey describes a table's columns, for choosing how to read it.
type Survey struct {
	Rows int
	// Named says that the table has a header.
	Named   bool
	Columns []ColumnSurvey
}

// ColumnSurvey describes one column.
type ColumnSurvey struct {
	Name     string
	Nameless bool
	// Text says that the column holds words, and Unfit why they cannot be categories, if so.
	Text  bool
	Unfit string
	// Distinct counts the different values. It stops at about a thousand for numbers.
	Distinct int
	// Missing counts the rows that have no value.
	Missing int
	// The rest describe numbers. Whole says that none has a fraction.
	Whole           bool
	Low, High, Mean float64
}

// SurveyTable passes once over a table. It returns nil for arrays and pictures.
func SurveyTable(ctx context.Context, path string, o Options) (*Survey, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() || picture.Is(path) {
		return nil, nil
	}
	file, data, err := openFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if array.Is(path, data) {
		return nil, nil
	}
	r, err := tabular.Open(path, data, o.tableOptions(nil))
	if err != nil {
		return nil, err
	}
	p, err := scan{keep: sequence(0, len(r.Columns)), fewNumbers: true}.run(ctx, r)
	if err != nil {
		return nil, err
	} else if p.rows == 0 {
		return nil, tabular.ErrEmpty(path)
	}
	survey := &Survey{Rows: p.rows, Named: r.Named}
	for i := range p.columns {
		survey.Columns = append(survey.Columns, p.columns[i].survey(r.Columns[i], r.Nameless[i]))
	}
	return survey, nil
}

func (c *columnProfile) survey(name string, nameless bool) ColumnSurvey {
	s := ColumnSurvey{Name: name, Nameless: nameless, Text: c.textual(), Distinct: len(c.present().merged()), Missing: c.missing}
	if s.Text {
		s.Unfit = c.unfit()
		return s
	}
	s.Missing += c.placeholders
	s.Whole, s.Low, s.High, s.Mean = !c.fractions, c.low, c.high, c.sum/float64(max(c.parsed, 1))
	return s
}

// Find returns the columns that patterns name, as the config's keys take them.
func (s *Survey) Find(key string, patterns []string) ([]int, error) {
	all := make([]string, len(s.Columns))
	for i, c := range s.Columns {
		all[i] = c.Name
	}
	return newNames(all).pick(key, patterns)
}
