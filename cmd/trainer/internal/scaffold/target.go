package scaffold

import (
	"context"
	"math"
	"regexp"
	"slices"

	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	cells "github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

var (
	// targetLike matches folded names that people give to what is to be predicted.
	targetLike = regexp.MustCompile(`^(outcome|output|response|result|species|survived|churn|diagnosis|groundtruth)$`)
	// targetRun matches the folded names of several targets.
	targetRun = regexp.MustCompile(`^((target|label|class|output|out)s?.*|y\d+)$`)
)

// chooseTarget returns nil for a model that computes its own loss.
func (p *planner) chooseTarget(ctx context.Context) (*targetFacts, error) {
	switch {
	case p.computesLoss():
		if len(p.options.Target) == 0 && p.survey != nil && len(p.task.Inputs) > 1 {
			p.options.Target = p.names(p.columnsWhere(func(c dataset.ColumnSurvey) bool { return dataset.IsTargetName(c.Name) }))
		}
		if len(p.options.Target) > 0 {
			p.setTarget(p.options.Target, "What the model's own loss takes as its labels.")
		}
		return nil, nil
	case p.survey == nil:
		return p.probeTarget(ctx)
	}
	why, err := p.findTargetColumns()
	if err != nil {
		return nil, err
	}
	if len(p.targets) == 0 {
		return p.reconstruct(), nil
	}
	if len(p.request.Target) == 0 || !p.survey.Named {
		p.options.Target = p.names(p.targets)
	}
	p.setTarget(p.options.Target, why)
	return p.tableFacts(), nil
}

func (p *planner) setTarget(names []string, why string) {
	p.options.Target, p.result.Target = names, names
	p.doc.set("data.target", names, "%s", why)
}

func (p *planner) reconstruct() *targetFacts {
	p.setTarget([]string{p.task.Inputs[0].Name}, "The model's output is shaped like its input, so it learns to reconstruct that.")
	return &targetFacts{width: p.outputWidth()}
}

// findTargetColumns leaves p.targets empty if the input is its own target.
func (p *planner) findTargetColumns() (why string, err error) {
	if given := p.options.Target; len(given) > 0 {
		if p.mirrorsInput() && given[0] == p.task.Inputs[0].Name {
			return "", nil
		}
		if p.targets, err = p.survey.Find(given); err == nil || p.survey.Named {
			return "As given by --target.", usererr.Mark(err)
		}
		return "", usererr.Errorf("%s has no header, so give --target as first, last or a position from 1", p.request.Data)
	}
	usable := without(p.columnsWhere(func(dataset.ColumnSurvey) bool { return true }), p.unusable(), p.identifiers(), p.padding())
	if p.mirrorsInput() && p.givenLoss() != graph.LossCrossEntropy && len(usable) == p.outputWidth() {
		return "", nil
	}
	if run := p.columnsNamed(targetRun.MatchString); len(run) > 1 && len(run) == p.outputWidth() {
		p.targets = run
		return "The names mark them as what to predict.", nil
	}
	if named := p.namedLikeTargets(); len(named) > 0 {
		return p.targetByName(named, usable), nil
	}
	if len(usable) < 2 {
		return "", p.askForTarget(usable)
	}
	return p.targetsByContent(usable)
}

func (p *planner) columnsNamed(matches func(folded string) bool) []int {
	return p.columnsWhere(func(c dataset.ColumnSurvey) bool { return matches(cells.Fold(c.Name)) })
}

// namedLikeTargets returns the columns whose names mark a target, the plainest first.
func (p *planner) namedLikeTargets() []int {
	var columns []int
	hasZ := len(p.columnsNamed(func(name string) bool { return name == "z" })) > 0
	for _, matches := range []func(string) bool{
		func(name string) bool { return name == "target" || name == "label" },
		func(name string) bool { return name != "y" && dataset.IsTargetName(name) },
		func(name string) bool { return name == "y" && !hasZ }, // not a coordinate
		targetLike.MatchString,
	} {
		if found := p.columnsNamed(matches); len(found) == 1 && (p.outputWidth() == 1 || p.holdsLabels(found[0]) || p.isNamedOutright(found[0])) {
			columns = append(columns, found[0])
		}
	}
	return columns
}

// targetByName prefers a column at either end. One in the middle, such as a passenger's class, may well be an input.
func (p *planner) targetByName(named, usable []int) (why string) {
	atEnds := slices.DeleteFunc(slices.Clone(named), func(column int) bool {
		return len(usable) > 0 && usable[0] < column && column < usable[len(usable)-1]
	})
	p.targets = named[:1]
	if p.isNamedOutright(named[0]) {
		return "The name marks it as what to predict."
	}
	if len(atEnds) > 0 {
		p.targets = atEnds[:1]
	}
	if len(atEnds) == 1 {
		return "Its name and place mark it as what to predict."
	}
	return p.doubt("%s is taken for the target by its name alone; give --target for another.", fault.List(p.names(p.targets)))
}

// isNamedOutright keeps a column that is plainly the target, so that the fault in its values is reported.
func (p *planner) isNamedOutright(column int) bool {
	name := cells.Fold(p.survey.Columns[column].Name)
	return name == "target" || name == "label"
}

func (p *planner) targetsByContent(usable []int) (why string, err error) {
	last, outputs := usable[len(usable)-1], p.outputWidth()
	labels := slices.DeleteFunc(slices.Clone(usable), func(column int) bool { return !p.holdsLabels(column) })
	exact := slices.DeleteFunc(slices.Clone(labels), func(column int) bool { return p.survey.Columns[column].Distinct != p.classes() })
	wantsLabels := p.givenLoss() == graph.LossCrossEntropy || p.givenLoss() == graph.LossBCE && outputs == 1 || p.activation() != ""
	switch {
	case outputs > 1 && len(usable) == p.inputWidth()+outputs:
		p.targets = usable[len(usable)-outputs:]
		return p.doubt("The last %d columns are taken for the targets, one for each output; give --target for others.", outputs), nil
	case slices.Contains(exact, last), slices.Contains(labels, last) && len(exact) == 0, outputs == 1 && !wantsLabels && !p.survey.Columns[last].Text:
		p.targets = []int{last}
		return p.doubt("No name marks the target, so the last column, %s, is taken; give --target for another.", fault.List(p.names(p.targets))), nil
	case len(exact) == 1:
		p.targets = exact
		return p.doubt("%s is taken for the target, as the only column with %d labels; give --target for another.", fault.List(p.names(exact)), p.classes()), nil
	case len(exact) == 0 && len(labels) == 0 && outputs > 1 && outputs < len(usable) && !wantsLabels:
		p.targets = usable[len(usable)-outputs:]
		return p.doubt("No column holds labels, so the last %d are taken for the targets; give --target for others.", outputs), nil
	case len(exact) > 1:
		return "", p.askForTarget(exact)
	}
	return "", p.askForTarget(usable)
}

func (p *planner) askForTarget(candidates []int) error {
	return usererr.Errorf("cannot tell which column of %s the output %v predicts; give --target with one of %s",
		p.request.Data, p.task.Output, fault.List(p.names(candidates)))
}

// classes returns the number of labels that the model could tell apart, or 0 if that is unknown.
func (p *planner) classes() int {
	task := p.task
	if task.Kind = graph.TargetClasses; p.outputWidth() == 1 {
		task.Kind = graph.TargetBinary
	}
	return task.Classes()
}

func (p *planner) holdsLabels(column int) bool {
	c, classes := p.survey.Columns[column], p.classes()
	if c.Distinct < 2 || classes > 0 && c.Distinct > classes {
		return false
	}
	return c.Text || c.Whole && (classes == 0 || c.Distinct == classes || c.Low >= 0 && c.High < float64(classes))
}

func (p *planner) tableFacts() *targetFacts {
	facts, total := &targetFacts{width: len(p.targets), labels: true, zeroOrOne: true}, 0.0
	for _, column := range p.targets {
		c := p.survey.Columns[column]
		facts.labels = facts.labels && (c.Text || c.Whole)
		facts.zeroOrOne = facts.zeroOrOne && (c.Whole && c.Low >= 0 && c.High <= 1 || c.Text && c.Distinct <= 2)
		facts.pair, total = c.Distinct == 2 || c.Text, total+c.Mean
	}
	facts.sumsToOne = math.Abs(total-1) < 1e-3
	return facts
}

// probeTarget reads the target of arrays or pictures as plain numbers, to see what kind it is.
func (p *planner) probeTarget(ctx context.Context) (*targetFacts, error) {
	const sampleRows = 256
	if len(p.options.Target) > 0 {
		p.setTarget(p.options.Target, "As given by --target.")
	}
	set, err := dataset.Load(ctx, p.source(p.request.Data), dataset.Task{Inputs: p.task.Inputs, Kind: graph.TargetValues}, nil, p.options)
	if err != nil && p.mirrorsInput() && len(p.options.Target) == 0 {
		return p.reconstruct(), nil
	} else if err != nil { // words or folders; any other fault comes up again when the data is read in earnest
		return &targetFacts{width: 1, labels: true, pair: true}, ctx.Err()
	}
	defer set.Close()
	rows := min(set.Len(), sampleRows)
	epoch := set.Epoch(dataset.Order{BatchSize: rows, Shuffle: true})
	defer epoch.Close()
	batch, err := epoch.Next()
	if err != nil {
		return nil, err
	}
	return sampleFacts(batch[dataset.Target].Float32s(), rows), nil
}

func sampleFacts(values []float32, rows int) *targetFacts {
	facts := &targetFacts{width: len(values) / rows, labels: true, zeroOrOne: true, sumsToOne: true}
	for row := range slices.Chunk(values, facts.width) {
		total := 0.0
		for _, value := range row {
			facts.labels = facts.labels && float64(value) == math.Trunc(float64(value))
			facts.zeroOrOne = facts.zeroOrOne && (value == 0 || value == 1)
			total += float64(value)
		}
		facts.sumsToOne = facts.sumsToOne && math.Abs(total-1) < 1e-3
	}
	facts.pair = len(slices.Compact(slices.Sorted(slices.Values(values)))) == 2
	return facts
}
