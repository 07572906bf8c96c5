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
	// rates is nil unless the settings learn them. learning is off too after loading a run at a fixed rate.
	rates    *rates
	learning bool
	// tables are updated apart from the splitter's pass, while skipping is set.
	tables   []*table
	skipping bool

	splitter *kernel.Splitter
	pass     kernel.Pass
	// step, factor and target come from Prepare.
	step   kernel.AdamStep
	factor float64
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
	if a.LearningRate == 0 && a.RateRule != "" {
		o.rates, o.learning = newRates(a.RateRule, parameters, o.state), true
		o.settings.LearningRate = defaultRate
		o.tables = newTables(o)
	}
	o.chooseSkipping()
	return o
}

func (o *adam) Demands() optimizer.Demands {
	return optimizer.Demands{SecondGradient: o.settings.SecondBatch}
}

func (o *adam) Update(step optimizer.Step) error { return contract.Update(o, step) }

func (o *adam) Prepare(step optimizer.Step) error {
	a := &o.settings
	o.factor = step.RateFactor()
	rate, err := contract.Rate(a.LearningRate, o.factor)
	if err == nil && o.learning {
		_, err = contract.Rate(o.rates.largest(), o.factor)
	}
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
	o.updateTables(sums)
	if o.fused {
		o.second.adapt(sums)
	}
	if o.learning {
		o.rates.adapt(sums, o.factor)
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
	w, g, m, v, psi := p.Value, p.Gradient, o.first.x[tensor], o.second.x[tensor], o.second.psi[tensor]
	if !o.learning {
		return kernel.ALiSE(w[start:end], g[start:end], m[start:end], v[start:end], psi[start:end], &step)
	}
	step.SetRate(o.rates.rate[tensor]*o.factor, o.settings.WeightDecay)
	step.TraceKeep = o.rates.traceKeep
	trace := o.rates.traceOf(tensor, start, end)
	cut := start + len(trace)
	sums := kernel.TracedALiSE(w[start:cut], g[start:], m[start:], v[start:], psi[start:], trace, o.second.target(tensor)[start:], &step)
	if cut < end {
		rest := kernel.ALiSE(w[cut:end], g[cut:], m[cut:], v[cut:], psi[cut:], &step)
		// The traced weights speak for the whole block.
		share := float64(end-start) / float64(len(trace))
		for i := range slopeSum {
			sums[i] += rest[i]
			sums[slopeSum+i] *= share
		}
	}
	return sums
}

func (o *adam) Report() map[string]float64 {
	report := map[string]float64{}
	for i, p := range o.parameters {
		report["beta2/"+p.Name] = o.second.decayOf(i).beta()
		if o.learning {
			report["rate/"+p.Name] = o.rates.rate[i]
		}
		if o.settings.AdaptBeta1 {
			report["beta1/"+p.Name] = o.first.decayOf(i).beta()
		}
	}
	return report
}

func (o *adam) Save() optimizer.State {
	if o.learning {
		return optimizer.State(o.state.Save())
	}
	return optimizer.State(o.state.Fixed())
}

func (o *adam) Load(state optimizer.State) error {
	learning, err := o.state.LoadOptional(contract.State(state), append([]string{"v/", rateState}, positiveState...)...)
	if err != nil {
		return fmt.Errorf("alise: %w", err)
	}
	o.learning = learning
	o.chooseSkipping()
	for _, d := range slices.Concat(o.first.decays, o.second.decays) {
		d.project()
	}
	return nil
}
