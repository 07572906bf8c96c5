package optimizer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

// SGD is stochastic gradient descent with momentum, as in torch.optim.SGD. Its state is 4 bytes per
// weight, or nothing without momentum.
type SGD struct {
	// LearningRate defaults to 0.01.
	LearningRate float64
	// Momentum is the share of the velocity that is kept from step to step. It defaults to 0.9.
	Momentum float64
	// Nesterov looks one step ahead along the velocity. It needs momentum.
	Nesterov bool
	// WeightDecay times the weights is added to the gradient. It defaults to 0.
	WeightDecay float64
}

// DefaultSGD returns the default settings.
func DefaultSGD() SGD { return SGD{LearningRate: 0.01, Momentum: 0.9} }

// New implements [Method].
func (s SGD) New(parameters []Parameter) (Optimizer, error) {
	if err := cmp.Or(s.check(), contract.CheckParameters(parameters)); err != nil {
		return nil, fmt.Errorf("optimizer: SGD: %w", err)
	}
	o := &sgd{
		settings:   s,
		parameters: slices.Clone(parameters),
		state:      contract.NewState("sgd"),
		splitter:   kernel.NewSplitter(contract.Sizes(parameters)...),
	}
	o.pass = o.plainPass
	if s.Momentum > 0 {
		o.pass = o.momentumPass
		for _, p := range parameters {
			o.velocity = append(o.velocity, o.state.Vector("velocity/"+p.Name, len(p.Value)))
		}
	}
	return o, nil
}

func (s SGD) check() error {
	if s.Nesterov && s.Momentum == 0 {
		return errors.New("Momentum is 0, but Nesterov needs it above 0") //nolint:staticcheck // a field's name
	}
	return cmp.Or(
		contract.NotNegative("LearningRate", s.LearningRate),
		contract.Decay("Momentum", s.Momentum),
		contract.NotNegative("WeightDecay", s.WeightDecay),
	)
}

type sgd struct {
	settings   SGD
	parameters []Parameter
	state      contract.State
	velocity   [][]float32
	splitter   *kernel.Splitter
	pass       kernel.Pass
	step       kernel.SGDStep
}

func (o *sgd) Save() State { return State(o.state.Save()) }

func (o *sgd) Load(state State) error { return o.state.Load(contract.State(state)) }

func (o *sgd) Update(step Step) error { return contract.Update(o, step) }

func (o *sgd) Prepare(step Step) error {
	s := &o.settings
	rate, err := contract.Rate(s.LearningRate, step.RateFactor())
	if err != nil {
		return err
	}
	o.step = kernel.SGDStep{Momentum: float32(s.Momentum), WeightDecay: float32(s.WeightDecay), VelocityRate: float32(rate)}
	if s.Nesterov {
		o.step.GradientRate, o.step.VelocityRate = float32(rate), float32(rate*s.Momentum)
	}
	return contract.CheckFinite(o.parameters, step.Loss, step.GradientNorm)
}

func (o *sgd) Commit() { o.splitter.Run(o.pass) }

func (o *sgd) momentumPass(tensor, start, end int) kernel.Sums {
	p := &o.parameters[tensor]
	kernel.SGD(p.Value[start:end], p.Gradient[start:end], o.velocity[tensor][start:end], &o.step)
	return kernel.Sums{}
}

// plainPass needs no fused loop: a block is still in the cache after its weight decay.
func (o *sgd) plainPass(tensor, start, end int) kernel.Sums {
	p := &o.parameters[tensor]
	weights, rate := p.Value[start:end], o.step.VelocityRate
	if o.step.WeightDecay > 0 {
		kernel.AddScaled(weights, weights, -rate*o.step.WeightDecay)
	}
	kernel.AddScaled(weights, p.Gradient[start:end], -rate)
	return kernel.Sums{}
}
