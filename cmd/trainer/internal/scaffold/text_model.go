package scaffold

import (
	"context"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

const writesText = "The model learns to write the text, token by token."

// isWriter reports whether the model is to learn as a language model.
func (p *planner) isWriter(ctx context.Context) bool {
	return p.givenLoss() == graph.LossNextToken || p.givenLoss() == "" && p.scoresVocabulary() && p.looksOnlyBack(ctx)
}

// takesUnshiftedIDs reports whether a language model's data lacks the targets that plain cross-entropy needs.
func (p *planner) takesUnshiftedIDs(ctx context.Context) bool {
	if p.givenLoss() != "" {
		return p.givenLoss() == graph.LossNextToken
	}
	if ids, _ := p.task.TokenInput(); ids.Name != "input_ids" || !p.isWriter(ctx) {
		return false
	}
	set, err := p.load(ctx, p.task)
	if err == nil {
		defer set.Close()
	}
	return err != nil
}

// encoderOutput picks among an encoder's several outputs. It returns "" for any other model.
func encoderOutput(outputs []tensor.Spec, names ...string) string {
	for _, name := range names {
		isNamed := func(output tensor.Spec) bool { return output.Name == name }
		if slices.ContainsFunc(outputs, isNamed) && !slices.ContainsFunc(outputs, func(output tensor.Spec) bool { return !hiddenName.MatchString(output.Name) }) {
			return name
		}
	}
	return ""
}

func (p *planner) planWriting(ctx context.Context, why string) error {
	p.set("loss.kind", graph.LossNextToken, "%s", why)
	if ids, _ := p.task.TokenInput(); p.readsText && ids.Shape[1] == tensor.Dynamic && p.isPretrained() {
		p.set("data.max_tokens", data.DefaultMaxTokens, "Longer rows are cut. Memory grows with this and with the batch.")
	}
	return p.reopen(ctx)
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
	return math.Abs(firstScores[0]-firstScores[1]) < rounding
}

// isPretrained takes a model of tokens for one that has been trained before, if it is large.
func (p *planner) isPretrained() bool {
	_, takesTokens := p.task.TokenInput()
	floats, quantized := p.countStored()
	return takesTokens && p.tokenizer != data.Hashing && floats+quantized > largeModel
}

func (p *planner) countStored() (floats, quantized int) {
	for _, weight := range p.model.Weights() {
		size := 1
		for _, dim := range weight.Shape {
			size *= dim
		}
		if weight.DType.IsFloat() {
			floats += size
		} else {
			quantized += size
		}
	}
	return floats, quantized
}

// scheduleFineTuning replaces the schedule for a pretrained text model, which needs few passes.
func (p *planner) scheduleFineTuning(rows int) {
	const fewestSteps, fewestEpochs, mostEpochs = 60, 3, 20
	if !p.isPretrained() {
		return
	}
	batchSize := 16
	switch p.task.Loss.Kind {
	case graph.LossContrastive:
		batchSize = 32
	case graph.LossNextToken:
		batchSize = 4
	}
	_, quantized := p.countStored()
	switch m := p.given.Model; {
	case len(m.Train)+len(m.Freeze)+m.LoRA.Rank > 0:
	case p.task.Loss.Kind == graph.LossNextToken:
		p.set("model.lora.rank", 8, "Small adapters train in place of the weights, which needs far less memory.")
	case quantized > 0 && p.model.HasNewHead():
		p.set("model.train", "head.*", "%s", p.doubt("The model is quantised, so only its new head trains; its float version would learn more."))
	}
	if p.set("data.batch_size", batchSize, "A batch is padded to its longest text."); p.given.Given("data.batch_size") {
		batchSize = p.given.Data.BatchSize
	}
	steps := max(int(float64(rows)*(1-heldOut))/batchSize, 1)
	p.set("run.epochs", min(max(fewestSteps/steps, fewestEpochs), mostEpochs), "Passes over the data. Raise it and run again to go on.")
}
