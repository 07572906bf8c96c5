package scaffold

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// hiddenName matches the outputs of an encoder that has no head.
var hiddenName = regexp.MustCompile(`(?i)hidden|embedding|pooler`)

// textTable makes the choices for a model that reads a table's text.
type textTable struct {
	*planner
	survey *data.Survey
	// free are the fields that the user has not left out.
	free, texts, moreLabels fields
	label                   *field
}

// planText chooses nothing unless the model is to read text.
func (p *planner) planText(ctx context.Context, survey *data.Survey) error {
	given := p.given.Data.Text
	if earlier := p.task.Schema; len(given) == 0 && earlier != nil && earlier.Text != nil {
		given = earlier.Text.Columns
	}
	ids, takesTokens := p.task.TokenInput()
	hasIDs := slices.ContainsFunc(survey.Columns, func(c data.ColumnSurvey) bool { return strings.HasPrefix(cell.Fold(c.Name), cell.Fold(ids.Name)) })
	tokenized := takesTokens && !hasIDs && (p.tokenizer != "" || ids.Name == "input_ids" || len(given) > 0)
	mayHash := !takesTokens && len(p.given.Data.Hash) == 0 && len(p.task.Inputs) == 1 && p.task.Inputs[0].DType.IsFloat() && len(survey.Columns) <= 3 && p.inputWidth() > 3
	hasText := slices.ContainsFunc(survey.Columns, func(c data.ColumnSurvey) bool { return c.Text })
	if len(given) == 0 && (!hasText || !tokenized && !mayHash) {
		return nil
	}
	all, err := p.surveyFields(ctx, survey)
	if err != nil {
		return err
	}
	t := &textTable{planner: p, survey: survey, free: all}
	t.free = t.free.without(t.find(slices.Concat(p.given.Data.Drop, []string{p.given.Data.Time}))...)
	if t.texts = t.find(given); len(t.texts) < len(p.given.Data.Text) {
		return usererr.Errorf("data.text names %q, and the columns are %v", given, t.free)
	}
	if len(given) == 0 && !tokenized && len(t.free.where(func(f *field) bool { return f.isProse() && !f.repeats() })) != 1 {
		return nil
	}
	if len(t.texts) > 0 {
		p.set("data.text", t.texts.names(), "The model was trained on it.")
	}
	p.readsText = true
	return t.plan(ctx)
}

// find takes names, or the positions of a table's columns.
func (t *textTable) find(patterns []string) (found fields) {
	for _, pattern := range patterns {
		names := append((table{survey: t.survey}).find(pattern).names(), pattern)
		found = append(found, t.free.named(names...)...)
	}
	return slices.Compact(found)
}

func (t *textTable) plan(ctx context.Context) error {
	kind := t.givenLoss()
	if kind != graph.LossNextToken && kind != graph.LossContrastive {
		if err := t.chooseLabel(); err != nil {
			return err
		}
	}
	unlabelled := t.label == nil || len(t.given.Data.Target) == 0 && !alwaysTarget(cell.Fold(t.label.name))
	if unlabelled && t.isWriter(ctx) {
		kind, t.label = graph.LossNextToken, nil
		t.unset("data.target")
	}
	if err := t.chooseTexts(2); err != nil {
		return err
	}
	t.fillGaps()
	switch {
	case kind == graph.LossNextToken && (len(t.texts) == 2 || t.texts[0].isChat()):
		return t.planWriting(ctx, "The model learns to write the assistant's replies, as its chat template lays them out.")
	case kind == graph.LossNextToken:
		return t.planWriting(ctx, writesText)
	case kind == graph.LossContrastive || t.label == nil && len(t.texts) == 2 && !t.scoresVocabulary():
		t.set("loss.kind", graph.LossContrastive, "Each text learns to lie closer to its partner than to the others in its batch. The export is still an embedding model.")
	case t.label == nil:
		return usererr.Errorf("cannot tell what to learn from %v: give --target with the column of labels, or two columns of text to learn embeddings from", t.free)
	default:
		if err := t.planHead(); err != nil {
			return err
		}
	}
	return t.reopen(ctx)
}

