package vekf

import (
	"math"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

const (
	// Labels count as late from this mean age on, in steps.
	leastAge = 5
	// A timescale under fastAges times the age has a lower ceiling: it is gone before an answer can use it.
	fastAges = 2
	// The probe copies the component that remembers about probeAges times the age, and of each tensor the
	// first probeWeights. It is read from firstRead ages after that until lastRead, so on average at the labels' age.
	probeAges, probeWeights = 10, 4096
	firstRead, lastRead     = 0.5, 1.5
	// A regression's ceiling starts at regressionAge/age, and no lower than leastStart as a logarithm. Its
	// errors often come in runs, and a short stream would be over before the votes had shown that.
	regressionAge, leastStart = 2.5, -3
	// ceilingSpeed moves the ceiling's logarithm. The first earlyProbes or so count 1+earlyProbeSpeed times.
	ceilingSpeed, earlyProbeSpeed, earlyProbes = 0.1, 5, 30
	probeDecay                                 = 0.98
	// That logarithm stays above leastLogCeiling, and within headroom of the highest level.
	leastLogCeiling, headroom = -5, 1
)

// lateness tunes the filter to the loss of the answers as they were served, when labels come late.
//
// The levels' own slopes judge them by the very next row. Where errors come in runs, those ask for a
// filter that chases each run, which is over by the time that an answer can use it. The served loss's slope in
// the levels is its gradient times the means as they were when the answer was given. So a probe keeps old
// means, and its product with the served gradient moves a ceiling on all levels.
type lateness struct {
	parameters []optimizer.Parameter
	// means holds each component's means, tensor by tensor.
	means [][][]float32

	// The rest is saved. age is the recent mean age of labels, and probeAge the probe's, both in steps.
	probe             [][]float32
	age, probeAge     *float64
	probes, count     *float64
	slope, slopePower *float64
	logCeiling        *float64
}

func newLateness(f *filter) lateness {
	counts, signed := f.state.Scalars(tunerState+"lateness", 5), f.state.Scalars(contract.Learned+"ceiling", 2)
	l := lateness{
		parameters: f.parameters, means: make([][][]float32, len(f.ladder)),
		age: &counts[0], probeAge: &counts[1], probes: &counts[2], count: &counts[3], slopePower: &counts[4],
		logCeiling: &signed[0], slope: &signed[1],
	}
	for _, p := range f.parameters {
		l.probe = append(l.probe, f.state.Vector(contract.Learned+"probe/"+p.Name, min(len(p.Value), probeWeights)))
		for i := range l.means {
			l.means[i] = append(l.means[i], f.means(i, p))
		}
	}
	return l
}

func (l *lateness) isLate() bool { return *l.age >= leastAge }

// observeAge takes in the age of a step's labels.
func (l *lateness) observeAge(step *optimizer.Step, gain float64) {
	const negligible = 1e-9
	if *l.age += gain * (step.LabelAge - *l.age); *l.age < negligible {
		*l.age = 0
	}
	if *l.count == 0 && step.SquaredError && l.isLate() {
		*l.logCeiling = max(math.Log(regressionAge/max(step.LabelAge, *l.age)), leastStart)
	}
}

// ceiling bounds the logarithm of the level of a timescale, which is given in steps.
func (l *lateness) ceiling(timescale float64) float64 {
	if fast := fastAges * *l.age; timescale < fast {
		return clamp(*l.logCeiling+2*math.Log(timescale/fast), leastLogDrift, mostLogLevel)
	}
	return *l.logCeiling
}

// observe takes in the served gradient, which is the parameters' times scale. It reports whether the probe is spent.
func (l *lateness) observe(scale float64) bool {
	if *l.probeAge++; *l.probeAge > firstRead**l.age {
		var product float64
		for t, probe := range l.probe {
			product += kernel.Dot(probe, l.parameters[t].Gradient)
		}
		if slope := *l.slope + scale*product; contract.Finite(slope) {
			*l.slope = slope
		}
	}
	isEmpty := *l.probes == 0
	return *l.probeAge >= lastRead**l.age || isEmpty && *l.probeAge >= firstRead**l.age/2
}

// renew moves the ceiling against the slope that the probe has shown, and copies a component into the probe.
func (l *lateness) renew(component int, highestLogLevel float64) {
	if *l.slope != 0 {
		b := ballot{gain: kernel.NextGain(l.count, probeDecay), speed: ceilingSpeed * (1 + earlyProbeSpeed/(1+*l.probes/earlyProbes))}
		*l.logCeiling = clamp(*l.logCeiling+b.vote(*l.slope, l.slopePower), leastLogCeiling, max(highestLogLevel+headroom, leastLogCeiling))
	}
	*l.slope, *l.probeAge, *l.probes = 0, 0, *l.probes+1
	for t, probe := range l.probe {
		copy(probe, l.means[component][t])
	}
}
