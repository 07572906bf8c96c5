package train_test

import (
	"bytes"
	"os"
	"runtime/debug"
	"strconv"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

func residentMB(b *testing.B) float64 {
	debug.FreeOSMemory()
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		b.Skip("resident memory is read from Linux's /proc")
	}
	return float64(must(strconv.Atoi(string(bytes.Fields(statm)[1])))*os.Getpagesize()) / 1e6
}

// reportGrowth gives the resident memory after a tenth of the work and after all of it.
func reportGrowth(b *testing.B, times int, work func(int)) {
	for b.Loop() {
		for i := range times {
			if i == times/10 {
				b.ReportMetric(residentMB(b), "MB-early")
			}
			work(i)
		}
		b.ReportMetric(residentMB(b), "MB-end")
	}
}

func BenchmarkMemory(b *testing.B) {
	config := train.Config{Loss: graph.CrossEntropy(), Optimizer: vekf.Default()}
	batch := corpusBatch("mlp-legacy")
	b.Run("1000000 steps and predictions", func(b *testing.B) {
		trainer := newTrainer(b, corpusModel("mlp-legacy"), config)
		reportGrowth(b, 1_000_000, func(i int) {
			part := rows(batch, 0, 1+i%5)
			must(trainer.Step(b.Context(), part))
			must(trainer.Predict(b.Context(), part))
		})
	})
	b.Run("500 opens and closes", func(b *testing.B) {
		orttest.Runtime(b)
		reportGrowth(b, 500, func(int) {
			runtime := must(onnxrt.Open(onnxrt.Config{}))
			trainer := must(train.New(runtime, corpusModel("mlp-legacy"), config))
			must(trainer.Step(b.Context(), batch))
			must(trainer.Predict(b.Context(), batch))
			check(b, trainer.Close())
			check(b, runtime.Close())
		})
	})
	b.Run("200 shapes ten times", func(b *testing.B) {
		trainer := newTrainer(b, corpusModel("lstm-legacy"), config)
		reportGrowth(b, 2000, func(i int) {
			shaped := train.Batch{}
			for name, value := range corpusBatch("lstm-legacy") {
				shaped[name] = must(tensor.Zeros(value.DType(), append([]int{1 + i%200}, value.Shape()[1:]...)...))
			}
			must(trainer.Step(b.Context(), shaped))
		})
	})
}
