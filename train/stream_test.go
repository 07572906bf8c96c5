package train_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

func savedTensors(t *testing.T, trainer *train.Trainer) map[string]*tensor.Tensor {
	return must(safetensors.Parse(state(t, trainer))).Tensors
}

// rawRow is a linear problem in awkward units: a date, a constant, and tiny and huge readings.
func rawRow(random *rand.Rand, outputs int) train.Batch {
	a, b, c := random.NormFloat64(), random.NormFloat64(), random.NormFloat64()
	input := []float32{float32(736000 + 300*a), 7, float32(1e-4 * b), float32(1e5 * c), float32(random.NormFloat64())}
	target := make([]float32, outputs)
	for i := range target {
		target[i] = float32(5000 + 100*(a+float64(i)*b-c))
	}
	return train.Batch{"input": tensor.MustNew(input, 1, 5), "target": tensor.MustNew(target, 1, outputs)}
}

func TestStandardisationLearnsRawUnitsAndExportsThem(t *testing.T) {
	const warmup = 30
	trainer := newTrainer(t, corpusModel(linearCase), train.Config{
		Loss: graph.MSE(), Optimizer: vekf.Default(),
		Standardize: train.Standardize{Inputs: []string{"input"}, Target: true, Warmup: warmup},
	})
	random, outputs := rand.New(rand.NewPCG(1, 2)), corpusBatch(linearCase)["target"].Shape()[1]
	start := trainer.Weights()
	for step := range 2000 {
		if step == warmup {
			wantAllClose(t, trainer.Weights(), start, 0)
		}
		must(trainer.Step(t.Context(), rawRow(random, outputs)))
	}
	row := rawRow(random, outputs)
	predicted := must(trainer.Predict(t.Context(), row))["output"]
	wantClose(t, "prediction", predicted, row["target"], 2e-3)
	wantClose(t, "evaluation", must(trainer.Evaluate(t.Context(), row)).Scores, predicted, 1e-6)

	exported := must(orttest.Runtime(t).Run(t.Context(), must(must(trainer.Model()).Bytes()), train.Batch{"input": row["input"]}))
	wantClose(t, "the export's prediction", exported["output"], predicted, 1e-6)

	result := must(trainer.Step(t.Context(), row))
	wantClose(t, "the step's scores", result.Scores, row["target"], 2e-3)
	wantClose(t, "the step's output", result.Outputs["output"], row["target"], 2e-3)
}

func TestFixedScalesComeFromCalibrationAlone(t *testing.T) {
	trainer := newTrainer(t, corpusModel(batchNormCase), train.Config{
		Loss: graph.CrossEntropy(), Standardize: train.Standardize{Inputs: []string{"input"}, Fixed: true},
	})
	batch := corpusBatch(batchNormCase)
	if _, err := trainer.Step(t.Context(), batch); !errors.Is(err, train.ErrInvalidConfig) {
		t.Errorf("an uncalibrated step: %v", err)
	}
	check(t, trainer.Calibrate(rows(batch, 0, 2)))
	check(t, trainer.Calibrate(rows(batch, 2, 5)))
	must(trainer.Step(t.Context(), noisy(batch, 1)))

	const channels, pixels = 2, 36
	want := make([]float64, 2*channels) // the means, then the summed squared distances
	for i, value := range batch["input"].Float32s() {
		want[i/pixels%channels] += float64(value) / (5 * pixels)
	}
	for i, value := range batch["input"].Float32s() {
		want[channels+i/pixels%channels] += math.Pow(float64(value)-want[i/pixels%channels], 2)
	}
	wantClose(t, "moments", savedTensors(t, trainer)["scaler/input"], tensor.MustNew(want, 2, channels), 1e-12)
}

