package vekf

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// learner holds what all the multiscale optimizers have.
type learner struct {
	parameters []optimizer.Parameter
	ladder     ladder
	state      contract.State
}

func newLearner(method string, l ladder, parameters []optimizer.Parameter) (learner, error) {
	timescales := slices.Clone(l[1:])
	slices.Reverse(timescales)
	return learner{
		parameters: slices.Clone(parameters),
		ladder:     l,
		state:      contract.NewState(fmt.Sprintf("%s %v", method, timescales)),
	}, contract.CheckParameters(parameters)
}

func (l *learner) Save() optimizer.State { return optimizer.State(l.state.Save()) }

func (l *learner) Load(state optimizer.State) error {
	_, err := l.load(state)
	return err
}

// load reports whether a tuner's state was loaded too.
func (l *learner) load(state optimizer.State) (tuned bool, err error) {
	if slices.ContainsFunc(state.Float64["fan_in"], func(fanIn float64) bool { return fanIn <= 0 }) {
		return false, named(fmt.Errorf("%w: it holds a fan-in that is not above 0", optimizer.ErrStateMismatch))
	}
	tuned, err = l.state.LoadOptional(contract.State(state), "variance/", tunerState)
	return tuned, named(err)
}

// keepFanIns puts the fan-ins into the state and returns them. A convolution's depends on the size
// of the first batch, which after a restart is another batch.
func (l *learner) keepFanIns(p prior) ([]float64, error) {
	fanIns := l.state.Scalars("fan_in", len(l.parameters))
	for t, parameter := range l.parameters {
		if err := contract.Positive(fmt.Sprintf("the fan-in of %q", parameter.Name), parameter.FanIn); err != nil {
			return nil, err
		}
		if variance := slices.Max(p.variances) / parameter.FanIn; variance > maxVariance {
			return nil, fmt.Errorf("%q would start with a variance of %.3g, and the limit is %g",
				parameter.Name, variance, maxVariance)
		}
		fanIns[t] = parameter.FanIn
	}
	return fanIns, nil
}

// rows adds a row for each of a parameter's components to the state, and returns their memory.
func (l *learner) rows(p optimizer.Parameter, name func(component int) string) []float32 {
	stride := kernel.RowStride(len(p.Value))
	memory := make([]float32, len(l.ladder)*stride)
	for i := range l.ladder {
		l.state.Float32[name(i)+"/"+p.Name] = memory[i*stride:][:len(p.Value):len(p.Value)]
	}
	return memory
}

// subweights splits a parameter into components. The static one starts at its value.
func (l *learner) subweights(p optimizer.Parameter) kernel.Subweights {
	mean := l.rows(p, func(i int) string { return "mean/" + l.ladder.label(i) })
	copy(mean, p.Value)
	return kernel.Subweights{
		Value:      p.Value,
		Gradient:   p.Gradient,
		Mean:       mean,
		Stride:     kernel.RowStride(len(p.Value)),
		Components: make([]kernel.Component, len(l.ladder)),
	}
}

// means returns one component of a parameter.
func (l *learner) means(component int, p optimizer.Parameter) []float32 {
	return l.state.Float32["mean/"+l.ladder.label(component)+"/"+p.Name]
}

// withoutGradient prepares a tensor for a pass that only lets time go by. Such a pass multiplies the
// gradient by 0, and the real one may hold NaN, so the static means stand in for it.
func withoutGradient(s *kernel.Subweights) { s.Gradient = s.Mean[:len(s.Value)] }

// decay holds what a length of time does to each component.
type decay struct {
	ladder  ladder
	elapsed float64
	// leaks is the part of each mean that is lost, and relaxes the part of each variance's way back
	// to its prior.
	leaks, relaxes []float64
}

func newDecay(l ladder) decay {
	return decay{ladder: l, leaks: make([]float64, len(l)), relaxes: make([]float64, len(l))}
}

// set does nothing if the time is the same as before, which it usually is.
func (d *decay) set(elapsed float64) {
	if elapsed == d.elapsed {
		return
	}
	d.elapsed = elapsed
	for i, tau := range d.ladder {
		d.leaks[i], d.relaxes[i] = leak(elapsed, tau), leak(2*elapsed, tau)
	}
}

// descent updates tensors whose weights all move at the same rates.
type descent struct {
	parameters []optimizer.Parameter
	tensors    []kernel.Subweights
	splitter   *kernel.Splitter
	slopes     *slopeTable
	pass       kernel.Pass
}

func newDescent(l *learner) *descent {
	d := &descent{parameters: l.parameters, splitter: kernel.NewSplitter(contract.Sizes(l.parameters)...)}
	for _, p := range l.parameters {
		d.tensors = append(d.tensors, l.subweights(p))
	}
	d.slopes = newSlopeTable(l)
	d.pass = func(t, start, end int) kernel.Sums {
		d.tensors[t].Descend(start, end, d.slopes.cleared(t, start))
		return kernel.Sums{}
	}
	return d
}

// run applies the tensors' components. Without a gradient, their rates must be 0.
func (d *descent) run(hasGradient bool) {
	for t := range d.tensors {
		if d.tensors[t].Gradient = d.parameters[t].Gradient; !hasGradient {
			withoutGradient(&d.tensors[t])
		}
	}
	d.splitter.Run(d.pass)
}
