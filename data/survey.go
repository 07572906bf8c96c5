package data

import (
	"context"
	"errors"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Survey describes a table's columns, for choosing how to read it.
type Survey struct {
	Rows int
	// Named says that the table has a header.
	Named   bool
	Columns []ColumnSurvey

	scanned *fitter
}

// ColumnSurvey describes one column.
type ColumnSurvey struct {
	Name string
	// Padding marks a column without a name that is left out, since it is empty or numbers the rows.
	Nameless, Padding bool
	// Text says that the column holds words, and Unfit why they cannot be categories, if so.
	Text  bool
	Unfit string
	// Times says that the words are dates or times, and ReadsAsTime that [Options.Time] can name the column.
	Times, ReadsAsTime bool
	// Distinct counts the different values. It stops at about a thousand for numbers.
	Distinct int
	// Missing counts the rows that have no value.
	Missing int
	// The fields below describe numbers. Whole says that none has a fraction.
	Whole           bool
	Low, High, Mean float64
}

// SurveyTable passes once over a table. It returns nil for arrays and pictures.
func SurveyTable(ctx context.Context, source Source, o Options) (survey *Survey, err error) {
	const fewNumbers = 1025
	content, err := open(ctx, source, Want{Names: o.names(), Widen: true, Scratch: o.Scratch})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, content.close()) }()
	if content.Table == nil {
		return nil, nil
	}
	f := &fitter{loader: &loader{contract: &contract{schema: &Schema{Missing: o.Missing}}, name: source.Name(), content: content}, table: content.Table}
	for err = ErrWider; errors.Is(err, ErrWider); {
		err = f.scan(ctx, pick.Range(0, len(f.table.Columns)), fewNumbers, nil)
	}
	if err != nil {
		return nil, err
	} else if f.profile.Rows == 0 {
		return nil, fault.Empty(f.name)
	}
	survey = &Survey{Rows: f.profile.Rows, Named: f.table.Named, scanned: f}
	f.names = pick.New(f.table.Columns)
	for i, name := range f.table.Columns {
		survey.Columns = append(survey.Columns, surveyColumn(&f.profile.Columns[i], name, f.table.nameless(i)))
	}
	for _, column := range f.padding() {
		survey.Columns[column].Padding = true
	}
	return survey, nil
}

func surveyColumn(c *profile.Column, name string, nameless bool) ColumnSurvey {
	s := ColumnSurvey{Name: name, Nameless: nameless, Text: c.Textual(), Missing: c.Missing}
	if s.Text {
		s.Distinct, s.Unfit = len(c.Present(false).Merged()), c.Unfit()
		s.Times = s.Unfit == profile.Times
		s.ReadsAsTime = s.Times && c.Missing+c.Numbers == 0 && len(c.Present(false).Where(isNoTime)) == 0
	} else {
		s.ReadsAsTime = c.Missing+c.Placeholders == 0
		s.Distinct, s.Whole = len(byNumber(c.Values))+len(c.Present(false).Where(func(text string) bool { return !isNumber(text) }).Merged()), !c.Fractions
		s.Missing += c.Placeholders
		s.Low, s.High, s.Mean = c.Low, c.High, c.Sum/float64(max(c.Count, 1))
	}
	return s
}

func isNoTime(text string) bool {
	_, err := cell.ParseTime(text)
	return err != nil
}

// Find returns the columns that patterns name, as [Options] takes them.
func (s *Survey) Find(patterns []string) ([]int, error) { return s.scanned.names.Pick(patterns) }

// Fits says why the columns would not fit a task under some options, without reading anything. It does
// not see damage in single rows, nor which categories occur only in rows that would be skipped.
func (s *Survey) Fits(task Task, o Options) error {
	c, err := newContract(task, nil, o)
	if err != nil {
		return err
	}
	f := *s.scanned
	f.loader = &loader{contract: c, name: f.name, content: f.content}
	if err := f.choose(); err != nil {
		return err
	}
	if err := f.arrange(); err != nil {
		return err
	}
	_, err = f.newEncoder(true)
	return err
}