// planHead chooses the loss for the label, and adds a head unless the model's own output fits.
func (t *textTable) planHead() error {
	output, tagged, rank := t.task.Output, t.label.tags(t.texts[0]), 2
	if tagged {
		rank = 3
	}
	labels := t.label.labels(tagged)
	classes := countClasses(labels)
	kind, why := graph.LossCrossEntropy, "The target holds labels."
	switch {
	case tagged:
		why = "Each word has a tag, which its first token learns."
	case len(t.moreLabels) > 0 && classes <= 2:
		kind, classes, why = graph.LossBCE, 1+len(t.moreLabels), "Each target is 0 or 1."
	case t.label.isNumeric() && (t.label.fractions > 0 || !t.label.repeats() && classes > 10) || t.givenLoss().Target() == graph.TargetValues:
		kind, classes, why = graph.LossMSE, 1+len(t.moreLabels), "The target holds quantities."
	case classes < 2:
		return usererr.Errorf("the target %q has fewer than two labels; give --target with one of %v", t.label.name, t.free)
	case classes == 2 && (data.Width(output) == 1 || t.givenLoss() == graph.LossBCE):
		kind, classes, why = graph.LossBCE, 1, "The model gives one score, and the target has two labels."
	}
	t.set("loss.kind", cmp.Or(t.givenLoss(), kind), "%s", why)
	if t.model.HasNewHead() || len(output.Shape) == rank && !hiddenName.MatchString(output.Name) && t.fitsLabels(output.Shape[rank-1], classes, labels) {
		return nil
	}
	t.unset("loss.output")
	t.set("model.head.outputs", classes, "A new last layer, with an output for each class or quantity.")
	if hiddenName.MatchString(output.Name) {
		if tagged {
			output.Name = cmp.Or(encoderOutput(t.model.Outputs(), "token_embeddings", "last_hidden_state"), output.Name)
		}
		t.set("model.head.value", output.Name, "")
	}
	if tagged {
		t.set("model.head.pool", graph.PoolNone, "The layer applies to each token.")
	}
	return nil
}

// fitsLabels reports whether a head of some width serves. If the model has names for its classes, they must be the data's.
func (t *textTable) fitsLabels(width, classes int, labels []string) bool {
	known := t.model.Labels(t.task.Output.Name)
	if earlier := t.task.Schema; earlier != nil && len(earlier.Labels) > 0 {
		known = earlier.Labels
	}
	if len(known) == 0 || !slices.ContainsFunc(labels, func(label string) bool { return !cell.IsNumber(label) }) {
		return width == classes
	}
	return !slices.ContainsFunc(labels, func(label string) bool {
		return !slices.ContainsFunc(known, func(name string) bool { return strings.EqualFold(name, label) })
	})
}

func (t *textTable) fillGaps() {
	gaps := slices.Concat(t.texts, t.moreLabels).where(func(f *field) bool { return f.rows < t.survey.Rows })
	if f := t.label; f != nil && (f.rows < t.survey.Rows || len(f.labels(false)) < len(f.cells)) {
		gaps = append(gaps, f)
	}
	if len(gaps) > 0 && !t.given.Given("data.missing") {
		t.set("data.missing", data.MissingSkip, "%s", t.doubt("Values are missing in %v, and data.missing is set to skip those rows.", gaps))
	}
}

// reopen makes the model and the task those that the document now describes.
func (p *planner) reopen(ctx context.Context) error {
	written, err := p.config()
	if err != nil {
		return err
	}
	if written.Model.Head.Outputs > 0 && !p.model.HasNewHead() {
		if p.model, _, err = p.job(written).OpenModel(ctx); err != nil {
			return err
		}
	}
	p.task, err = data.NewTask(p.model, written.Loss.Build(), written.Model.Tracked)
	return err
}
