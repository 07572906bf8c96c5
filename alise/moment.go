package alise

import (
	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

// moment is one of Adam's two moving averages, with a vector for each parameter. The fused kernel
// updates x. This file holds the learning of the decays, and the passes that only options need.
type moment struct {
	owner   *adam
	name    string
	squared bool
	x       [][]float32

	// The rest is empty while the decay is fixed.
	psi [][]float32
	// sampled says that psi covers only the sampledWeights of each block.
	sampled bool
	// variances is Lambda under the diagonal weighting. It scales as g⁴, which a float32 cannot hold.
	variances [][]float64
	// decays has an entry for each parameter, or one for all.
	decays                    []*decay
	measurePass, variancePass kernel.Pass
}

// decay is a learned decay with its coefficients for the current step.
type decay struct {
	*learner
	gain, psiKeep, psiGain float32
	// adapted says that the learner accepted this step's evidence.
	adapted bool
}

func newMoment(owner *adam, name string, squared bool) *moment {
	m := &moment{owner: owner, name: name, squared: squared}
	for _, p := range owner.parameters {
		m.x = append(m.x, owner.state.Vector(name+"/"+p.Name, len(p.Value)))
	}
	return m
}

func (m *moment) makeAdaptive(bounds box) {
	a, state, total := &m.owner.settings, m.owner.state, 0
	for _, p := range m.owner.parameters {
		suffix, size := "/"+m.name+"/"+p.Name, len(p.Value)
		psiSize := size
		if m.sampled {
			psiSize = sampleSize(size)
		}
		m.psi = append(m.psi, state.Vector("psi"+suffix, psiSize))
		if a.Weighting == WeightingDiagonal {
			m.variances = append(m.variances, state.Scalars("variances"+suffix, size))
		}
		if !a.Global {
			m.decays = append(m.decays, &decay{learner: newLearner(&a.Adaptation, bounds, size, state, suffix)})
		}
		total += size
	}
	if a.Global {
		m.decays = []*decay{{learner: newLearner(&a.Adaptation, bounds, total, state, "/"+m.name)}}
	}
	m.measurePass, m.variancePass = m.measure, m.updateVariances
}

// withoutSamples replaces each sampled psi in saved with a whole one, which starts afresh.
func (m *moment) withoutSamples(saved contract.State) contract.State {
	for _, p := range m.owner.parameters {
		name, size := "psi/"+m.name+"/"+p.Name, len(p.Value)
		if psi := saved.Float32[name]; size > sampledWeights && len(psi) == sampleSize(size) {
			saved.Vector(name, size)
		}
	}
	return saved
}

func (m *moment) decayOf(tensor int) *decay { return m.decays[min(tensor, len(m.decays)-1)] }

// begin sets the step's gains. If learnNow is set, it also learns in passes of its own: before it
// sets the gains or, with Lag, after.
func (m *moment) begin(learnNow bool) {
	for _, d := range m.decays {
		*d.steps++
	}
	lag := m.owner.settings.Lag
	if learnNow && !lag {
		m.learn()
	}
	for _, d := range m.decays {
		gain, psiKeep, psiGain := d.nextGains(d.theta[0])
		d.gain, d.psiKeep, d.psiGain = float32(gain), float32(psiKeep), float32(psiGain)
	}
	if learnNow && lag {
		m.learn()
	}
}

func (m *moment) learn() {
	m.adapt(m.owner.splitter.Run(m.measurePass))
	if m.variances != nil {
		m.owner.splitter.Run(m.variancePass)
	}
}

// adapt moves each decay by the sums of its tensors.
func (m *moment) adapt(sums []kernel.Sums) {
	for _, d := range m.decays {
		d.evidence.slope[0], d.evidence.curvature[0], d.evidence.squaredError = 0, 0, 0
	}
	for tensor, sum := range sums {
		ev := &m.decayOf(tensor).evidence
		ev.slope[0] += sum[0]
		ev.curvature[0] += sum[1]
		ev.squaredError += sum[2]
	}
	for _, d := range m.decays {
		// Nothing was predicted before the first gradient.
		d.adapted = *d.steps > 1 && d.adapt()
	}
}

// measure returns the evidence in the order of [kernel.ALiSE].
func (m *moment) measure(tensor, start, end int) kernel.Sums {
	target, x, sensitivity := m.target(tensor), m.x[tensor], m.psi[tensor]
	var slope, curvature, squaredError float64
	for i := start; i < end; i++ {
		e, psi := float64(m.gap(target[i], x[i])), float64(sensitivity[i])
		weighted := psi
		if m.variances != nil {
			weighted *= inverse(m.variances[tensor][i])
		}
		slope += float64(weighted * e)
		curvature += float64(weighted * psi)
		squaredError += e * e
	}
	return kernel.Sums{slope, curvature, squaredError}
}

func (m *moment) updateVariances(tensor, start, end int) kernel.Sums {
	if d := m.decayOf(tensor); d.adapted {
		target, x, variances, gain := m.target(tensor), m.x[tensor], m.variances[tensor], 1 / *d.errorCount
		for i := start; i < end; i++ {
			e := float64(m.gap(target[i], x[i]))
			variances[i] = flush(variances[i] + float64(gain*(e*e-variances[i])))
		}
	}
	return kernel.Sums{}
}

// updatePsi does for the first moment what the kernel does for the second. It needs the old x.
func (m *moment) updatePsi(tensor, start, end int) {
	d, g, x, psi := m.decayOf(tensor), m.owner.parameters[tensor].Gradient, m.x[tensor], m.psi[tensor]
	for i := start; i < end; i++ {
		psi[i] = kernel.Flush(float32(d.psiKeep*psi[i]) + float32(d.psiGain*m.gap(g[i], x[i])))
	}
}

// target returns the gradient that the moment tries to predict.
func (m *moment) target(tensor int) []float32 {
	if m.owner.settings.SecondBatch {
		return m.owner.target[tensor]
	}
	return m.owner.parameters[tensor].Gradient
}

// gap returns the observation that gradient g makes, less the estimate x.
func (m *moment) gap(g, x float32) float32 {
	g = kernel.FlushGradient(g)
	if m.squared {
		return float32(g*g) - x
	}
	return g - x
}
