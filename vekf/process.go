package vekf

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

// Process describes a sum of independent Ornstein-Uhlenbeck processes with mean 0.
type Process struct {
	// Timescales holds the time in which each component decays by a factor of e. A component with
	// an infinite timescale never changes.
	Timescales []float64
	// Variances holds each component's stationary variance.
	Variances []float64
}

// Pink returns a process with a 1/f spectrum and the given total variance: equal components at the
// timescales 2, 4, ... 2^octaves.
func Pink(variance float64, octaves int) Process {
	var p Process
	for octave := 1; octave <= octaves; octave++ {
		p.Timescales = append(p.Timescales, math.Ldexp(1, octave))
		p.Variances = append(p.Variances, variance/float64(octaves))
	}
	return p
}

func (p Process) check() error {
	if len(p.Timescales) == 0 || len(p.Timescales) > maxTimescales || len(p.Variances) != len(p.Timescales) {
		return fmt.Errorf("a process needs 1 to %d timescales and a variance for each, got %d and %d",
			maxTimescales, len(p.Timescales), len(p.Variances))
	}
	for i, tau := range p.Timescales {
		if !(tau > 0) || !(p.Variances[i] >= 0) || !contract.Finite(p.Variances[i]) {
			return fmt.Errorf("component %d needs a timescale above 0 and a finite variance of at least 0, "+
				"got %v and %v", i, tau, p.Variances[i])
		}
	}
	return nil
}

// Generator draws one path of a [Process]. It is not safe for concurrent use.
type Generator struct {
	process Process
	random  *rand.Rand
	values  []float64
	// Steps are usually of one length, so the last step's coefficients are kept.
	elapsed      float64
	leaks, kicks []float64
}

// NewGenerator starts a path in the process's stationary distribution. Generators may share a source.
func NewGenerator(process Process, source rand.Source) (*Generator, error) {
	if err := process.check(); err != nil {
		return nil, named(err)
	}
	if source == nil {
		return nil, errors.New("vekf: a generator needs a source of random numbers, such as rand.NewPCG")
	}
	g := &Generator{
		process: Process{slices.Clone(process.Timescales), slices.Clone(process.Variances)},
		random:  rand.New(source),
		leaks:   make([]float64, len(process.Timescales)),
		kicks:   make([]float64, len(process.Timescales)),
	}
	for _, variance := range process.Variances {
		g.values = append(g.values, math.Sqrt(variance)*g.random.NormFloat64())
	}
	return g, nil
}

// Value returns the path's present value.
func (g *Generator) Value() float64 { return sum(g.values) }

// Advance lets time pass. The draw is exact for a step of any length.
func (g *Generator) Advance(elapsed float64) error {
	if err := checkElapsed(elapsed); err != nil {
		return named(err)
	}
	if elapsed != g.elapsed {
		g.elapsed = elapsed
		for i, tau := range g.process.Timescales {
			g.leaks[i] = leak(elapsed, tau)
			g.kicks[i] = math.Sqrt(g.process.Variances[i] * leak(2*elapsed, tau))
		}
	}
	for i, value := range g.values {
		g.values[i] += g.kicks[i]*g.random.NormFloat64() - g.leaks[i]*value
	}
	return nil
}
