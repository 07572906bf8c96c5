package alise

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// adam is the running ALiSE-Adam.
type adam struct {
	settings   Adam
	parameters []optimizer.Parameter
	state      contract.State
	// first and second are the averages of the gradient and of its square.
	first, second *moment
	// count is the discounted number of gradients in the first moment, while beta1 is fixed.
	count *float64
	// fused says that the second moment's evidence is what the update's own pass sums up.
	fused bool

	splitter *kernel.Splitter
	pass     kernel.Pass
	// step and target come from Prepare.
	step   kernel.AdamStep
	target [][]float32
}

func newAdam(a Adam, parameters []optimizer.Parameter) *adam {
	o := &adam{
		settings:   a,
		parameters: slices.Clone(parameters),
		state:      contract.NewState(a.stateName()),
		fused:      a.Lag && !a.SecondBatch && a.Weighting != WeightingDiagonal,
		splitter:   kernel.NewSplitter(contract.Sizes(parameters)...),
	}
	o.pass = o.updateBlock
	low, high := a.beta2Bounds()
	o.first, o.second = newMoment(o, "m", false), newMoment(o, "v", true)
	o.second.makeAdaptive(decayBox(a.Beta2, low, high))
	if a.AdaptBeta1 {
		o.first.makeAdaptive(decayBox(a.Beta1, 0, beta1Max))
	} else {
		o.count = &o.state.Scalars("counts/m", 1)[0]
	}
	return o
}

func (o *adam) Demands() optimizer.Demands {
	return optimizer.Demands{SecondGradient: o.settings.SecondBatch}
}

func (o *adam) Update(step optimizer.Step) error { return contract.Update(o, step) }

func (o *adam) Prepare(step optimizer.Step) error {
	a := &o.settings
	rate, err := contract.Rate(a.LearningRate, step.RateFactor())
	if err == nil {
		err = contract.CheckFinite(o.parameters, step.Loss, step.GradientNorm)
	}
	if err == nil && a.SecondBatch {
		o.target = step.SecondGradient
		err = contract.CheckPerParameter(o.parameters, "SecondGradient", o.target)
	}
	if err != nil {
		return fmt.Errorf("alise: %w", err)
	}
	o.step = kernel.NewAdamStep(rate, a.Epsilon, a.WeightDecay)
	return nil
}

func (o *adam) Commit() {
	if o.settings.AdaptBeta1 {
		o.first.begin(true)
	} else {
		o.step.Gain1 = float32(kernel.NextGain(o.count, o.settings.Beta1))
	}
	o.second.begin(!o.fused)
	sums := o.splitter.Run(o.pass)
	if o.fused {
		o.second.adapt(sums)
	}
	o.target = nil
}

func (o *adam) updateBlock(tensor, start, end int) kernel.Sums {
	p, step := &o.parameters[tensor], o.step
	second := o.second.decayOf(tensor)
	step.Gain2, step.PsiKeep, step.PsiGain = second.gain, second.psiKeep, second.psiGain
	if o.settings.AdaptBeta1 {
		step.Gain1 = o.first.decayOf(tensor).gain
		o.first.updatePsi(tensor, start, end)
	}
	m, v, psi := o.first.x[tensor], o.second.x[tensor], o.second.psi[tensor]
	return kernel.ALiSE(p.Value[start:end], p.Gradient[start:end], m[start:end], v[start:end], psi[start:end], &step)
}

func (o *adam) Report() map[string]float64 {
	report := map[string]float64{}
	for i, p := range o.parameters {
		report["beta2/"+p.Name] = o.second.decayOf(i).beta()
		if o.settings.AdaptBeta1 {
			report["beta1/"+p.Name] = o.first.decayOf(i).beta()
		}
	}
	return report
}

func (o *adam) Save() optimizer.State { return optimizer.State(o.state.Save()) }

func (o *adam) Load(state optimizer.State) error {
	if err := o.state.Load(contract.State(state), append([]string{"v/"}, positiveState...)...); err != nil {
		return fmt.Errorf("alise: %w", err)
	}
	for _, d := range slices.Concat(o.first.decays, o.second.decays) {
		d.project()
	}
	return nil
}
