package vekf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Scalar is the exact Kalman filter for one number that follows a [Process] and is measured with
// Gaussian noise. With K components it holds K² numbers. It is not safe for concurrent use.
type Scalar struct {
	belief *gaussian
	noise  float64
	// sums is scratch: the covariance of each component with the whole.
	sums []float64
}

// NewScalar returns a filter that expects the process to be in its stationary distribution. The
// noise variance may be 0.
func NewScalar(process Process, noiseVariance float64) (*Scalar, error) {
	if err := cmp.Or(process.check(), contract.NotNegative("the noise variance", noiseVariance)); err != nil {
		return nil, named(err)
	}
	return &Scalar{
		belief: newGaussian(slices.Clone(process.Timescales), slices.Clone(process.Variances)),
		noise:  noiseVariance,
		sums:   make([]float64, len(process.Timescales)),
	}, nil
}

// Advance lets time pass.
func (s *Scalar) Advance(elapsed float64) error {
	if err := checkElapsed(elapsed); err != nil {
		return named(err)
	}
	s.belief.advance(elapsed)
	return nil
}

// Predict returns the mean and variance of a measurement taken now.
func (s *Scalar) Predict() (mean, variance float64) {
	return sum(s.belief.mean), max(sum(s.belief.covariance), 0) + s.noise
}

// Observe takes in a measurement. Without noise, a second measurement at the same instant is an
// error. If it returns an error, nothing has changed.
func (s *Scalar) Observe(y float64) error {
	if !contract.Finite(y) {
		return fmt.Errorf("vekf: the measurement is %v: %w", y, optimizer.ErrNotFinite)
	}
	mean, variance := s.Predict()
	// After an exact measurement the variance is 0 but for rounding.
	if s.noise == 0 && variance <= 1e-14*sum(s.belief.prior) {
		return errors.New("vekf: the value is already known exactly: let time pass, or give a noise variance")
	}
	for i := range s.sums {
		s.sums[i] = sum(s.belief.row(i))
	}
	floats.AddScaled(s.belief.mean, (y-mean)/variance, s.sums)
	for i, a := range s.sums {
		row := s.belief.row(i)
		for k, b := range s.sums {
			row[k] -= a * b / variance
		}
	}
	return nil
}
