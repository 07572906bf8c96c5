package scaffold

import (
	"math"
	"regexp"
	"slices"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

var (
	// targetLike matches folded names that people give to what is to be predicted.
	targetLike = regexp.MustCompile(`^(outcome|output|response|result|species|survived|churn|diagnosis|groundtruth)$`)
	// targetRun matches the folded names of several targets.
	targetRun = regexp.MustCompile(`^((target|label|class|output|out)s?.*|y\d+)$`)
)

// chooseTargets returns no columns if the input is its own target, or if the model needs none.
func (t table) chooseTargets() (columns, error) {
	if given := t.given.Data.Target; len(given) > 0 {
		_, err := t.survey.Find(given)
		switch {
		case err == nil || t.mirrorsInput() && given[0] == t.task.Inputs[0].Name:
			return t.find(given...), nil
		case !t.survey.Named:
			return nil, usererr.Errorf("%s has no header, so give --target as first, last or a position from 1", t.given.Data.Train)
		}
		return nil, usererr.Errorf("--target %w", err)
	}
	targets, why, err := t.findTargets()
	if len(targets) > 0 {
		t.set("data.target", targets.names(), "%s", why)
	}
	return targets, err
}

func (t table) findTargets() (targets columns, why string, err error) {
	if t.computesLoss() {
		if len(t.task.Inputs) > 1 {
			targets = t.free.named(data.IsTargetName)
		}
		return targets, "What the model's own loss takes as its labels.", nil
	}
	candidates := t.free.without(t.claimed(), t.find(t.given.Data.Columns...))
	if earlier := t.task.Schema; earlier != nil && t.survey.Named && !earlier.Unnamed && !t.model.HasNewHead() {
		if same := t.find(earlier.Targets...); len(same) > 0 && len(same.without(candidates)) == 0 {
			return same, "The model was trained to predict it.", nil
		}
	}
	usable := candidates.without(candidates.where(t.isUnusable), candidates.where(t.isIdentifier))
	if t.mirrorsInput() && !t.wantsLabels() && len(usable) == t.outputWidth() {
		t.reconstruct()
		return nil, "", nil
	}
	if run := candidates.named(targetRun.MatchString); len(run) > 1 && len(run) == t.outputWidth() {
		return run, "The names mark them as what to predict.", nil
	}
	if named := t.namedLikeTargets(candidates); len(named) > 0 {
		targets, why = t.targetByName(named, usable)
		return targets, why, nil
	}
	if len(usable) == 0 || len(t.free) < 2 {
		return nil, "", t.askForTarget(candidates)
	}
	return t.targetsByContent(usable)
}

// alwaysTarget reports whether a name makes a column the target whatever it holds, so that a fault in
// its values is reported and no other column is taken.
func alwaysTarget(name string) bool { return name == "target" || name == "label" }

// namedLikeTargets returns the columns whose names mark a target, the plainest first.
func (t table) namedLikeTargets(candidates columns) (named columns) {
	hasZ := len(t.free.named(func(name string) bool { return name == "z" })) > 0
	for _, matches := range []func(string) bool{
		alwaysTarget,
		func(name string) bool { return name != "y" && data.IsTargetName(name) },
		func(name string) bool { return name == "y" && !hasZ }, // beside a z, y is a coordinate
		targetLike.MatchString,
	} {
		if found := candidates.named(matches); len(found) == 1 && (t.outputWidth() == 1 || t.holdsLabels(found[0]) || alwaysTarget(cell.Fold(found[0].Name))) {
			named = append(named, found[0])
		}
	}
	return named
}

// targetByName prefers a column at either end. One in the middle, such as a passenger's class, may well be an input.
func (t table) targetByName(named, usable columns) (target columns, why string) {
	if alwaysTarget(cell.Fold(named[0].Name)) {
		return named[:1], "The name marks it as what to predict."
	}
	atEnds := named
	if len(usable) > 2 {
		atEnds = named.without(usable[1 : len(usable)-1])
	}
	if target = slices.Concat(atEnds, named)[:1]; len(atEnds) == 1 {
		return target, "Its name and place mark it as what to predict."
	}
	return target, t.doubt("%v is taken for the target by its name alone; give --target for another.", target)
}

func (t table) targetsByContent(usable columns) (targets columns, why string, err error) {
	last, outputs := usable[len(usable)-1], t.outputWidth()
	labels := usable.where(t.holdsLabels)
	exact := labels.where(func(c data.ColumnSurvey) bool { return c.Distinct == t.classes() })
	lastFew, wantsLabels := usable[max(len(usable)-outputs, 0):], t.wantsLabels() || t.activation() != ""
	switch {
	case outputs > 1 && len(usable) == t.inputWidth()+outputs && len(t.model.Labels(t.task.Output.Name)) == 0:
		return lastFew, t.doubt("The last %d columns are taken for the targets, one for each output; give --target for others.", outputs), nil
	case slices.Contains(exact, last), slices.Contains(labels, last) && len(exact) == 0, outputs == 1 && !wantsLabels && !last.Text:
		return columns{last}, t.doubt("No name marks the target, so the last column, %v, is taken; give --target for another.", columns{last}), nil
	case len(exact) == 1:
		return exact, t.doubt("%v is taken for the target, as the only column with %d labels; give --target for another.", exact, t.classes()), nil
	case len(labels) == 0 && outputs > 1 && outputs < len(usable) && !wantsLabels:
		return lastFew, t.doubt("No column holds labels, so the last %d are taken for the targets; give --target for others.", outputs), nil
	case len(exact) > 1:
		return nil, "", t.askForTarget(exact)
	}
	return nil, "", t.askForTarget(usable)
}

func (t table) askForTarget(candidates columns) error {
	return usererr.Errorf("cannot tell which column of %s the output %v predicts; give --target with one of %v", t.given.Data.Train, t.task.Output, candidates)
}

// classes returns the number of labels that the model could tell apart, or 0 if that is unknown.
func (t table) classes() int {
	task := t.task
	if task.Kind = graph.TargetClasses; t.outputWidth() == 1 {
		task.Kind = graph.TargetBinary
	}
	return task.Classes()
}

func (t table) holdsLabels(c data.ColumnSurvey) bool {
	classes := t.classes()
	if c.Distinct < 2 || classes > 0 && c.Distinct > classes {
		return false
	}
	return c.Text || c.Whole && (classes == 0 || c.Distinct == classes || c.Low >= 0 && c.High < float64(classes))
}

func (t table) factsOf(targets columns) *targetFacts {
	if len(targets) == 0 {
		return &targetFacts{width: t.outputWidth()}
	}
	facts, total := &targetFacts{width: len(targets), labels: true, zeroOrOne: true}, 0.0
	for _, c := range targets {
		facts.labels = facts.labels && (c.Text || c.Whole)
		facts.zeroOrOne = facts.zeroOrOne && (c.Whole && c.Low >= 0 && c.High <= 1 || c.Text && c.Distinct <= 2)
		facts.pair, total = c.Distinct == 2 || c.Text, total+c.Mean
	}
	facts.sumsToOne = math.Abs(total-1) < 1e-3
	return facts
}
