package scaffold

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

var identifierName = regexp.MustCompile(`(?i:^(id|index|idx|row|no\.?|nr\.?|#|timestamp)$|[-_. ](id|no|nr)$)|[a-z]I[Dd]$`)

func (p *planner) columnsWhere(holds func(dataset.ColumnSurvey) bool) []int {
	var columns []int
	for i, c := range p.survey.Columns {
		if holds(c) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (p *planner) names(columns []int) []string {
	var names []string
	for _, column := range columns {
		names = append(names, p.survey.Columns[column].Name)
	}
	return names
}

func without(columns []int, unwanted ...[]int) []int {
	drop := slices.Concat(unwanted...)
	return slices.DeleteFunc(slices.Clone(columns), func(column int) bool { return slices.Contains(drop, column) })
}

// padding returns the columns that the reader leaves out by itself.
func (p *planner) padding() []int {
	leading := p.survey.Named
	return p.columnsWhere(func(c dataset.ColumnSurvey) bool {
		leading = leading && c.Nameless
		return leading || c.Nameless && c.Missing == p.survey.Rows
	})
}

// unusable returns the columns that cannot become numbers.
func (p *planner) unusable() []int {
	return p.columnsWhere(func(c dataset.ColumnSurvey) bool { return c.Unfit != "" || c.Missing == p.survey.Rows })
}

// identifiers returns the columns that name or number the rows.
func (p *planner) identifiers() []int {
	const enoughToTell = 1000
	rows := p.survey.Rows
	return p.columnsWhere(func(c dataset.ColumnSurvey) bool {
		counts := c.Whole && c.Low <= 1 && c.High-c.Low == float64(rows-1) && rows > 20
		return c.Distinct >= min(rows, enoughToTell) && (counts || (c.Whole || c.Text) && identifierName.MatchString(c.Name))
	})
}

func (p *planner) inputWidth() int {
	width := 0
	for _, input := range p.task.Inputs {
		width += dataset.Width(input)
	}
	return width
}

// chooseColumns leaves out as little as lets the rest fit the model, and reads the data that way.
func (p *planner) chooseColumns(ctx context.Context) (*dataset.Set, error) {
	if p.survey == nil {
		return dataset.Load(ctx, p.source(p.request.Data), p.task, nil, p.options)
	}
	var firstErr error
	for _, drop := range p.dropChoices() {
		o := p.options
		o.Drop = slices.Concat(o.Drop, p.names(drop))
		gaps := p.gaps(o)
		if len(gaps) > 0 && !p.given.Given("data.missing") {
			o.Missing = dataset.MissingFill
		}
		set, err := dataset.Load(ctx, p.source(p.request.Data), p.task, nil, o)
		if err == nil {
			p.keepOptions(o, drop, gaps)
			return set, nil
		}
		if firstErr == nil || dataset.IsBadRow(err) {
			firstErr = err
		}
		if dataset.IsBadRow(err) || ctx.Err() != nil { // the columns fit, so leaving one out would only hide the damage
			break
		}
	}
	return nil, firstErr
}

func (p *planner) dropChoices() [][]int {
	if len(p.options.Columns) > 0 || len(p.options.Inputs) == len(p.task.Inputs) {
		return [][]int{nil}
	}
	categorical, _ := p.survey.Find(p.options.Categorical) // reading the data reports a wrong name
	given, _ := p.survey.Find(p.options.Drop)
	text := p.columnsWhere(func(c dataset.ColumnSurvey) bool { return c.Text })
	var choices [][]int
	for _, columns := range [][]int{slices.Concat(p.unusable(), p.identifiers()), p.unusable(), slices.Concat(p.unusable(), p.identifiers(), text)} {
		choice := slices.Compact(slices.Sorted(slices.Values(without(columns, p.targets, categorical, given, p.padding()))))
		if !slices.ContainsFunc(choices, func(earlier []int) bool { return slices.Equal(earlier, choice) }) {
			choices = append(choices, choice)
		}
	}
	return choices
}

// gaps returns the columns in use that have missing values.
func (p *planner) gaps(o dataset.Options) []int {
	dropped, _ := p.survey.Find(o.Drop)
	gaps := without(p.columnsWhere(func(c dataset.ColumnSurvey) bool { return c.Missing > 0 }), dropped, p.padding())
	if chosen, _ := p.survey.Find(o.Columns); len(chosen) > 0 {
		return without(gaps, without(gaps, chosen, p.targets))
	}
	return gaps
}

func (p *planner) keepOptions(o dataset.Options, drop, gaps []int) {
	if len(drop) > 0 {
		var reasons []string
		for _, column := range drop {
			reasons = append(reasons, fault.Quote(p.survey.Columns[column].Name)+" "+p.whyDropped(column))
		}
		p.doc.set("data.drop", o.Drop, "%s", p.doubt("Left out: %s.", strings.Join(reasons, "; ")))
		p.request.Overrides = slices.DeleteFunc(slices.Clone(p.request.Overrides), func(s string) bool { return strings.HasPrefix(s, "data.drop=") })
	}
	if o.Missing != p.options.Missing {
		p.doc.set("data.missing", o.Missing, "%s A number becomes its column's mean (0 in an input of integers), a word a category of its own, and a row without a target is skipped. "+
			"The other choices are skip and error.", p.doubt("Values are missing in %s, and data.missing is set to fill them in.", fault.List(p.names(gaps))))
	}
	p.options = o
}

func (p *planner) whyDropped(column int) string {
	switch c := p.survey.Columns[column]; {
	case c.Unfit != "":
		return "holds " + c.Unfit
	case c.Missing == p.survey.Rows:
		return "is empty"
	case slices.Contains(p.identifiers(), column):
		return "only tells the rows apart"
	}
	return fmt.Sprintf("holds text, and the model's %d inputs have no room for it", p.inputWidth())
}
