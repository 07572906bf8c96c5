package graph_test

import (
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The figures are PyTorch's, for the mean of cross-entropy in both directions over 20 times the cosines.
func TestContrastiveMatchesPyTorch(t *testing.T) {
	x := make([]float32, 4*2*3)
	for i := range x {
		x[i] = float32(i*i%11-5) / 4
	}
	m := newSketch(18).input("x", dyn, 2, 3).input("mask", dyn, 2).stored("gain.weight", filled(1, 2, 3)).nodes("z = Mul x gain.weight").output("z").model()
	got := gradientOf(t, m, graph.Loss{Kind: graph.LossContrastive}, batch{
		"x": tensor.MustNew(x, 4, 2, 3), "mask": tensor.MustNew([]float32{1, 1, 1, 0, 1, 1, 1, 0}, 4, 2), graph.Target: tensor.Vector[int64](1, 0, 3, 2),
	})
	nearNumber(t, "loss", got.loss, 12.201279)
	near(t, "gradient", got.gradients["gain.weight"], []float32{-4.300415, -3.232534, 5.695947, 1.867920, 0.418964, -0.449883})
}

func TestNextTokenIgnoresPaddingAndRefusesToCopy(t *testing.T) {
	m := newSketch(18).typedInput("ids", tensor.Int64, dyn, dyn).stored("table.weight", noise(4, 4)).nodes("z = Gather table.weight ids").output("z").model()
	b := batch{"ids": tensor.MustNew([]int64{1, 2, 3, 0}, 1, 4), graph.Target: tensor.MustNew([]int64{2, 3, -100, -100}, 1, 4)}
	spelledOut := graph.Loss{Kind: graph.LossCrossEntropy, ClassAxis: new(2), IgnoreLabel: new(int64(-100))}
	sameResult(t, gradientOf(t, m, graph.Loss{Kind: graph.LossNextToken}, b), gradientOf(t, m, spelledOut, b))

	b[graph.Target] = tensor.MustNew([]int64{1, 2, 3, -100}, 1, 4)
	_, err := tryCompile(t, m, graph.Request{Pass: graph.PassGradient, Loss: graph.Loss{Kind: graph.LossNextToken}, Example: b})
	refused(t, err, graph.ErrInvalidInput, "learn to copy")
}
