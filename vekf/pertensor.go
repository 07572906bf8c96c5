package vekf

import (
	"github.com/onnxtrain/onnxtrain/internal/kernel"
)

// perTensor keeps one variance for each component of a tensor, which all of its weights share.
type perTensor struct {
	filter *filter
	means  *descent
	// shared holds each tensor's variances.
	shared      [][]float64
	sums        []kernel.Sums
	measurePass kernel.Pass
	// dampedScale turned the last gradient into the damped one.
	dampedScale float64
}

func newPerTensor(f *filter) *perTensor {
	b := &perTensor{filter: f, means: newDescent(&f.learner), sums: make([]kernel.Sums, len(f.parameters))}
	for t, p := range f.parameters {
		variances := f.state.Scalars("variance/"+p.Name, len(f.ladder))
		for i := range variances {
			variances[i], _ = f.priorOf(t, i)
		}
		b.shared = append(b.shared, variances)
	}
	b.measurePass = func(t, start, end int) kernel.Sums {
		return kernel.Sums{squaresSum: kernel.SumSquares(f.parameters[t].Gradient[start:end])}
	}
	return b
}

func (b *perTensor) measure() []kernel.Sums {
	for t, sums := range b.means.splitter.Run(b.measurePass) {
		b.sums[t] = kernel.Sums{weightedSum: sum(b.shared[t]) * sums[squaresSum], squaresSum: sums[squaresSum]}
	}
	return b.sums
}

func (b *perTensor) update(o observation) {
	f := b.filter
	for t, variances := range b.shared {
		fisher, whole := b.meanFisher(t, o), sum(variances)
		for i, before := range variances {
			gain, after := before, before/(1+float64(before*fisher))
			switch f.rule {
			case Marginal:
				after = float64(before * (1 - before*fisher/(1+max(o.kappa, float64(whole*fisher)))))
			case Undamped:
				gain = after
			}
			prior, priorGain := f.priorOf(t, i)
			after = float64(after * priorGain)
			variances[i] = after + float64(f.decay.relaxes[i]*(prior-after))
			b.means.tensors[t].Components[i] = kernel.Component{
				Leak: float32(f.decay.leaks[i]),
				Gain: float32(gain * o.gradientScale * o.damping()),
			}
		}
	}
	b.dampedScale = o.gradientScale * o.damping()
	b.means.run(o.gradientScale != 0)
}

func (b *perTensor) addSlopes(sums []float64, factor float64) {
	b.means.slopes.addTo(sums, factor*b.dampedScale)
}

func (b *perTensor) meanFisher(t int, o observation) float64 {
	size := float64(len(b.filter.parameters[t].Value))
	switch {
	case o.gradientScale == 0 || size == 0:
		return 0
	case o.fisher != nil:
		return o.fisherScale * sum(o.fisher[t]) / size
	default:
		return o.fisherScale * o.gradientScale * o.gradientScale * b.sums[t][squaresSum] / size
	}
}

func (b *perTensor) variances() []float64 {
	sums := make([]float64, len(b.filter.ladder))
	for t, variances := range b.shared {
		for i, variance := range variances {
			sums[i] += variance * float64(len(b.filter.parameters[t].Value))
		}
	}
	return sums
}
