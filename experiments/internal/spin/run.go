package spin

import (
	"context"
	"image"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

// recipe is the size of a run. The rate follows half a cosine to zero.
type recipe struct {
	States      int     `json:"states"`
	Radius      float64 `json:"radius"`
	Width       int     `json:"width"`
	Batch       int     `json:"batch"`
	Rate        float64 `json:"rate"`
	Steps       int     `json:"steps"`
	Checkpoints int     `json:"checkpoints"`
	Seeds       int     `json:"seeds"`
}

// outcome is one run. The curves have a point for each checkpoint.
type outcome struct {
	steps, misalignments, betas lab.Samples
	final                       score
	picture                     image.Image
}

func (r recipe) solveEachSeed(ctx context.Context, env *lab.Env, average alise.Average) ([]outcome, error) {
	judge := newJudge(r.States, r.Radius)
	outcomes := make([]outcome, r.Seeds)
	for seed := range outcomes {
		s, err := r.newSolver(ctx, env, average, seed)
		if err != nil {
			return nil, err
		}
		outcomes[seed], err = r.solve(ctx, s, judge, seed)
		s.trainer.Close()
		if err != nil {
			return nil, err
		}
	}
	return outcomes, nil
}

func (r recipe) newSolver(ctx context.Context, env *lab.Env, average alise.Average, seed int) (*solver, error) {
	rt, err := env.Runtime(ctx)
	if err != nil {
		return nil, err
	}
	model, err := newModel(lab.Random(seed), r.States, r.Width)
	if err != nil {
		return nil, err
	}
	s := &solver{states: r.States, radius: r.Radius, jacobian: make([]gradients, r.States)}
	if s.sigma, err = average.New(r.States * (r.States + 1) / 2); err != nil {
		return nil, err
	}
	adam := optimizer.DefaultAdamW()
	adam.LearningRate, adam.WeightDecay = r.Rate, 0
	s.trainer, err = train.New(rt, model, train.Config{Optimizer: adam, Schedule: optimizer.Cosine(int64(r.Steps), 0), ReuseOutputs: true})
	return s, err
}

func (r recipe) solve(ctx context.Context, s *solver, judge *judge, seed int) (o outcome, err error) {
	random := lab.Random(^seed)
	for step := 1; step <= r.Steps; step++ {
		if err := s.step(ctx, randomSample(random, r.Radius, r.Batch)); err != nil {
			return o, err
		}
		if step%(r.Steps/r.Checkpoints) != 0 {
			continue
		}
		if o.final, err = judge.score(s.field(ctx)); err != nil {
			return o, err
		}
		o.steps, o.betas = append(o.steps, float64(step)), append(o.betas, s.sigma.Beta())
		o.misalignments = append(o.misalignments, o.final.misalignment)
	}
	if seed == 0 {
		o.picture, err = drawStates(o.final.states, r.States)
	}
	return o, err
}
