package train_test

import (
	"math"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// linearFisher is the Fisher diagonal of a linear layer in closed form: the curvature in each
// score, times the squared input for a weight.
func linearFisher(input, scores *tensor.Tensor, curvature func(row []float32, class int) float64) *tensor.Tensor {
	inputs, classes := input.Shape()[1], scores.Shape()[1]
	fisher := make([]float64, classes*inputs+classes)
	for example := range input.Shape()[0] {
		for class := range classes {
			c := curvature(scores.Float32s()[example*classes:][:classes], class)
			for i := range inputs {
				fisher[i*classes+class] += c * math.Pow(input.At(example*inputs+i), 2)
			}
			fisher[classes*inputs+class] += c
		}
	}
	return tensor.Vector(fisher...)
}

func TestFisherInformationMatchesTheClosedForm(t *testing.T) {
	batch := corpusBatch(linearCase)
	model := must(corpusModel(linearCase).WithHead(t.Context(), orttest.Runtime(t), graph.Head{Outputs: 3}))
	features := corpusTensors(linearCase, "expected")["output"]
	zeros := must(tensor.Zeros(tensor.Float32, 5, 3))
	for name, c := range map[string]struct {
		loss      graph.Loss
		target    *tensor.Tensor
		curvature func([]float32, int) float64
	}{
		"gaussian": {graph.MSE(), zeros, func([]float32, int) float64 { return 1 }},
		"bernoulli": {graph.BCEWithLogits(), zeros, func(row []float32, class int) float64 {
			p := 1 / (1 + math.Exp(-float64(row[class])))
			return p * (1 - p)
		}},
		"softmax": {graph.CrossEntropy(), tensor.Vector[int64](0, 1, 2, 0, 1), func(row []float32, class int) float64 {
			total := 0.0
			for _, score := range row {
				total += math.Exp(float64(score))
			}
			p := math.Exp(float64(row[class])) / total
			return p * (1 - p)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			batch := train.Batch{"input": batch["input"], "target": c.target}
			step := func(watcher *spy, times int, each func()) train.Result {
				trainer := newTrainer(t, model, train.Config{Loss: c.loss, Train: []string{"head.*"}, Optimizer: watcher})
				var result train.Result
				for range times {
					result = must(trainer.Step(t.Context(), batch))
					each()
				}
				return result
			}
			plain := &spy{}
			want := linearFisher(features, step(plain, 1, func() {}).Scores, c.curvature)

			exact := &spy{demands: optimizer.Demands{Fisher: optimizer.FisherExact, FisherFactor: true}}
			step(exact, 2, func() {})
			wantClose(t, "exact", tensor.Vector(exact.fisher...), want, 1e-5)
			wantClose(t, "gradient", tensor.Vector(exact.gradient...), tensor.Vector(plain.gradient...), 1e-6)
			squares := make([]float32, want.Len())
			for _, row := range exact.step.FisherFactor {
				for i, value := range row {
					squares[i] += value * value
				}
			}
			wantClose(t, "the factor's diagonal", tensor.Vector(squares...), want, 1e-5)

			// One sample's relative deviation is at most √2, so the mean's is about 0.02.
			const samples = 4000
			sampled, mean := &spy{demands: optimizer.Demands{Fisher: optimizer.FisherSampled}}, make([]float32, want.Len())
			step(sampled, samples, func() {
				for i, value := range sampled.fisher {
					mean[i] += value / samples
				}
			})
			wantClose(t, "sampled", tensor.Vector(mean...), want, 0.08)
		})
	}
}

func TestASecondGradientStaysApartFromThePendingOne(t *testing.T) {
	first, second := corpusBatch(linearCase), noisy(corpusBatch(linearCase), 1)
	plain := &spy{}
	reference := newTrainer(t, corpusModel(linearCase), train.Config{Loss: graph.MSE(), Optimizer: plain})
	must(reference.Step(t.Context(), second))
	wantSecond := slices.Clone(plain.gradient)
	must(reference.Step(t.Context(), first))

	watcher := &spy{demands: optimizer.Demands{SecondGradient: true}}
	trainer := newTrainer(t, corpusModel(linearCase), train.Config{Loss: graph.MSE(), Optimizer: watcher})
	must(trainer.Accumulate(t.Context(), first))
	check(t, trainer.SecondGradient(t.Context(), second))
	must(trainer.Apply(t.Context()))
	wantClose(t, "gradient", tensor.Vector(watcher.gradient...), tensor.Vector(plain.gradient...), 1e-6)
	wantClose(t, "second gradient", tensor.Vector(watcher.second...), tensor.Vector(wantSecond...), 1e-6)
	if _, err := trainer.Step(t.Context(), first); err == nil {
		t.Error("a stale second gradient was used")
	}
}
