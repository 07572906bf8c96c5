package train

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// statistic is a value that the graph observes and Go estimates.
type statistic struct {
	name  string
	shape []int
	value []float32
	// With no estimator, value is a moving average that keeps decay of itself at each step.
	estimator optimizer.Estimator
	decay     float64

	// observed is the sum of this update's observations, each times its number of examples.
	observed []float32
	weight   float64
}

// statisticSet holds a trainer's statistics. They join it as graphs and checkpoints name them.
type statisticSet struct {
	model  *graph.Model
	config Config

	// The lock guards the list, which only grows. The trainer's locks guard the statistics.
	lock sync.Mutex
	list []*statistic
}

func (set *statisticSet) all() []*statistic {
	set.lock.Lock()
	defer set.lock.Unlock()
	return set.list
}

func (set *statisticSet) resolve(described graph.Statistic) (*statistic, error) {
	set.lock.Lock()
	defer set.lock.Unlock()
	for _, s := range set.list {
		if s.name == described.Name {
			return s, nil
		}
	}
	s, err := set.start(described)
	if err != nil {
		return nil, err
	}
	set.list = append(set.list, s)
	return s, nil
}

// start returns a statistic as it is before the first step.
func (set *statisticSet) start(described graph.Statistic) (*statistic, error) {
	s := &statistic{name: described.Name, shape: described.Shape, decay: described.Decay}
	if _, tracked := set.config.Tracked[s.name]; tracked {
		if err := checkSize(fmt.Sprintf("the tracked input %q", s.name), 4, s.shape...); err != nil {
			return nil, invalidConfig(err)
		}
		s.value = make([]float32, product(s.shape))
	} else {
		stored, err := set.model.Value(s.name)
		if err != nil {
			return nil, err
		}
		s.shape, s.value = stored.Shape(), slices.Clone(stored.Float32s())
	}
	s.observed = make([]float32, len(s.value))
	if set.config.Estimator != nil && set.config.Optimizer != nil {
		var err error
		if s.estimator, err = set.config.Estimator(s.name, len(s.value)); err != nil {
			return nil, invalidConfig(fmt.Errorf("the estimator for %q: %w", s.name, err))
		}
	}
	return s, nil
}

func (p *plan) stageObservations(e *executor, examples float64) {
	for i, described := range p.Statistics {
		if described.Observation != "" {
			s := p.statistics[i]
			kernel.AddScaled(s.observed, e.output(described.Observation).Float32s(), float32(examples))
			s.weight += examples
		}
	}
}

// longestAverage is the number of steps after which a plain average starts to forget, since the
// weights that gave its first observations are long gone.
const longestAverage = 100

// rate returns the weight of the observation of a step, which is counted from 1.
func (s *statistic) rate(step int64) float32 {
	if s.decay == 1 {
		return 1 / float32(min(step, longestAverage))
	}
	return float32(1 - s.decay)
}

func (set *statisticSet) commit(step int64) error {
	var failures error
	for _, s := range set.all() {
		if s.weight == 0 {
			continue
		}
		kernel.Scale(s.observed, float32(1/s.weight))
		if s.estimator == nil {
			rate := s.rate(step)
			for i, observed := range s.observed {
				s.value[i] += float32(rate * (observed - s.value[i]))
			}
		} else if err := s.estimator.Observe(s.observed); err == nil {
			copy(s.value, s.estimator.Estimate())
		} else {
			failures = errors.Join(failures, fmt.Errorf("train: the weights were updated, but the estimator of %q failed: %w", s.name, err))
		}
	}
	return failures
}

func (set *statisticSet) discard() {
	for _, s := range set.all() {
		clear(s.observed)
		s.weight = 0
	}
}
