package optimizer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

// AdamW is Adam with decoupled weight decay. It has the defaults of torch.optim.AdamW and follows its
// trajectory. Its state is 8 bytes per weight.
type AdamW struct {
	// LearningRate defaults to 0.001.
	LearningRate float64
	// Beta1 and Beta2 are the decays of the averages of the gradient and of its square. They default
	// to 0.9 and 0.999.
	Beta1, Beta2 float64
	// Epsilon is added to the divisor. It defaults to 1e-8, and must be at least 1e-16.
	Epsilon float64
	// WeightDecay times the learning rate is the share of each weight that a step takes away. It
	// defaults to 0.01. At 0 this is plain Adam.
	WeightDecay float64
}

// DefaultAdamW returns the default settings.
func DefaultAdamW() AdamW {
	return AdamW{LearningRate: 1e-3, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8, WeightDecay: 0.01}
}

// New implements [Method].
func (a AdamW) New(parameters []Parameter) (Optimizer, error) {
	err := cmp.Or(
		contract.NotNegative("LearningRate", a.LearningRate),
		contract.Decay("Beta1", a.Beta1),
		contract.Decay("Beta2", a.Beta2),
		contract.Epsilon("Epsilon", a.Epsilon),
		contract.NotNegative("WeightDecay", a.WeightDecay),
		contract.CheckParameters(parameters),
	)
	if err != nil {
		return nil, fmt.Errorf("optimizer: AdamW: %w", err)
	}
	o := &adamW{
		settings:   a,
		parameters: slices.Clone(parameters),
		state:      contract.NewState("adamw"),
		splitter:   kernel.NewSplitter(contract.Sizes(parameters)...),
	}
	o.counts = o.state.Scalars("counts", 2)
	for _, p := range parameters {
		o.m = append(o.m, o.state.Vector("m/"+p.Name, len(p.Value)))
		o.v = append(o.v, o.state.Vector("v/"+p.Name, len(p.Value)))
	}
	o.pass = o.updateBlock
	return o, nil
}

type adamW struct {
	settings   AdamW
	parameters []Parameter
	state      contract.State
	// m and v are stored free of bias: PyTorch's exp_avg and exp_avg_sq, divided by 1 - beta^t.
	m, v [][]float32
	// counts holds the discounted number of gradients in m and in v.
	counts   []float64
	splitter *kernel.Splitter
	pass     kernel.Pass
	step     kernel.AdamStep
}

func (o *adamW) Save() State { return State(o.state.Save()) }

func (o *adamW) Load(state State) error { return o.state.Load(contract.State(state), "counts", "v/") }

func (o *adamW) Update(step Step) error { return contract.Update(o, step) }

func (o *adamW) Prepare(step Step) error {
	a := &o.settings
	rate, err := contract.Rate(a.LearningRate, step.RateFactor())
	if err != nil {
		return err
	}
	o.step = kernel.NewAdamStep(rate, a.Epsilon, a.WeightDecay)
	return contract.CheckFinite(o.parameters, step.Loss, step.GradientNorm)
}

func (o *adamW) Commit() {
	o.step.Gain1 = float32(kernel.NextGain(&o.counts[0], o.settings.Beta1))
	o.step.Gain2 = float32(kernel.NextGain(&o.counts[1], o.settings.Beta2))
	o.splitter.Run(o.pass)
}

func (o *adamW) updateBlock(tensor, start, end int) kernel.Sums {
	p := &o.parameters[tensor]
	kernel.AdamW(p.Value[start:end], p.Gradient[start:end], o.m[tensor][start:end], o.v[tensor][start:end], &o.step)
	return kernel.Sums{}
}
