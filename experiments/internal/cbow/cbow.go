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

const (
	paperRate = 0.001
	// longMemory is ALiSE's upper bound on beta2. Adam is also given it, as a hand-set remedy.
	longMemory = 0.99999
	tuningSeed = 100
)

type setting struct {
	FullSoftmax bool `json:"full_softmax"`
	Batch       int  `json:"batch"`
	Steps       int  `json:"steps"`
	// If there are several Rates, each method takes its best by held-out loss on the tuning seed.
	Rates []float64 `json:"rates"`
	Beta2 float64   `json:"beta2"`
	Seeds int       `json:"seeds"`
}

var (
	fullSettings = []setting{
		{Batch: 32, Steps: 10_000, Rates: []float64{paperRate, 0.003, 0.01}, Beta2: 0.999, Seeds: 2},
		{Batch: 4, Steps: 50_000, Rates: []float64{paperRate}, Beta2: 0.999, Seeds: 1},
		{FullSoftmax: true, Batch: 32, Steps: 10_000, Rates: []float64{paperRate}, Beta2: 0.999, Seeds: 1},
		{FullSoftmax: true, Batch: 4, Steps: 100_000, Rates: []float64{paperRate}, Beta2: 0.999, Seeds: 1},
	}
	// The quick text is short, so its rare words outlast only a shorter memory.
	quickSettings = []setting{{FullSoftmax: true, Batch: 4, Steps: 5000, Rates: []float64{0.005}, Beta2: 0.98, Seeds: 1}}
)

func (s setting) String() string {
	if s.FullSoftmax {
		return fmt.Sprint("full softmax, batch ", s.Batch)
	}
	return fmt.Sprint("negative sampling, batch ", s.Batch)
}

type contender struct {
	name   string
	method func(rate float64) optimizer.Method
}

func (s setting) contenders() []contender {
	adam := func(beta2 float64) contender {
		return contender{fmt.Sprint("Adam, beta2 ", beta2), func(rate float64) optimizer.Method {
			method := optimizer.DefaultAdamW()
			method.LearningRate, method.Beta2, method.WeightDecay = rate, beta2, 0
			return method
		}}
	}
	adaptive := contender{"ALiSE", func(rate float64) optimizer.Method {
		method := alise.DefaultAdam()
		method.LearningRate, method.Beta2 = rate, s.Beta2
		return method
	}}
	return []contender{adam(s.Beta2), adaptive, adam(longMemory)}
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
		Settings: map[string]any{"tokens": len(text.tokens), "words": len(text.counts), "runs": settings, "tuning_seed": tuningSeed},
		Columns:  min(len(settings), 2),
	}
	for _, s := range settings {
		if err := s.compare(ctx, env, newTask(text, s.FullSoftmax), &result); err != nil {
			return result, fmt.Errorf("%v: %w", s, err)
		}
	}
	return result, nil
}

// compare adds a table, a panel and claims.
func (s setting) compare(ctx context.Context, env *lab.Env, t task, result *lab.Result) error {
	table := lab.Table{Title: s.String(), Columns: []string{"rate", "training loss", "held-out loss", "output layer's beta2"}, Format: "%.5g"}
	panel := lab.Panel{Title: s.String(), X: lab.Axis{Label: "step"}, Y: lab.Axis{Label: "training loss, mean of the seeds"}}
	var steps lab.Samples
	for i := range checkpoints {
		steps = append(steps, float64((i+1)*(s.Steps/checkpoints)))
	}
	for i, c := range s.contenders() {
		env.Logf("%v: %s", s, c.name)
		curve, err := s.measure(ctx, env, t, c, &table)
		if err != nil {
			return err
		}
		panel.Series = append(panel.Series, lab.Series{Name: c.name, X: steps, Y: curve, Dashed: i == 2})
	}
	result.Tables, result.Panels = append(result.Tables, table), append(result.Panels, panel)
	adam, adaptive := panel.Series[0].Y, panel.Series[1].Y
	const last = checkpoints - 1
	result.Claimf(adaptive[last] < 0.99*adam[last], "%v: ALiSE fits over 1%% better than Adam (%.3f against %.3f)", s, adaptive[last], adam[last])
	if lowest := slices.Min(adam); !env.Quick {
		result.Claimf(adam[last] > 1.01*lowest, "%v: Adam's training loss turns up by over 1%% (from %.3f to %.3f)", s, lowest, adam[last])
	}
	return nil
}

// measure adds a contender's row to the table, and returns its mean training curve.
func (s setting) measure(ctx context.Context, env *lab.Env, t task, c contender, table *lab.Table) (lab.Samples, error) {
	rate, err := s.tune(ctx, env, t, c)
	if err != nil {
		return nil, err
	}
	var curves []lab.Samples
	var finals, heldOut, beta2 lab.Samples
	for seed := range s.Seeds {
		o, err := s.learn(ctx, env, t, c.method(rate), seed)
		if err != nil {
			return nil, err
		}
		curves, finals = append(curves, o.losses), append(finals, o.losses[checkpoints-1])
		heldOut, beta2 = append(heldOut, o.heldOut), append(beta2, o.beta2...)
	}
	table.Add(c.name, lab.Samples{rate}, finals, heldOut, beta2)
	return lab.Across(curves, lab.Samples.Mean), nil
}

func (s setting) tune(ctx context.Context, env *lab.Env, t task, c contender) (float64, error) {
	if len(s.Rates) == 1 {
		return s.Rates[0], nil
	}
	var losses []float64
	for _, rate := range s.Rates {
		o, err := s.learn(ctx, env, t, c.method(rate), tuningSeed)
		if err != nil {
			return 0, err
		}
		losses = append(losses, o.heldOut)
	}
	return s.Rates[slices.Index(losses, slices.Min(losses))], nil
}
