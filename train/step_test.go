package train_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

var crossEntropy = train.Config{Loss: graph.CrossEntropy()}

func pyTorchGradients(name string) map[string]*tensor.Tensor {
	gradients := map[string]*tensor.Tensor{}
	for key, value := range corpusTensors(name, "expected") {
		if weight, ok := strings.CutPrefix(key, "grad/"); ok {
			gradients[weight] = value
		}
	}
	return gradients
}

func TestAStepDescendsPyTorchsGradient(t *testing.T) {
	for _, name := range []string{"mlp-legacy", "lenet-dynamo", embeddingCase, batchNormCase} {
		t.Run(name, func(t *testing.T) {
			trainer := newTrainer(t, corpusModel(name), crossEntropy)
			want := trainer.Weights()
			for weight, gradient := range pyTorchGradients(name) {
				for i, g := range gradient.Float32s() {
					want[weight].Float32s()[i] -= 0.1 * g
				}
			}
			result := must(trainer.Step(t.Context(), corpusBatch(name)))
			expected := corpusTensors(name, "expected")
			wantNear(t, "loss", result.Loss, expected["loss"].At(0))
			wantClose(t, "output", result.Outputs["output"], expected["output"], 1e-5)
			wantAllClose(t, trainer.Weights(), want, 1e-5)
			if got := trainer.Progress(); got != (train.Progress{Steps: 1, Examples: 5}) {
				t.Errorf("progress is %+v", got)
			}
		})
	}
}

func TestUnevenPartsAccumulateToTheWholeBatch(t *testing.T) {
	joint := must(graph.FromGradientGraph(corpusModel("mlp-joint"), corpusTensors("mlp-joint", "weights"), graph.GradientNames{}))
	for name, model := range map[string]*graph.Model{
		"mlp-legacy":  corpusModel("mlp-legacy"),
		embeddingCase: corpusModel(embeddingCase), // gradients come as rows
		// These fix the batch at 5, so each part is smaller than the graph.
		"vit_fixed-legacy": corpusModel("vit_fixed-legacy"),
		"mlp-joint":        joint,
	} {
		t.Run(name, func(t *testing.T) {
			trainer, batch := newTrainer(t, model, crossEntropy), corpusBatch(name)
			for _, cut := range []int{2, 1, 4} {
				must(trainer.Accumulate(t.Context(), rows(batch, 0, cut)))
				trainer.Gradients() // looking must not disturb the sum
				last := must(trainer.Accumulate(t.Context(), rows(batch, cut, 5)))
				wantAllClose(t, trainer.Gradients(), pyTorchGradients(name), 1e-4)
				if output := corpusTensors(name, "expected")["output"]; output != nil {
					wantClose(t, "output", last.Outputs["output"], must(output.Slice(cut, 5)), 1e-4)
				}
				trainer.Discard()
			}
			must(trainer.Accumulate(t.Context(), rows(batch, 0, 3)))
			must(trainer.Accumulate(t.Context(), rows(batch, 3, 5)))
			wantNear(t, "loss", must(trainer.Apply(t.Context())).Loss, corpusTensors(name, "expected")["loss"].At(0))
		})
	}
}

func TestEmbeddingRowsOfEarlierBatchesAreCleared(t *testing.T) {
	batch := corpusBatch(embeddingCase)
	used, fresh := newTrainer(t, corpusModel(embeddingCase), crossEntropy), newTrainer(t, corpusModel(embeddingCase), crossEntropy)
	for range 3 {
		must(used.Accumulate(t.Context(), rows(batch, 0, 4)))
		used.Discard()
	}
	must(used.Accumulate(t.Context(), rows(batch, 4, 5)))
	must(fresh.Accumulate(t.Context(), rows(batch, 4, 5)))
	wantAllClose(t, used.Gradients(), fresh.Gradients(), 0)
}

func TestBackwardTakesTheCallersCotangent(t *testing.T) {
	trainer, batch := newTrainer(t, corpusModel(linearCase), train.Config{}), corpusBatch(linearCase)
	output := must(trainer.Predict(t.Context(), batch))["output"]
	for i := range output.Float32s() { // the derivative of the mean squared error
		output.Float32s()[i] = 2 * (output.Float32s()[i] - batch["target"].Float32s()[i]) / float32(output.Len())
	}
	must(trainer.Backward(t.Context(), rows(batch, 0, 2), must(output.Slice(0, 2))))
	must(trainer.Backward(t.Context(), rows(batch, 2, 5), must(output.Slice(2, 5))))
	wantAllClose(t, trainer.Gradients(), pyTorchGradients(linearCase), 1e-5)

	before := trainer.Weights()
	check(t, trainer.SetGradients(map[string]*tensor.Tensor{"bias": before["bias"]}))
	must(trainer.Apply(t.Context()))
	for i := range before["bias"].Float32s() {
		before["bias"].Float32s()[i] *= 0.9
	}
	wantAllClose(t, trainer.Weights(), before, 1e-6)
}

