package scaffold

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// columns are some of a table's columns, in its order.
type columns []data.ColumnSurvey

func (cs columns) where(holds func(data.ColumnSurvey) bool) columns {
	return slices.DeleteFunc(slices.Clone(cs), func(c data.ColumnSurvey) bool { return !holds(c) })
}

func (cs columns) without(others ...columns) columns {
	unwanted := map[string]bool{}
	for _, c := range slices.Concat(others...) {
		unwanted[c.Name] = true
	}
	return cs.where(func(c data.ColumnSurvey) bool { return !unwanted[c.Name] })
}

func (cs columns) named(matches func(folded string) bool) columns {
	return cs.where(func(c data.ColumnSurvey) bool { return matches(cell.Fold(c.Name)) })
}

func (cs columns) names() (names []string) {
	for _, c := range cs {
		names = append(names, c.Name)
	}
	return names
}

func (cs columns) String() string { return fault.List(cs.names()) }

// table makes the choices that depend on a table's columns, from one survey of it.
type table struct {
	*planner
	survey *data.Survey
	// free are the columns that may be read: neither padding nor left out by the user.
	free columns
}

func (p *planner) planTable(survey *data.Survey) error {
	t := table{planner: p, survey: survey}
	dropped := slices.Concat(t.find(p.given.Data.Drop...), t.find(p.given.Data.Time), t.find(p.given.Data.Weight))
	t.free = columns(survey.Columns).without(dropped).where(func(c data.ColumnSurvey) bool { return !c.Padding })
	if planned, err := t.planSeries(); planned {
		return err
	}
	targets, err := t.chooseTargets()
	if err != nil {
		return err
	}
	if both := targets.without(targets.without(dropped)); len(both) > 0 {
		return usererr.Errorf("the target %v is also left out by data.drop, data.time or data.weight", both)
	}
	if err := p.chooseLoss(t.factsOf(targets)); err != nil {
		return err
	}
	return t.chooseInputs(targets)
}

// find returns the columns that patterns name. Reading the data reports a wrong name.
func (t table) find(patterns ...string) (found columns) {
	indices, _ := t.survey.Find(slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool { return pattern == "" }))
	for _, i := range indices {
		found = append(found, t.survey.Columns[i])
	}
	return found
}

// claimed returns the columns that the user, or the name of an input, gives to the model.
func (t table) claimed() columns {
	named := t.free.named(func(name string) bool {
		return slices.ContainsFunc(t.task.Inputs, func(input tensor.Spec) bool { return cell.Fold(input.Name) == name })
	})
	return append(named, t.find(slices.Concat(slices.Collect(maps.Values(t.given.Data.Inputs))...)...)...)
}

func (t table) isUnusable(c data.ColumnSurvey) bool {
	return c.Unfit != "" || c.Missing == t.survey.Rows
}

var identifierName = regexp.MustCompile(`(?i:^(id|index|idx|row|no\.?|nr\.?|#|timestamp)$|[-_. ](id|no|nr)$)|[a-z]I[Dd]$`)

// isIdentifier reports whether a column names or numbers the rows.
func (t table) isIdentifier(c data.ColumnSurvey) bool {
	const enoughToTell = 1000
	rows := t.survey.Rows
	counts := c.Whole && c.Low <= 1 && c.High-c.Low == float64(rows-1) && rows > 20
	return c.Distinct >= min(rows, enoughToTell) && (counts || (c.Whole || c.Text) && identifierName.MatchString(c.Name))
}

// chooseInputs tries several sets of columns to leave out, and takes the first that lets the rest fit the model.
func (t table) chooseInputs(targets columns) error {
	written, err := t.config()
	if err != nil {
		return err
	}
	inputs, given := t.free.without(targets), t.given.Data
	spare := inputs.without(t.claimed(), t.find(given.Categorical...), t.find(given.Hash...))
	unusable, identifiers := spare.where(t.isUnusable), spare.where(t.isIdentifier)
	text := spare.where(func(c data.ColumnSurvey) bool { return c.Text })
	keeps := []columns{inputs.without(unusable, identifiers), inputs.without(unusable), inputs.without(unusable, identifiers, text), inputs}
	if len(given.Columns) > 0 {
		inputs = t.find(given.Columns...)
		keeps = []columns{inputs}
	} else if len(given.Inputs) == len(t.task.Inputs) {
		inputs = t.claimed()
		keeps = []columns{inputs}
	}
	var firstErr error
	for _, keep := range keeps {
		o, drop := written.Data.Options(), inputs.without(keep)
		o.Drop = append(o.Drop, drop.names()...)
		gaps := slices.Concat(keep, targets).where(func(c data.ColumnSurvey) bool { return c.Missing > 0 })
		if len(gaps) > 0 && !t.given.Given("data.missing") && (t.task.Schema == nil || t.task.Schema.Missing != data.MissingSkip) {
			o.Missing = data.MissingFill
		}
		if err := t.survey.Fits(t.task, o); err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		if len(drop) > 0 {
			t.set("data.drop", o.Drop, "%s", t.doubt("Left out: %s.", t.whyDropped(drop)))
		}
		if o.Missing != written.Data.Options().Missing {
			t.set("data.missing", o.Missing, "%s Unless the model fills gaps itself, a number becomes its column's mean (0 in an input of integers) and a word a category "+
				"of its own. A row without a target is skipped. The other choices are skip and error.", t.doubt("Values are missing in %v, and data.missing is set to fill them in.", gaps))
		}
		return nil
	}
	return firstErr
}

func (t table) whyDropped(drop columns) string {
	var reasons []string
	for _, c := range drop {
		reason := "holds text, for which the model's inputs have no room"
		switch {
		case c.Unfit != "":
			reason = "holds " + c.Unfit
		case c.Missing == t.survey.Rows:
			reason = "is empty"
		case t.isIdentifier(c):
			reason = "only tells the rows apart"
		}
		reasons = append(reasons, fault.Quote(c.Name)+" "+reason)
	}
	return strings.Join(reasons, "; ")
}