func TestTheReservoirIsAUniformSampleWithItsTargets(t *testing.T) {
	const offered, kept = 4000, 400
	trainer := newTrainer(t, corpusModel(linearCase), train.Config{Loss: graph.MSE(), Replay: kept})
	batch := rows(corpusBatch(linearCase), 0, 1)
	for i := range offered {
		batch["input"].Float32s()[0], batch["target"].Float32s()[0] = float32(i), float32(i)
		check(t, trainer.Remember(t.Context(), batch))
	}
	saved := savedTensors(t, trainer)
	var quarters [4]int
	for row := range kept {
		index := saved["replay/input"].At(row * batch["input"].Len())
		if target := saved["replay/target"].At(row * batch["target"].Len()); target != index {
			t.Fatalf("example %v has the target of %v", index, target)
		}
		quarters[int(index)*4/offered]++
	}
	if slices.Min(quarters[:]) < 70 || slices.Max(quarters[:]) > 130 { // 3.5 deviations
		t.Errorf("the quarters of the stream gave %v examples", quarters)
	}
	batch["target"].Float32s()[0] = float32(math.Inf(1))
	if err := trainer.Remember(t.Context(), batch); !errors.Is(err, optimizer.ErrNotFinite) {
		t.Errorf("a bad example was remembered: %v", err)
	}
}

func TestReplayMixesOneToOneAndOnlyFreshExamplesCount(t *testing.T) {
	batch := corpusBatch(linearCase)
	old, fresh := rows(batch, 0, 1), rows(batch, 1, 2)
	reference := newTrainer(t, corpusModel(linearCase), train.Config{Loss: graph.MSE()})
	honest := must(reference.Evaluate(t.Context(), fresh))
	must(reference.Step(t.Context(), rows(batch, 0, 2)))
	for _, prequential := range []bool{false, true} {
		trainer := newTrainer(t, corpusModel(linearCase), train.Config{Loss: graph.MSE(), Replay: 10, Prequential: prequential})
		check(t, trainer.Remember(t.Context(), old))
		result := must(trainer.Step(t.Context(), fresh))
		wantAllClose(t, trainer.Weights(), reference.Weights(), 1e-6)
		wantAllClose(t, result.Outputs, honest.Outputs, 1e-6)
		if prequential {
			wantNear(t, "loss", result.Loss, honest.Loss)
		}
		if got := trainer.Progress().Examples; got != 1 || result.Examples != 1 {
			t.Errorf("%d examples in all and %d in the result, want 1", got, result.Examples)
		}
	}
}

func TestDropoutFollowsTheSeedAndSparesPrequentialScores(t *testing.T) {
	batch := corpusBatch(dropoutCase)
	losses := func(config train.Config) []float64 {
		config.Loss, config.Optimizer, config.BatchNorm = graph.CrossEntropy(), &spy{}, graph.BatchNormFrozen
		trainer := newTrainer(t, corpusModel(dropoutCase), config)
		first, second := must(trainer.Step(t.Context(), batch)), must(trainer.Step(t.Context(), batch))
		return []float64{first.Loss, second.Loss, must(trainer.Evaluate(t.Context(), batch)).Loss}
	}
	one, again, other := losses(train.Config{Seed: 1}), losses(train.Config{Seed: 1}), losses(train.Config{Seed: 2})
	if !slices.Equal(one, again) || one[0] == one[1] || one[0] == other[0] {
		t.Errorf("seed 1 gave %v and %v, and seed 2 %v", one, again, other)
	}
	wantNear(t, "prequential loss", losses(train.Config{Prequential: true})[0], one[2])
	wantNear(t, "loss without dropout", losses(train.Config{NoDropout: true})[0], one[2])
}

