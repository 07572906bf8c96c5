package train_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/checkpoint"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

func scalingAll(fixed bool) train.Config {
	return train.Config{Loss: graph.MSE(), Standardize: train.Standardize{Inputs: []string{"x"}, Target: true, Fixed: fixed, Warmup: 2}}
}

func runExport(t *testing.T, trainer *train.Trainer, x *tensor.Tensor) *tensor.Tensor {
	t.Helper()
	return must(orttest.Runtime(t).Run(t.Context(), must(must(trainer.Model()).Bytes()), train.Batch{"x": x}))["y"]
}

func TestTheExportScalesAsPredictionsDoInEveryFloatType(t *testing.T) {
	for _, test := range []struct {
		dtype, output tensor.DType
		// The first input and the target spread over 500 and 2,500 units, from these offsets.
		offset, targetOffset, tolerance float64
	}{
		{tensor.Float16, tensor.Float32, 0, 1e6, 2e-3}, {tensor.Float32, tensor.Float32, 1e4, 1e4, 1e-5}, {tensor.Float64, tensor.Float64, 1.7e12, 1e12, 1e-5},
	} {
		for _, fixed := range []bool{false, true} {
			t.Run(fmt.Sprint(test.dtype, " fixed ", fixed), func(t *testing.T) {
				shifted := func(value *tensor.Tensor, offset float64) *tensor.Tensor {
					value = must(value.Clone().Convert(tensor.Float64))
					for i, values := 0, must(tensor.Data[float64](value)); i < len(values); i += value.Shape()[1] {
						values[i] += offset
					}
					return value
				}
				plain := pumpRows(200, during(9, 10, func(r *reading, _ float64) { r.flow = 6e4 }))
				batch := train.Batch{"x": must(shifted(plain["x"], test.offset).Convert(test.dtype)), "target": shifted(plain["target"], test.targetOffset)}
				trainer := newTrainer(t, mlp(test.dtype, 2), scalingAll(fixed))
				check(t, trainer.Calibrate(batch))
				for range 200 {
					must(trainer.Step(t.Context(), batch))
				}
				wantGoodPredictions(t, shifted(runExport(t, trainer, batch["x"]), -test.targetOffset).Float32s(), plain["target"])

				wild := tensor.MustNew([]float64{700, 0, 1200, 30, 6e4, 0, -6e4, -6e4}, 4, 2)
				x := must(shifted(wild, test.offset).Convert(test.dtype))
				exported, predicted := runExport(t, trainer, x), must(trainer.Predict(t.Context(), train.Batch{"x": x}))["y"]
				if exported.DType() != test.output || predicted.DType() != test.output {
					t.Fatalf("the export gives %v and the trainer %v", exported, predicted)
				}
				for row := range 4 {
					each := func(y *tensor.Tensor) *tensor.Tensor { return shifted(must(y.Slice(row, row+1)), -test.targetOffset) }
					wantClose(t, "the export's prediction", each(exported), each(predicted), test.tolerance)
				}
			})
		}
	}
}

func TestFixedScalesLetAModelExtrapolate(t *testing.T) {
	trainer := newTrainer(t, modelOf(tensor.Float32, 1, 1, nil, node("Identity", "y", "x")), scalingAll(true))
	check(t, trainer.Calibrate(train.Batch{"x": tensor.MustNew([]float32{0, 1}, 2, 1), "target": tensor.MustNew([]float32{1, 3}, 2, 1)}))
	wantClose(t, "y", runExport(t, trainer, tensor.MustNew([]float32{-50, 100}, 2, 1)), tensor.MustNew([]float32{-99, 201}, 2, 1), 1e-6)
}

func TestLimitsDoNotHideInfinity(t *testing.T) {
	trainer, batch := newTrainer(t, mlp(tensor.Float32, 2), scalingAll(true)), pumpRows(20, spikes["nothing"])
	check(t, trainer.Calibrate(batch))
	batch["target"].Float32s()[3] = float32(math.Inf(1))
	if _, err := trainer.Step(t.Context(), batch); !errors.Is(err, optimizer.ErrNotFinite) {
		t.Errorf("got %v", err)
	}
}

