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
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

const (
	lossNextToken   graph.LossKind = "next_token"
	lossContrastive graph.LossKind = "contrastive"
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
		found = append(found, t.free.named(names...).without(found...)...)
		found = slices.Compact(found)
	}
	return found
}

func (t *textTable) plan(ctx context.Context) error {
	kind := t.givenLoss()
	if kind != lossNextToken && kind != lossContrastive {
		if err := t.chooseLabel(); err != nil {
			return err
		}
	}
	isWriter := t.scoresVocabulary() && (t.label == nil || len(t.given.Data.Target) == 0 && !isPlainly(cell.Fold(t.label.name)))
	if isWriter && kind == "" && t.looksOnlyBack(ctx) {
		kind, t.label = lossNextToken, nil
		t.unset("data.target")
	}
	if err := t.chooseTexts(2); err != nil {
		return err
	}
	var err error
	switch {
	case kind == lossNextToken:
		t.planWriting()
	case kind == lossContrastive || t.label == nil && len(t.texts) == 2 && !t.scoresVocabulary():
		t.set("loss.kind", lossContrastive, "Each text learns to lie closer to its partner than to the others in its batch. The export is still an embedding model.")
	case t.label == nil:
		return usererr.Errorf("cannot tell what to learn from %v: give --target with the column of labels, or two columns of text to learn embeddings from", t.free)
	default:
		err = t.planHead()
	}
	if err != nil {
		return err
	}
	t.fillGaps()
	return t.reopen(ctx)
}

// scoresVocabulary reports whether the model gives a score for each token that it knows, at each position.
func (p *planner) scoresVocabulary() bool {
	ids, ok := p.task.TokenInput()
	shape := p.task.Output.Shape
	if !ok || len(shape) != 3 || hiddenName.MatchString(p.task.Output.Name) {
		return false
	}
	const largeVocabulary = 8000
	return shape[2] >= largeVocabulary || shape[2] > 1 && shape[2] == p.model.Preprocessing(ids.Name).Lookup
}

// looksOnlyBack tells a language model from one that fills in masked words, which could read the next token off its input.
func (p *planner) looksOnlyBack(ctx context.Context) bool {
	trainer, err := train.New(p.runtime, p.model, train.Config{})
	if err != nil {
		return true // checking the config reports it
	}
	defer trainer.Close()
	ids, _ := p.task.TokenInput()
	length := max(ids.Shape[1], 2)
	var firstScores [2]float64
	for last := range firstScores {
		batch := train.Batch{}
		for _, input := range p.task.Inputs {
			values := slices.Repeat([]int64{1}, length)
			if input.Name == ids.Name {
				values[length-1] = int64(last)
			}
			batch[input.Name], _ = tensor.MustNew(values, 1, length).Convert(input.DType)
		}
		outputs, err := trainer.Predict(ctx, batch)
		if err != nil {
			return true
		}
		firstScores[last] = outputs[p.task.Output.Name].At(0)
	}
	const rounding = 1e-4
	return max(firstScores[0]-firstScores[1], firstScores[1]-firstScores[0]) < rounding
}

func (t *textTable) planWriting() {
	why := "The model learns to write the text, token by token."
	if len(t.texts) == 2 || t.texts[0].isChat() {
		why = "The model learns to write the assistant's replies, as its chat template lays them out."
	}
	t.set("loss.kind", lossNextToken, "%s", why)
	if ids, _ := t.task.TokenInput(); ids.Shape[1] == tensor.Dynamic && t.isPretrained() {
		t.set("data.max_tokens", data.DefaultMaxTokens, "Longer rows are cut. Memory grows with this and with the batch.")
	}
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

// isPretrained takes a model with a tokenizer of its own, and of some size, for one that has been trained before.
func (p *planner) isPretrained() bool {
	const largeModel = 1_000_000
	_, takesTokens := p.task.TokenInput()
	return takesTokens && p.tokenizer != data.Hashing && (p.countWeights() > largeModel || p.scoresVocabulary() && p.task.Output.Shape[2] > 8000 || p.model.Metadata()["onnxtrain.source"] != "")
}

// scheduleFineTuning replaces the schedule for a pretrained text model, which needs few passes.
func (p *planner) scheduleFineTuning(rows int) {
	const fewestSteps, fewestEpochs, mostEpochs = 60, 3, 20
	if !p.isPretrained() {
		return
	}
	batchSize, rate := 16, 0.0001
	switch p.task.Loss.Kind {
	case lossContrastive:
		batchSize, rate = 32, 0.00005
	case lossNextToken:
		batchSize = 4
	}
	if m := p.given.Model; len(m.Train)+len(m.Freeze) == 0 && (p.task.Loss.Kind == lossNextToken || p.countWeights() < 1_000_000) {
		p.set("model.lora.rank", 8, "Small adapters train in place of the weights, which needs far less memory and works on a quantised model.")
	}
	if written, err := p.config(); err == nil && written.Model.LoRA.Rank > 0 {
		rate = 0.0005
	}
	if p.set("data.batch_size", batchSize, "A batch is padded to its longest text."); p.given.Given("data.batch_size") {
		batchSize = p.given.Data.BatchSize
	}
	if !p.given.Given("optimizer.name") {
		p.set("optimizer.learning_rate", rate, "A gentle rate, which keeps what the model knows.")
	}
	steps := max(int(float64(rows)*(1-heldOut))/batchSize, 1)
	p.set("run.epochs", min(max(fewestSteps/steps, fewestEpochs), mostEpochs), "Passes over the data. Raise it and run again to go on.")
}
