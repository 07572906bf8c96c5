package pink

import (
	"context"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/experiments/internal/online"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// runner runs methods on one task. Every method sees the same examples for a seed.
type runner struct {
	task
	runtime *onnxrt.Runtime
	model   *graph.Model
	streams map[int][]example
}

// losses returns the loss on each example, from before it was learned.
func (r *runner) losses(ctx context.Context, m method, values []float64, seed int) (losses lab.Samples, err error) {
	if r.streams[seed] == nil {
		if r.streams[seed], err = r.draw(seed, r.length); err != nil {
			return nil, err
		}
	}
	if m.memory == nil {
		return r.train(ctx, m.Method(values), r.streams[seed])
	}
	learn := r.refit(m.memory(values))
	for _, e := range r.streams[seed] {
		losses = append(losses, learn(e.x, e.target))
	}
	return losses, nil
}

func (r *runner) train(ctx context.Context, method optimizer.Method, examples []example) (lab.Samples, error) {
	trainer, err := train.New(r.runtime, r.model, train.Config{Loss: r.loss, Optimizer: method, ReuseOutputs: true})
	if err != nil {
		return nil, err
	}
	defer trainer.Close()
	x, target := make([]float32, inputs), []float32{0}
	batch := train.Batch{online.Input: tensor.MustNew(x, 1, inputs), graph.Target: tensor.Vector(target...)}
	losses := make(lab.Samples, len(examples))
	for t, e := range examples {
		for i, value := range e.x {
			x[i] = float32(value)
		}
		target[0] = float32(e.target)
		result, err := trainer.Step(ctx, batch)
		if err != nil {
			return nil, err
		}
		losses[t] = result.Loss
	}
	return losses, nil
}

// outcome is how a tuned method did on the reported seeds.
type outcome struct {
	method
	values []float64
	// means holds each seed's mean loss, and curve each example's mean over the seeds.
	means, curve lab.Samples
}

func (r *runner) tuneAndTest(ctx context.Context, m method) (o outcome, err error) {
	o.method = m
	o.values, err = online.Tune(m.Knobs, r.tuningSeeds, func(values []float64, seed int) (float64, error) {
		losses, err := r.losses(ctx, m, values, seed)
		return losses.Mean(), err
	})
	if err != nil {
		return o, err
	}
	var curves []lab.Samples
	for seed := range r.seeds {
		losses, err := r.losses(ctx, m, o.values, seed)
		if err != nil {
			return o, err
		}
		curves, o.means = append(curves, losses), append(o.means, losses.Mean())
	}
	o.curve = lab.Across(curves, lab.Samples.Mean)
	return o, nil
}
