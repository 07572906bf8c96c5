package vekf

import (
	"math"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

var kernelRules = map[Rule]kernel.KalmanRule{
	Marginal:  kernel.KalmanMarginal,
	Precision: kernel.KalmanPrecision,
	Undamped:  kernel.KalmanUndamped,
}

// perWeight keeps a variance for every component of every weight.
type perWeight struct {
	filter                  *filter
	rule                    kernel.KalmanRule
	tensors                 []kernel.Kalman
	splitter                *kernel.Splitter
	measurePass, updatePass kernel.Pass
	table                   *slopeTable
}

func newPerWeight(f *filter) *perWeight {
	b := &perWeight{filter: f, rule: kernelRules[f.rule], splitter: kernel.NewSplitter(contract.Sizes(f.parameters)...)}
	b.table = newSlopeTable(&f.learner)
	for t := range f.parameters {
		b.tensors = append(b.tensors, b.newTensor(t))
	}
	b.measurePass = func(t, start, end int) (sums kernel.Sums) {
		sums[weightedSum], sums[squaresSum] = b.tensors[t].Measure(start, end)
		return sums
	}
	b.updatePass = func(t, start, end int) kernel.Sums {
		b.tensors[t].Update(start, end, b.table.cleared(t, start))
		return kernel.Sums{}
	}
	return b
}

// newTensor starts every variance at its prior. The last row holds their sum: see [kernel.Kalman].
func (b *perWeight) newTensor(t int) kernel.Kalman {
	f := b.filter
	last := len(f.ladder) - 1
	k := kernel.Kalman{Subweights: f.subweights(f.parameters[t])}
	k.Variance = f.rows(f.parameters[t], func(i int) string {
		if i == last {
			return "variance/total"
		}
		return "variance/" + f.ladder.label(i)
	})
	var whole float32
	for i := range f.ladder {
		prior, _ := f.priorOf(t, i)
		variance := float32(prior)
		if whole += variance; i == last {
			variance = whole
		}
		for j := range k.Value {
			k.Variance[i*k.Stride+j] = variance
		}
	}
	return k
}

func (b *perWeight) measure() []kernel.Sums { return b.splitter.Run(b.measurePass) }

func (b *perWeight) update(o observation) {
	f := b.filter
	step := kernel.KalmanStep{
		Rule:          b.rule,
		GradientScale: float32(o.gradientScale),
		FisherScale:   float32(o.fisherScale),
		Kappa:         float32(min(o.kappa, math.MaxFloat32)),
		Damping:       float32(o.damping()),
	}
	for t := range b.tensors {
		k := &b.tensors[t]
		k.KalmanStep = step
		if o.gradientScale == 0 {
			withoutGradient(&k.Subweights)
		}
		if o.fisher != nil {
			k.Fisher = o.fisher[t]
		}
		for i := range k.Components {
			prior, gain := f.priorOf(t, i)
			k.Components[i] = kernel.Component{
				Leak:  float32(f.decay.leaks[i]),
				Gain:  float32(gain),
				Relax: float32(f.decay.relaxes[i]),
				Prior: float32(prior),
			}
		}
	}
	b.splitter.Run(b.updatePass)
	for t := range b.tensors {
		b.tensors[t].Gradient, b.tensors[t].Fisher = f.parameters[t].Gradient, nil
	}
}

func (b *perWeight) addSlopes(sums []float64, factor float64) { b.table.addTo(sums, factor) }

func (b *perWeight) variances() []float64 {
	sums := make([]float64, len(b.filter.ladder))
	for _, k := range b.tensors {
		for i := range sums {
			for _, variance := range k.Variance[i*k.Stride:][:len(k.Value)] {
				sums[i] += float64(variance)
			}
		}
	}
	last := len(sums) - 1
	for _, sum := range sums[:last] {
		sums[last] = max(sums[last]-sum, 0)
	}
	return sums
}