func TestBatchNormStatisticsLearnAndAreExported(t *testing.T) {
	model, batch := corpusModel(batchNormCase), corpusBatch(batchNormCase)
	for name, config := range map[string]train.Config{
		"fixed decay": {},
		"ALiSE": {Estimator: func(_ string, size int) (optimizer.Estimator, error) {
			return alise.DefaultEstimator().New(size)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			config.Loss, config.Optimizer = graph.CrossEntropy(), &spy{}
			trainer := newTrainer(t, model, config)
			large := train.Batch{}
			for name, value := range batch { // so large that the biased and unbiased variances agree
				shape := slices.Concat([]int{5 * 60}, value.Shape()[1:])
				large[name] = must(tensor.FromBytes(value.DType(), slices.Repeat(value.Bytes(), 60), shape...))
			}
			var inTraining train.Result
			for range 90 {
				inTraining = must(trainer.Step(t.Context(), large))
			}
			predicted := must(trainer.Predict(t.Context(), batch))["output"]
			wantClose(t, "inference mode", predicted, must(inTraining.Scores.Slice(0, 5)), 0.01)

			path := filepath.Join(t.TempDir(), "trained.onnx")
			check(t, trainer.Export(path))
			reopened := newTrainer(t, must(graph.Open(path)), crossEntropy)
			wantClose(t, "the export", must(reopened.Predict(t.Context(), batch))["output"], predicted, 1e-6)
		})
	}
	frozen := newTrainer(t, model, train.Config{Loss: graph.CrossEntropy(), BatchNorm: graph.BatchNormFrozen})
	must(frozen.Step(t.Context(), batch))
	wantClose(t, "a frozen mean", must(must(frozen.Model()).Value("1.running_mean")), must(model.Value("1.running_mean")), 0)
}

func TestATrackedOutputIsFedBack(t *testing.T) {
	const name = "autoencoder-legacy" // its output has its input's shape
	config := train.Config{Loss: graph.MSE(), Optimizer: &spy{}}
	config.Loss.Output = "output"
	plain := newTrainer(t, corpusModel(name), config)
	config.Tracked = map[string]string{"input": "output"}
	tracking, path := newTrainer(t, corpusModel(name), config), filepath.Join(t.TempDir(), "state.ckpt")
	batch := train.Batch{"target": corpusBatch(name)["target"]}

	estimate := must(tensor.Zeros(tensor.Float32, batch["target"].Shape()...))
	for range 3 {
		want := must(plain.Predict(t.Context(), train.Batch{"input": estimate}))["output"]
		wantClose(t, "output", must(tracking.Step(t.Context(), batch)).Outputs["output"], want, 1e-6)
		for i, observed := range want.Float32s() {
			estimate.Float32s()[i] += 0.1 * (observed - estimate.Float32s()[i])
		}
		check(t, tracking.Save(path))
		tracking = newTrainer(t, corpusModel(name), config)
		check(t, tracking.Restore(path))
	}
	wantClose(t, "the exported estimate", must(must(tracking.Model()).Value("input")), estimate, 1e-6)
}

// squeezed.onnx is a 3-input MLP that ends in squeeze(). PyTorch traced it with one row, so its output is a scalar.
func TestAModelThatSqueezesItsOneRowAwayTakesBatches(t *testing.T) {
	trainer := newTrainer(t, must(graph.Open("testdata/squeezed.onnx")), train.Config{
		Loss: graph.MSE(), Standardize: train.Standardize{Target: true, Fixed: true},
	})
	batch := noisy(train.Batch{"x": must(tensor.Zeros(tensor.Float32, 4, 3)), "target": tensor.Vector[float32](10, 20, 30, 40)}, 1)
	check(t, trainer.Calibrate(batch))
	must(trainer.Step(t.Context(), batch))

	export, want := must(must(trainer.Model()).Bytes()), make([]float32, 4)
	for row := range want {
		outputs := must(orttest.Runtime(t).Run(t.Context(), export, train.Batch{"x": rows(batch, row, row+1)["x"]}))
		want[row] = outputs["out"].Float32s()[0]
	}
	wantClose(t, "predictions", must(trainer.Predict(t.Context(), batch))["out"], tensor.Vector(want...), 1e-6)
}