func TestAnExportIsNotScaledAgain(t *testing.T) {
	batch := pumpRows(100, spikes["nothing"])
	first := newTrainer(t, mlp(tensor.Float32, 2), scalingAll(true))
	check(t, first.Calibrate(batch))
	export := must(graph.Parse(must(must(first.Model()).Bytes())))
	if export.Metadata()["onnxtrain.standardized"] != "true" {
		t.Errorf("the metadata is %v", export.Metadata())
	}
	second := newTrainer(t, export, scalingAll(true))
	check(t, second.Calibrate(batch))
	wantAllClose(t, must(second.Predict(t.Context(), batch)), must(first.Predict(t.Context(), batch)), 1e-6)

	headed := must(export.WithHead(t.Context(), orttest.Runtime(t), graph.Head{Outputs: 1}))
	if got := newTrainer(t, headed, scalingAll(true)).Standardized(); len(got.Inputs) > 0 || !got.Target {
		t.Errorf("under a new head, it scales %+v", got)
	}
	if shape := must(headed.Value("head.weight")).Shape(); !slices.Equal(shape, []int{16, 1}) {
		t.Errorf("the head is %v, so it did not replace the last layer", shape)
	}

	// The first release did scale again, and its checkpoints hold only moments.
	file := must(checkpoint.Decode(bytes.NewReader(state(t, second))))
	file.Tensors["scaler/target"] = tensor.MustNew([]float64{7, 4 * 100}, 2, 1)
	file.Metadata["trainer"] = `{"scaler_counts":{"target":100},` + file.Metadata["trainer"][1:]
	var stored bytes.Buffer
	check(t, checkpoint.Encode(&stored, file))
	check(t, second.Load(must(train.ReadCheckpoint(&stored))))
	wantNear(t, "a prediction", must(second.Predict(t.Context(), batch))["y"].At(0), 7+2*must(first.Predict(t.Context(), batch))["y"].At(0))
}

func TestScalesContinueBitForBitAndIgnoreRefusedSteps(t *testing.T) {
	all := pumpRows(400, during(200, 400, func(r *reading, _ float64) { r.flow, r.power = r.flow+1e6, r.power+1e6 }))
	steady, restarted := newTrainer(t, mlp(tensor.Float32, 2), scalingAll(false)), newTrainer(t, mlp(tensor.Float32, 2), scalingAll(false))
	bad := train.Batch{"x": tensor.MustNew([]float32{1e9, 1}, 1, 2), "target": tensor.MustNew([]float32{float32(math.NaN())}, 1, 1)}
	for row := 0; row < 400; row += 5 {
		must(steady.Step(t.Context(), rows(all, row, row+5)))
		must(restarted.Step(t.Context(), rows(all, row, row+5)))
		check(t, restarted.Load(must(train.ReadCheckpoint(bytes.NewReader(state(t, restarted))))))
		if _, err := restarted.Step(t.Context(), bad); !errors.Is(err, optimizer.ErrNotFinite) {
			t.Fatalf("got %v", err)
		}
	}
	wantSameState(t, restarted, state(t, steady))
}

func TestAScaledStepAllocatesNothing(t *testing.T) {
	config, batch, ctx := scalingAll(false), pumpRows(4, spikes["nothing"]), t.Context()
	config.ReuseOutputs = true
	trainer := newTrainer(t, mlp(tensor.Float32, 2), config)
	step := func() { must(trainer.Step(ctx, batch)) }
	step()
	if allocations := testing.AllocsPerRun(20, step); allocations != 0 {
		t.Errorf("%v allocations a step", allocations)
	}
}

func BenchmarkScaledStep(b *testing.B) {
	for _, size := range [][2]int{{1, 8}, {1, 100}, {32, 100}} {
		for _, fixed := range []bool{false, true} {
			b.Run(fmt.Sprint(size, " fixed ", fixed), func(b *testing.B) {
				config := scalingAll(fixed)
				config.ReuseOutputs, config.Optimizer = true, optimizer.SGD{LearningRate: 1e-3}
				trainer, batches := newTrainer(b, mlp(tensor.Float32, size[1]), config), make([]train.Batch, 1+5000/size[0])
				zeros := train.Batch{"x": must(tensor.Zeros(tensor.Float32, size[:]...)), "target": must(tensor.Zeros(tensor.Float32, size[0], 1))}
				for i := range batches {
					batches[i] = noisy(zeros, i)
					check(b, trainer.Calibrate(batches[i]))
				}
				for i := range 50 {
					must(trainer.Step(b.Context(), batches[i]))
				}
				for b.Loop() {
					must(trainer.Step(b.Context(), batches[rand.IntN(len(batches))]))
				}
			})
		}
	}
}
