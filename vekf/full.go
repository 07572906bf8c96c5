package vekf

import (
	"cmp"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Full is the extended Kalman filter with a dense covariance over every component of every weight.
// For linear regression with the right variances it is the best possible learner. It is for small
// models: with K components and P weights it holds (KP)² float64 values, and an update does that
// much work for each row of [optimizer.Step.FisherFactor].
type Full struct {
	// Timescales, StaticVariance, DriftVariance and NoiseVariance are as in [Variational], and have
	// the same defaults.
	Timescales     []float64
	StaticVariance float64
	DriftVariance  float64
	NoiseVariance  float64
	// MaxBytes is the largest state that New allocates. The default is 1 GiB, or 1,930 weights.
	// Above 64 GiB it counts as that.
	MaxBytes int64
}

// DefaultFull returns the default settings.
func DefaultFull() Full {
	v := Default()
	return Full{v.Timescales, v.StaticVariance, v.DriftVariance, v.NoiseVariance, 1 << 30}
}

// StateBytes returns about how much memory the optimizer needs for so many weights, or
// [math.MaxInt64] if that is more.
func (f Full) StateBytes(weights int) int64 {
	if bytes := f.stateBytes(weights); bytes < math.MaxInt64 {
		return int64(bytes)
	}
	return math.MaxInt64
}

func (f Full) stateBytes(weights int) float64 {
	size := float64(components(f.Timescales, f.DriftVariance)) * float64(weights)
	return 8 * size * (size + 1)
}

// New implements [optimizer.Method]. Every parameter needs its FanIn. The optimizer is also an
// [optimizer.Clock], [optimizer.Demander] and [optimizer.Reporter].
func (f Full) New(parameters []optimizer.Parameter) (optimizer.Optimizer, error) {
	p, err := newPrior(f.Timescales, f.StaticVariance, f.DriftVariance, f.NoiseVariance)
	if err != nil {
		return nil, named(err)
	}
	k := &fullFilter{prior: p}
	for _, parameter := range parameters {
		k.weights += len(parameter.Value)
	}
	limit := float64(min(f.MaxBytes, 64<<30, math.MaxInt))
	if bytes := f.stateBytes(k.weights); bytes > limit {
		return nil, fmt.Errorf("vekf: the full EKF would need %s for %d weights, and its limit is %s: "+
			"train fewer weights, or use the variational EKF", byteCount(bytes), k.weights, byteCount(limit))
	}
	if k.learner, err = newLearner("full_ekf", p.ladder, parameters); err != nil {
		return nil, named(err)
	}
	if k.fanIns, err = k.keepFanIns(p); err != nil {
		return nil, named(err)
	}
	k.start()
	return k, nil
}

func byteCount(bytes float64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}
	for len(units) > 1 && bytes >= 1024 {
		bytes, units = bytes/1024, units[1:]
	}
	return fmt.Sprintf("%.4g %s", bytes, units[0])
}

// fullFilter orders its state by component, then by parameter, then by element.
type fullFilter struct {
	learner
	prior   prior
	fanIns  []float64
	weights int
	belief  *gaussian
	// The rest is scratch, kept from step to step.
	factor, cross, innovation, gradient []float64
}

func (k *fullFilter) start() {
	k.belief = newGaussian(k.ladder, k.priorVariances())
	k.state.Float64["mean"], k.state.Float64["covariance"] = k.belief.mean, k.belief.covariance
	static := k.belief.mean[:0]
	for _, p := range k.parameters {
		static = appendScaled(static, p.Value, 1)
	}
}

func (k *fullFilter) priorVariances() (variances []float64) {
	for _, variance := range k.prior.variances {
		for t, p := range k.parameters {
			for range p.Value {
				variances = append(variances, variance/k.fanIns[t])
			}
		}
	}
	return variances
}

func (k *fullFilter) Load(state optimizer.State) error {
	if err := k.learner.Load(state); err != nil {
		return err
	}
	k.belief.prior = k.priorVariances()
	return nil
}

func (k *fullFilter) Update(step optimizer.Step) error {
	e, err := readStep(step, k.prior.noise)
	if err = cmp.Or(err, contract.CheckFinite(k.parameters, step.Loss, step.GradientNorm)); err != nil {
		return named(err)
	}
	if k.weights == 0 {
		return nil
	}
	factor, err := k.readFactor(step.FisherFactor, math.Sqrt(e.weight*e.fisherScale))
	if err == nil {
		err = k.shrinkCovariance(factor)
	}
	if err != nil {
		return named(err)
	}
	k.moveMeans(e.weight * e.scale)
	k.advance(step.Elapsed)
	return nil
}

func (k *fullFilter) Advance(elapsed float64) error {
	if err := checkElapsed(elapsed); err != nil || elapsed == 0 {
		return named(err)
	}
	k.advance(elapsed)
	return nil
}

// advance lets time pass and rebuilds the weights.
func (k *fullFilter) advance(elapsed float64) {
	if elapsed > 0 {
		k.belief.advance(elapsed)
	}
	at := 0
	for _, p := range k.parameters {
		for j := range p.Value {
			var value float64
			for i := range k.ladder {
				value += k.belief.mean[i*k.weights+at]
			}
			p.Value[j] = float32(value)
			at++
		}
	}
}

func (k *fullFilter) Demands() optimizer.Demands { return optimizer.Demands{FisherFactor: true} }

// Report gives each timescale's share of the variance.
func (k *fullFilter) Report() map[string]float64 {
	sums := make([]float64, len(k.ladder))
	for i := range k.belief.mean {
		sums[i/k.weights] += k.belief.row(i)[i]
	}
	return k.ladder.shares(sums)
}