func TestAFailedStepChangesNothing(t *testing.T) {
	batch := corpusBatch(dropoutCase)
	with := func(name string, value *tensor.Tensor) train.Batch {
		changed := rows(batch, 0, 5)
		changed[name] = value
		return changed
	}
	poisoned := func(value float64) train.Batch {
		input := batch["input"].Clone()
		input.Float32s()[7] = float32(value)
		return with("input", input)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, config := range map[string]train.Config{
		"plain": {Optimizer: alise.DefaultAdam()},
		"every kind of state": {
			Optimizer: vekf.Default(), Replay: 8, Standardize: train.Standardize{Inputs: []string{"input"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			config.Loss = graph.CrossEntropy()
			trainer, twin := newTrainer(t, corpusModel(dropoutCase), config), newTrainer(t, corpusModel(dropoutCase), config)
			for step, c := range []struct {
				ctx   context.Context
				batch train.Batch
				want  error
			}{
				{t.Context(), poisoned(math.NaN()), optimizer.ErrNotFinite},
				{t.Context(), poisoned(math.Inf(1)), optimizer.ErrNotFinite},
				{cancelled, batch, context.Canceled},
				{t.Context(), with("target", tensor.Vector[int64](0, 1, 2, 99, 0)), graph.ErrInvalidInput},
				{t.Context(), with("target", tensor.Vector[int64](0, 1)), graph.ErrInvalidInput},
				{t.Context(), with("input", tensor.Vector[float32](1, 2, 3, 4, 5)), graph.ErrInvalidInput},
				{t.Context(), with("input", nil), graph.ErrInvalidInput},
				{t.Context(), with("pixels", batch["input"]), graph.ErrInvalidInput},
				{t.Context(), rows(batch, 0, 0), graph.ErrInvalidInput},
				{t.Context(), nil, graph.ErrInvalidInput},
			} {
				if _, err := trainer.Step(c.ctx, c.batch); !errors.Is(err, c.want) {
					t.Errorf("case %d: got %v, want %v", step, err, c.want)
				}
				must(trainer.Step(t.Context(), noisy(batch, step)))
				must(twin.Step(t.Context(), noisy(batch, step)))
				wantSameState(t, trainer, state(t, twin))
			}
		})
	}
}

func TestTheOptimizerIsToldAboutTheStep(t *testing.T) {
	watcher := &spy{}
	trainer := newTrainer(t, corpusModel(linearCase), train.Config{Loss: graph.MSE(), Optimizer: watcher, ClipNorm: 0.01})
	batch := corpusBatch(linearCase)
	must(trainer.Step(t.Context(), batch))
	result := must(trainer.Step(t.Context(), batch))

	var squares, clippedSquares float64
	for _, gradient := range pyTorchGradients(linearCase) {
		for _, g := range gradient.Float32s() {
			squares += float64(g * g)
		}
	}
	for _, g := range watcher.gradient {
		clippedSquares += float64(g * g)
	}
	wantNear(t, "norm", result.GradientNorm, math.Sqrt(squares))
	wantNear(t, "clipped norm", math.Sqrt(clippedSquares), 0.01)
	wantNear(t, "clipped loss", watcher.step.Loss, result.Loss*0.01/math.Sqrt(squares))
	if s := watcher.step; s.Terms != float64(batch["target"].Len()) || !s.SquaredError || s.Elapsed != 5 || s.Number != 1 {
		t.Errorf("the step is %+v", s)
	}
	if got := watcher.parameters[0].FanIn; got != 5 {
		t.Errorf("the fan-in is %v, want 5", got)
	}
}

func TestAManualClockMatchesTheAutomaticOne(t *testing.T) {
	config := train.Config{Loss: graph.MSE(), Optimizer: vekf.Default().Fixed()}
	automatic := newTrainer(t, corpusModel(linearCase), config)
	config.ManualClock = true
	manual := newTrainer(t, corpusModel(linearCase), config)
	for step := range 5 {
		batch := noisy(corpusBatch(linearCase), step)
		must(automatic.Step(t.Context(), batch))
		must(manual.Step(t.Context(), batch))
		check(t, manual.Advance(2))
		check(t, manual.Advance(3))
	}
	wantAllClose(t, manual.Weights(), automatic.Weights(), 1e-5)
	if err := manual.Advance(-1); !errors.Is(err, graph.ErrInvalidInput) {
		t.Errorf("time ran backwards: %v", err)
	}
}

func TestSetWeightsRestartsAFilter(t *testing.T) {
	config := train.Config{Loss: graph.MSE(), Optimizer: vekf.Default()}
	used, fresh := newTrainer(t, corpusModel(linearCase), config), newTrainer(t, corpusModel(linearCase), config)
	batch := corpusBatch(linearCase)
	must(used.Step(t.Context(), noisy(batch, 1)))
	check(t, used.SetWeights(fresh.Weights()))
	must(used.Step(t.Context(), batch))
	must(fresh.Step(t.Context(), batch))
	wantAllClose(t, used.Weights(), fresh.Weights(), 0)
}

func TestASteadyStepAllocatesNothing(t *testing.T) {
	for _, name := range []string{"mlp-legacy", embeddingCase, dropoutCase} {
		trainer := newTrainer(t, corpusModel(name), train.Config{Loss: graph.CrossEntropy(), Optimizer: alise.DefaultAdam(), ReuseOutputs: true})
		batch, ctx := corpusBatch(name), t.Context()
		step := func() { must(trainer.Step(ctx, batch)) }
		step()
		if allocations := testing.AllocsPerRun(20, step); allocations != 0 {
			t.Errorf("%s: %v allocations a step", name, allocations)
		}
	}
}

func TestOutputsBelongToTheCaller(t *testing.T) {
	trainer := newTrainer(t, corpusModel(linearCase), train.Config{Loss: graph.MSE()})
	var kept, copies []*tensor.Tensor
	for step := range 4 {
		result := must(trainer.Step(t.Context(), noisy(corpusBatch(linearCase), step)))
		kept, copies = append(kept, result.Scores), append(copies, result.Scores.Clone())
	}
	for i := range kept {
		wantClose(t, "scores", kept[i], copies[i], 0)
	}
}
