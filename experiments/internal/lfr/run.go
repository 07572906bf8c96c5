package lfr

import (
	"context"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// groupMean is an estimator that hears only of its own group. A member's assignment adds up to 1, and
// for anyone else the graph observes zeros.
type groupMean struct{ *alise.Estimator }

func (g groupMean) Observe(y []float32) error {
	if slices.Max(y) == 0 {
		return nil
	}
	return g.Estimator.Observe(y)
}

// study is a data set and the size of each run on it.
type study struct {
	data                      people
	rate                      float64
	steps, checkpoints, seeds int
}

// curves holds, at each checkpoint, the loss on all of the data and its parity term before weighting,
// and 1 - beta for group 1.
type curves struct{ losses, parities, gains lab.Samples }

func (s study) learn(ctx context.Context, env *lab.Env, average alise.Average, seed int) (c curves, err error) {
	rt, err := env.Runtime(ctx)
	if err != nil {
		return c, err
	}
	random := lab.Random(seed)
	model, err := newModel(random, s.data)
	if err != nil {
		return c, err
	}
	adam := optimizer.DefaultAdamW()
	adam.LearningRate, adam.WeightDecay = s.rate, 0
	estimators := map[string]*alise.Estimator{}
	trainer, err := train.New(rt, model, train.Config{
		Loss: graph.ModelLoss("loss"), Optimizer: adam, ReuseOutputs: true, Tracked: tracked,
		Estimator: func(name string, size int) (_ optimizer.Estimator, err error) {
			estimators[name], err = average.New(size)
			return groupMean{estimators[name]}, err
		},
	})
	if err != nil {
		return c, err
	}
	defer trainer.Close()
	for range s.checkpoints {
		for range s.steps / s.checkpoints {
			if _, err := trainer.Step(ctx, s.data.batch(random.IntN(len(s.data.labels)), 1)); err != nil {
				return c, err
			}
		}
		if err := c.evaluate(ctx, trainer, s.data); err != nil {
			return c, err
		}
		c.gains = append(c.gains, 1-estimators["mean1"].Beta())
	}
	return c, nil
}

func (p people) batch(first, count int) train.Batch {
	return train.Batch{
		"features": tensor.MustNew(p.features[first*p.width:][:count*p.width], count, p.width),
		"label":    tensor.MustNew(p.labels[first:][:count], count, 1),
		"group":    tensor.MustNew(p.groups[first:][:count], count, 1),
	}
}

// evaluate takes all of the data as one batch, so the parity term is exact.
func (c *curves) evaluate(ctx context.Context, trainer *train.Trainer, data people) error {
	outputs, err := trainer.Predict(ctx, data.batch(0, len(data.labels)))
	if err != nil {
		return err
	}
	share, parity := float64(data.share()), 0.0
	for k := range prototypes {
		parity += math.Abs(outputs["observed1"].At(k)/share - outputs["observed0"].At(k)/(1-share))
	}
	c.losses, c.parities = append(c.losses, outputs["fit"].At(0)+parityWeight*parity), append(c.parities, parity)
	return nil
}
