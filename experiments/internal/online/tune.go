// Package online is what the multiscale EKF's experiments share: their models, the rival
// optimizers, and a fair way to tune those.
package online

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// FirstTuningSeed keeps tuning apart from the reported runs, whose seeds count from 0.
const FirstTuningSeed = 100

// maxMoves ends a search that keeps improving, as when the best rate is 0.
const maxMoves = 12

// Knob is a setting that is tuned on the grid Start·Factorⁿ.
type Knob struct {
	Name          string
	Start, Factor float64
}

// Tune walks the grid until no neighbour has a lower mean cost on the tuning seeds, so the result
// is not at the edge of the values tried. With no seeds, it returns the starting values.
func Tune(knobs []Knob, seeds int, cost func(values []float64, seed int) (float64, error)) ([]float64, error) {
	s := search{knobs: knobs, seeds: seeds, cost: cost, tried: map[string]bool{}, lowest: math.Inf(1)}
	s.best = make([]int, len(knobs))
	if len(knobs) == 0 || seeds == 0 {
		return s.values(s.best), nil
	}
	err := s.try(s.best)
	for range maxMoves {
		before := s.best
		for k := range knobs {
			for _, direction := range []int{-1, 1} {
				neighbour := slices.Clone(s.best)
				if neighbour[k] += direction; err == nil {
					err = s.try(neighbour)
				}
			}
		}
		if err != nil || slices.Equal(before, s.best) {
			return s.values(s.best), err
		}
	}
	return nil, fmt.Errorf("tuning had not settled at %s", Describe(knobs, s.values(s.best)))
}

type search struct {
	knobs  []Knob
	seeds  int
	cost   func(values []float64, seed int) (float64, error)
	tried  map[string]bool
	best   []int
	lowest float64
}

func (s *search) values(point []int) (values []float64) {
	for k, knob := range s.knobs {
		values = append(values, knob.Start*math.Pow(knob.Factor, float64(point[k])))
	}
	return values
}

func (s *search) try(point []int) error {
	if s.tried[fmt.Sprint(point)] {
		return nil
	}
	s.tried[fmt.Sprint(point)] = true
	var costs lab.Samples
	for seed := range s.seeds {
		cost, err := s.cost(s.values(point), FirstTuningSeed+seed)
		if errors.Is(err, optimizer.ErrNotFinite) {
			return nil
		}
		if err != nil {
			return err
		}
		costs = append(costs, cost)
	}
	if costs.Mean() < s.lowest {
		s.best, s.lowest = point, costs.Mean()
	}
	return nil
}

// Describe lists tuned values, as in "rate 0.01, exponent 0.5".
func Describe(knobs []Knob, values []float64) string {
	var parts []string
	for k, knob := range knobs {
		parts = append(parts, fmt.Sprintf("%s %.3g", knob.Name, values[k]))
	}
	return strings.Join(parts, ", ")
}
