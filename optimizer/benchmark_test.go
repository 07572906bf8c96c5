package optimizer_test

import (
	"testing"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// BenchmarkUpdate supplies the gradient's norm, as the trainer does, so it times the update alone.
func BenchmarkUpdate(b *testing.B) {
	adaptBeta1, secondBatch, diagonal := alise.DefaultAdam(), alise.DefaultAdam(), alise.DefaultAdam()
	adaptBeta1.AdaptBeta1, secondBatch.SecondBatch, diagonal.Weighting = true, true, alise.WeightingDiagonal
	for _, model := range []struct {
		name  string
		sizes []int
	}{{"8-32-2", []int{256, 32, 64, 2}}, {"100k", []int{100_000}}, {"10M", []int{10_000_000}}} {
		for _, c := range []struct {
			name   string
			method optimizer.Method
		}{
			{"sgd", optimizer.DefaultSGD()}, {"adamw", optimizer.DefaultAdamW()}, {"alise", alise.DefaultAdam()},
			{"auto", alise.Auto()}, {"adapt-beta1", adaptBeta1}, {"second-batch", secondBatch}, {"diagonal", diagonal},
		} {
			b.Run(model.name+"/"+c.name, func(b *testing.B) {
				problem := newBowl(b, c.method, model.sizes...)
				step := problem.step(0)
				step.GradientNorm = 1
				must(b, problem.Update(step))
				for b.Loop() {
					if err := problem.Update(step); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
