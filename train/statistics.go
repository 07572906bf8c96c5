package train

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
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

// statisticSet holds a trainer's statistics. They join it as steps and checkpoints name them.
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

// resolveAll returns a graph's statistics, and adds those that the set lacks.
func (set *statisticSet) resolveAll(described []graph.Statistic) (resolved []*statistic, err error) {
	for i := range described {
		s := set.find(i, described[i].Name)
		if s == nil {
			if s, err = set.start(described[i]); err != nil {
				return nil, err
			}
			set.lock.Lock()
			set.list = append(set.list, s)
			set.lock.Unlock()
		}
		resolved = append(resolved, s)
	}
	return resolved, nil
}

// find looks first at the place that a statistic has in its graph, which is nearly always right.
func (set *statisticSet) find(place int, name string) *statistic {
	list := set.all()
	if place >= len(list) || list[place].name != name {
		if place = slices.IndexFunc(list, func(s *statistic) bool { return s.name == name }); place < 0 {
			return nil
		}
	}
	return list[place]
}

// value returns a statistic's estimate, or its first value if no step has needed it yet.
func (set *statisticSet) value(place int, described graph.Statistic) ([]float32, error) {
	if s := set.find(place, described.Name); s != nil {
		return s.value, nil
	}
	value, _, err := set.firstValue(described)
	return value, err
}

// firstValue may return the model's own memory.
func (set *statisticSet) firstValue(described graph.Statistic) (value []float32, shape []int, err error) {
	if _, tracked := set.config.Tracked[described.Name]; tracked {
		if err := checkSize(fmt.Sprintf("the tracked input %q", described.Name), 4, described.Shape...); err != nil {
			return nil, nil, invalidConfig(err)
		}
		return make([]float32, tensor.Elements(described.Shape)), described.Shape, nil
	}
	stored, err := set.model.Value(described.Name)
	if err != nil {
		return nil, nil, err
	}
	return stored.Float32s(), stored.Shape(), nil
}

// start returns a statistic as it is before the first step.
func (set *statisticSet) start(described graph.Statistic) (*statistic, error) {
	value, shape, err := set.firstValue(described)
	if err != nil {
		return nil, err
	}
	s := &statistic{name: described.Name, shape: shape, value: slices.Clone(value), decay: described.Decay}
	s.observed = make([]float32, len(s.value))
	if set.config.Estimator != nil && set.config.Optimizer != nil {
		if s.estimator, err = set.config.Estimator(s.name, len(s.value)); err != nil {
			return nil, invalidConfig(fmt.Errorf("the estimator for %q: %w", s.name, err))
		}
	}
	return s, nil
}

func (e *executor) stageObservations(examples float64) {
	for i, described := range e.plan.Statistics {
		if described.Observation != "" {
			s := e.statistics[i]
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
