package main

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"

	"github.com/onnxtrain/onnxtrain/bench/internal/worker"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

const weights = 10_000_000

// updateAlone passes the gradient's norm, as the trainer does. Like PyTorch's fused Adam, the update
// then does not read the gradient a second time to check it.
func updateAlone(method optimizer.Method) (worker.Step, error) {
	p := optimizer.Parameter{Name: "w", Shape: []int{weights}, FanIn: 1000, Value: make([]float32, weights), Gradient: make([]float32, weights)}
	random := rand.New(rand.NewPCG(1, 1))
	squares := 0.0
	for i := range weights {
		gradient := random.NormFloat64() * 1e-3
		p.Value[i], p.Gradient[i] = float32(random.NormFloat64()), float32(gradient)
		squares += gradient * gradient
	}
	o, err := method.New([]optimizer.Parameter{p})
	step := optimizer.Step{Loss: 1, Terms: 32, Elapsed: 32, GradientNorm: math.Sqrt(squares)}
	return func(int) (float64, error) { return 0, o.Update(step) }, err
}

// plainCopy moves only what no EKF update could avoid: the state in and out, the gradient in and
// the weights out. Go bypasses the cache for a long copy and not for short pieces, and either may
// be the faster.
func plainCopy(inPieces bool) worker.Step {
	size := int(vekf.Default().StateBytes(weights)) + 4*weights
	from, to := slices.Repeat([]byte{1}, size), make([]byte, size)
	threads := runtime.GOMAXPROCS(0)
	piece := size
	if inPieces {
		piece = 256 << 10
	}
	return func(int) (float64, error) {
		var copiers sync.WaitGroup
		for thread := range threads {
			start, end := size*thread/threads, size*(thread+1)/threads
			copiers.Go(func() {
				for at := start; at < end; at += piece {
					copy(to[at:min(at+piece, end)], from[at:])
				}
			})
		}
		copiers.Wait()
		return 0, nil
	}
}
