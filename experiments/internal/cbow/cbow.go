// Package cbow trains Word2Vec's continuous bag of words with Adam and with ALiSE. A rare word's
// gradient is a rare spike, which is the pattern on which Adam's fixed memory can fail.
package cbow

import (
	"context"
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Experiment is the entry on the command line.
var Experiment = lab.Experiment{
	Name: "cbow", Summary: "word vectors: Adam against ALiSE on sparse gradients",
	Data: "the tagged Brown corpus (NLTK's brown.zip, or its folder)", Run: run,
}

type setting struct {
	FullSoftmax bool    `json:"full_softmax"`
	Batch       int     `json:"batch"`
	Steps       int     `json:"steps"`
	Rate        float64 `json:"rate"`
	Beta2       float64 `json:"beta2"`
	Seeds       int     `json:"seeds"`
}

var (
	// The full runs have the paper's rate and beta2.
	fullSettings = []setting{
		{Batch: 32, Steps: 20_000, Rate: 0.001, Beta2: 0.999, Seeds: 3},
		{Batch: 4, Steps: 100_000, Rate: 0.001, Beta2: 0.999, Seeds: 3},
		{FullSoftmax: true, Batch: 32, Steps: 20_000, Rate: 0.001, Beta2: 0.999, Seeds: 3},
		{FullSoftmax: true, Batch: 4, Steps: 100_000, Rate: 0.001, Beta2: 0.999, Seeds: 3},
	}
	// The quick text is short, so its rare words outlast only a shorter memory.
	quickSettings = []setting{
		{Batch: 4, Steps: 5000, Rate: 0.005, Beta2: 0.98, Seeds: 1},
		{FullSoftmax: true, Batch: 4, Steps: 5000, Rate: 0.005, Beta2: 0.98, Seeds: 1},
	}
)

func (s setting) String() string {
	if s.FullSoftmax {
		return fmt.Sprint("full softmax, batch ", s.Batch)
	}
	return fmt.Sprint("negative sampling, batch ", s.Batch)
}

type contender struct {
	name   string
	method optimizer.Method
}

func (s setting) contenders() []contender {
	adam, adaptive := optimizer.DefaultAdamW(), alise.DefaultAdam()
	adam.LearningRate, adam.Beta2, adam.WeightDecay = s.Rate, s.Beta2, 0
	adaptive.LearningRate, adaptive.Beta2 = s.Rate, s.Beta2
	return []contender{{"Adam", adam}, {"ALiSE", adaptive}}
}

func run(ctx context.Context, env *lab.Env) (result lab.Result, err error) {
	text := synthetic()
	if env.Data != "" {
		if text, err = readBrown(env.Data); err != nil {
			return result, fmt.Errorf("%w: %s is not the Brown corpus: %w", lab.ErrBadInput, env.Data, err)
		}
	}
	settings := lab.Pick(env, quickSettings, fullSettings)
	result = lab.Result{
		Settings: map[string]any{"tokens": len(text.tokens), "words": len(text.counts), "runs": settings},
		Tables:   []lab.Table{{Title: "run", Columns: []string{"training loss", "held-out loss", "output layer's beta2"}, Format: "%.5g"}},
		Columns:  2,
	}
	for _, s := range settings {
		if err := s.compare(ctx, env, newTask(text, s.FullSoftmax), &result); err != nil {
			return result, fmt.Errorf("%v: %w", s, err)
		}
	}
	return result, nil
}

// compare adds a panel, rows and claims.
func (s setting) compare(ctx context.Context, env *lab.Env, t task, result *lab.Result) error {
	panel := lab.Panel{Title: s.String(), X: lab.Axis{Label: "step"}, Y: lab.Axis{Label: "training loss, mean of the seeds"}}
	var steps lab.Samples
	for i := range checkpoints {
		steps = append(steps, float64((i+1)*(s.Steps/checkpoints)))
	}
	for _, c := range s.contenders() {
		env.Logf("%v: %s", s, c.name)
		var curves []lab.Samples
		var finals, heldOut, beta2 lab.Samples
		for seed := range s.Seeds {
			o, err := s.learn(ctx, env, t, c.method, seed)
			if err != nil {
				return err
			}
			curves, finals = append(curves, o.losses), append(finals, o.losses[checkpoints-1])
			heldOut, beta2 = append(heldOut, o.heldOut), append(beta2, o.beta2...)
		}
		result.Tables[0].Add(fmt.Sprintf("%v: %s", s, c.name), finals, heldOut, beta2)
		panel.Series = append(panel.Series, lab.Series{Name: c.name, X: steps, Y: lab.Across(curves, lab.Samples.Mean)})
	}
	result.Panels = append(result.Panels, panel)
	adam, adaptive := panel.Series[0].Y, panel.Series[1].Y
	const last = checkpoints - 1
	result.Claimf(adaptive[last] < adam[last], "%v: ALiSE fits better than Adam (%.3f against %.3f)", s, adaptive[last], adam[last])
	if !env.Quick {
		result.Claimf(adam[last] > 1.01*slices.Min(adam), "%v: Adam's training loss turns up by over 1%% (from %.3f to %.3f)", s, slices.Min(adam), adam[last])
	}
	return nil
}
