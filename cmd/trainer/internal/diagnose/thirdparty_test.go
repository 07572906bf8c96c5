package diagnose

import (
	"flag"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

var large = flag.Bool("large", false, "also run the third-party models that take minutes")

var largeModels = map[string]bool{"magika_v3_3": true, "ort_candy_style": true, "ort_squeezenet": true}

// Each model is refused with a reason, or else passes the check and learns.
func TestThirdPartyModelsTrain(t *testing.T) {
	folder, trained := orttest.ThirdParty(t, "models"), 0
	for _, path := range append(must(filepath.Glob(filepath.Join(folder, "*.onnx"))), filepath.Join(folder, "external", "external_data.onnx")) {
		name := strings.TrimSuffix(filepath.Base(path), ".onnx")
		t.Run(name, func(t *testing.T) {
			if largeModels[name] && !*large {
				t.Skip("it needs -large")
			}
			s := Subject{Runtime: orttest.Runtime(t), Model: must(graph.Open(path))}
			if in := must(Inspect(t.Context(), s, nil)); !in.Trainable {
				if len(in.Blockers) == 0 || in.Parameters > 0 {
					t.Errorf("got %d parameters and the blockers %v %s", in.Parameters, in.Blockers, in.Unchecked)
				}
				return
			}
			trained++
			if report := must(Check(t.Context(), s, CheckOptions{Budget: time.Second})); !report.Passed {
				t.Errorf("the check gives %+v", report)
			}
			if first, last := learn(t, s, rowsFor(s.Model), 8, 1e-4); !(last < first) {
				t.Errorf("the loss went from %v to %v", first, last)
			}
		})
	}
	if trained < 22 && !strings.Contains(flag.Lookup("test.run").Value.String(), "/") {
		t.Errorf("only %d models can be trained", trained)
	}
}

// A classifier that applied its softmax twice could not get its loss near zero.
func TestKerasModelsOverfit(t *testing.T) {
	for name, rows := range map[string]int{"burn_sine": 32, "magika_v3_3": 8} {
		if largeModels[name] && !*large {
			continue
		}
		s := Subject{Runtime: orttest.Runtime(t), Model: must(graph.Open(orttest.ThirdParty(t, "models", name+".onnx")))}
		steps := map[string]int{"burn_sine": 600, "magika_v3_3": 25}[name]
		if first, last := learn(t, s, rows, steps, 3e-3); !(last < first/20) {
			t.Errorf("%s: the loss went from %v to %v", name, first, last)
		}
	}
}

// learn trains on one made-up batch: on random labels if the model ends in a softmax, and otherwise
// towards half its first output plus a half.
func learn(t *testing.T, s Subject, rows, steps int, rate float64) (first, last float64) {
	batch := must(graph.MakeInputs(t.Context(), s.Runtime, s.Model, rows, 1))
	s.Loss.Output = must(outputsToCheck(t.Context(), s, batch))[0]
	if s.Loss.Kind = graph.LossMSE; strings.HasSuffix(s.Model.Activation(s.Loss.Output), "softmax") {
		s.Loss.Kind = graph.LossCrossEntropy
	}
	o := &objective{batch: batch}
	if s.Loss.Kind == graph.LossCrossEntropy {
		must(0, o.addTarget(t.Context(), s, rand.New(rand.NewPCG(1, 1))))
	} else {
		output, _, err := predictScores(t.Context(), s, batch)
		target := must(output.Clone(), err)
		for i, v := range target.Float32s() {
			target.Float32s()[i] = v/2 + 0.5
		}
		batch[graph.Target] = target
	}
	adam := optimizer.DefaultAdamW()
	adam.LearningRate = rate
	trainer := must(train.New(s.Runtime, s.Model, train.Config{Loss: s.Loss, Optimizer: adam}))
	defer trainer.Close()
	for step := range steps {
		if last = must(trainer.Step(t.Context(), batch)).Loss; step == 0 {
			first = last
		}
	}
	// The export must be a model that stock ONNX Runtime loads.
	must(s.Runtime.Describe(t.Context(), must(must(trainer.Model()).Bytes())))
	return first, last
}

func TestBERTNeedsOnlyALoss(t *testing.T) {
	rt, model := orttest.Runtime(t), must(graph.Open(orttest.ThirdParty(t, "models", "ort_bert_toy.onnx")))
	batch := must(graph.MakeInputs(t.Context(), rt, model, 4, 1))
	batch[graph.Target] = batch["input_ids"]
	trainer := must(train.New(rt, model, train.Config{Loss: graph.CrossEntropy(), Optimizer: optimizer.DefaultAdamW()}))
	defer trainer.Close()
	first, last := must(trainer.Step(t.Context(), batch)).Loss, 0.0
	for range 20 {
		last = must(trainer.Step(t.Context(), batch)).Loss
	}
	if !(last < 0.9*first) {
		t.Errorf("the loss went from %v to %v", first, last)
	}
}

func TestStatisticsAreNotChosen(t *testing.T) {
	// Five layers and two norms; and in Paddle's Constant nodes, 35 norms among 54 layers.
	for name, want := range map[string]int{"burn_mnist": 14, "paddle_ocr_cls": 143} {
		chosen := must(must(graph.Open(orttest.ThirdParty(t, "models", name+".onnx"))).Select(nil, nil))
		if all := strings.Join(chosen, " "); len(chosen) != want || strings.Contains(all, "mean") || strings.Contains(all, "var") {
			t.Errorf("%s: got %d parameters: %s", name, len(chosen), all)
		}
	}
}
