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
	// rates is nil at a fixed rate. traces then is too.
	rates  *rates
	traces [][]float32
	// tables are updated apart from the splitter's pass, while skipping is set.
	tables   []*table
	skipping bool

	splitter *kernel.Splitter
	pass     kernel.Pass
	// These come from Prepare.
	step   kernel.AdamStep
	pace   pace
	target [][]float32
}

// newAdam keeps to a fixed rate unless learn is set, whatever the settings ask for.
func newAdam(a Adam, parameters []optimizer.Parameter, learn bool) *adam {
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
	o.second.sampled = learn && o.fused
	o.second.makeAdaptive(decayBox(a.Beta2, low, high))
	if a.AdaptBeta1 {
		o.first.makeAdaptive(decayBox(a.Beta1, 0, beta1Max))
	} else {
		o.count = &o.state.Scalars("counts/m", 1)[0]
	}
	if learn {
		o.rates, o.tables = newRates(a.RateRule, parameters, o.state), newTables(o)
		for _, p := range parameters {
			o.traces = append(o.traces, o.state.Vector(contract.Learned+"trace/"+p.Name, sampleSize(len(p.Value))))
		}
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
	rate := a.fixedRate()
	if o.rates == nil {
		o.pace = pace{factor: step.RateFactor()}
	} else {
		rate, o.pace = o.rates.largest(), paceOf(&step)
	}
	rate, err := contract.Rate(rate, o.pace.factor)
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
	if o.rates != nil {
		o.rates.adapt(sums, &o.pace)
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
	if o.rates == nil {
		return kernel.ALiSE(w[start:end], g[start:end], m[start:end], v[start:end], psi[start:end], &step)
	}
	step.SetRate(o.rates.rate[tensor]*o.pace.factor, o.settings.WeightDecay)
	step.Lead, step.TraceKeep = float32(o.pace.lead)*(1-step.Gain1), o.rates.traceKeep
	sample, cut := sampleSize(start), min(start+sampledWeights, end)
	if o.second.sampled {
		psi = psi[sample:]
	} else {
		psi = psi[start:]
	}
	sums := kernel.TracedALiSE(w[start:cut], g[start:], m[start:], v[start:], psi, o.traces[tensor][sample:], o.second.target(tensor)[start:], &step)
	if cut == end {
		return sums
	}
	if o.second.sampled {
		kernel.AdamW(w[cut:end], g[cut:], m[cut:], v[cut:], &step)
	} else { // The decay then has its evidence from a pass of its own.
		kernel.ALiSE(w[cut:end], g[cut:], m[cut:], v[cut:], psi[sampledWeights:], &step)
	}
	// The sample speaks for the whole block.
	for i := range sums {
		sums[i] *= float64(end-start) / sampledWeights
	}
	return sums
}

func (o *adam) Report() map[string]float64 {
	report := map[string]float64{}
	for i, p := range o.parameters {
		report["beta2/"+p.Name] = o.second.decayOf(i).beta()
		if o.rates != nil {
			report["rate/"+p.Name] = o.rates.rate[i]
		}
		if o.settings.AdaptBeta1 {
			report["beta1/"+p.Name] = o.first.decayOf(i).beta()
		}
	}
	return report
}

func (o *adam) Save() optimizer.State { return optimizer.State(o.state.Save()) }

// Load goes on learning the rates only if the settings and the saved run both do.
func (o *adam) Load(state optimizer.State) error {
	saved, next := contract.State(state), o
	learn := o.settings.learnsRate() && saved.Float64[growthState] != nil
	if learn != (o.rates != nil) {
		next = newAdam(o.settings, o.parameters, learn)
	}
	if !learn {
		saved = next.second.withoutSamples(saved.Fixed())
	}
	if err := next.state.Load(saved, append([]string{"v/", rateState}, positiveState...)...); err != nil {
		return fmt.Errorf("alise: %w", err)
	}
	*o = *next
	o.pass, o.first.owner, o.second.owner = o.updateBlock, o, o
	for _, d := range slices.Concat(o.first.decays, o.second.decays) {
		d.project()
	}
	if learn {
		o.rates.project()
	}
	return nil
}
