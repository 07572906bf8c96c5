package alise

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

// Linear is the settings of the general recursion x' = A(theta)·x + B(theta)·y, which starts from
// x = 0. Each observation solves a d by d system for d parameters.
type Linear struct {
	// Theta holds the d starting values, and Min and Max their bounds, which must keep A stable.
	Theta, Min, Max []float64
	// Model returns the coefficients at theta, and their derivatives by each of its d elements. It
	// must not keep or change theta. It may reuse its matrices from call to call.
	Model func(theta []float64) (value Coefficients, derivatives []Coefficients)
	Adaptation
}

// Coefficients are the matrices of a [Linear] recursion. Each is square with one row per element of
// the statistic, or 1 by 1 for a multiple of the identity, or nil for zero.
type Coefficients struct {
	A, B mat.Matrix
}

// DefaultLinear returns settings that lack only the model and its parameters. MaxGain is 0.01 and
// MaxStep 0.05, which suit a theta that holds raw coefficients.
func DefaultLinear() Linear {
	l := Linear{Adaptation: defaultAdaptation()}
	l.MaxGain, l.MaxStep = 0.01, 0.05
	return l
}

// New returns an estimator of a statistic with size elements, of which there must be at least one.
func (l Linear) New(size int) (*Estimator, error) {
	if err := cmp.Or(contract.Positive("the size", float64(size)), l.check()); err != nil {
		return nil, fmt.Errorf("alise: %w", err)
	}
	bounds := box{start: slices.Clone(l.Theta), low: slices.Clone(l.Min), high: slices.Clone(l.Max)}
	r := linear{model: l.Model, sum: mat.NewVecDense(size, nil), term: mat.NewVecDense(size, nil)}
	e := newEstimator("alise-linear", l.Adaptation, bounds, r, size)
	if _, _, err := r.coefficients(e.learner.theta); err != nil {
		return nil, err
	}
	return e, nil
}

func (l Linear) check() error {
	if l.Model == nil {
		return errors.New("the linear recursion has no Model")
	}
	if d := len(l.Theta); d == 0 || len(l.Min) != d || len(l.Max) != d {
		return fmt.Errorf("the lengths of Theta, Min and Max are %d, %d and %d, want them equal and above 0",
			d, len(l.Min), len(l.Max))
	}
	for j, theta := range l.Theta {
		if !contract.Finite(min(max(theta, l.Min[j]), l.Max[j])) || l.Min[j] > l.Max[j] {
			return fmt.Errorf("parameter %d starts at %v between %v and %v, want a finite start and ordered bounds",
				j, theta, l.Min[j], l.Max[j])
		}
	}
	return l.Adaptation.check()
}

type linear struct {
	model     func(theta []float64) (Coefficients, []Coefficients)
	sum, term *mat.VecDense
}

func (r linear) absorb(e *Estimator, theta []float64) error {
	value, derivatives, err := r.coefficients(theta)
	if err != nil {
		return err
	}
	carry := e.learner.carry(*e.learner.steps)
	for j, psi := range e.psi {
		r.sum.Zero()
		r.add(carry, value.A, psi)
		r.add(1, derivatives[j].A, e.x)
		r.add(1, derivatives[j].B, e.y)
		if err := r.store(psi, theta); err != nil {
			return err
		}
	}
	r.sum.Zero()
	r.add(1, value.A, e.x)
	r.add(1, value.B, e.y)
	return r.store(e.x, theta)
}

// add adds scale·m·x to the sum.
func (r linear) add(scale float64, m mat.Matrix, x []float64) {
	if m == nil {
		return
	}
	vector := mat.NewVecDense(len(x), x)
	if rows, _ := m.Dims(); rows == 1 {
		r.sum.AddScaledVec(r.sum, scale*m.At(0, 0), vector)
		return
	}
	r.term.MulVec(m, vector)
	r.sum.AddScaledVec(r.sum, scale, r.term)
}

func (r linear) store(to, theta []float64) error {
	for i, value := range r.sum.RawVector().Data {
		if !(math.Abs(value) <= math.MaxFloat32) {
			return fmt.Errorf("alise: the recursion reached %v at theta = %v: Min and Max must keep A stable", value, theta)
		}
		to[i] = flush(value)
	}
	return nil
}

// coefficients calls the model and checks the shapes, on which gonum would panic.
func (r linear) coefficients(theta []float64) (value Coefficients, derivatives []Coefficients, err error) {
	value, derivatives = r.model(theta)
	if len(derivatives) != len(theta) {
		return value, nil, fmt.Errorf("alise: the Model gave %d derivatives for %d parameters", len(derivatives), len(theta))
	}
	err = cmp.Or(r.checkShape(value.A), r.checkShape(value.B))
	for _, derivative := range derivatives {
		err = cmp.Or(err, r.checkShape(derivative.A), r.checkShape(derivative.B))
	}
	return value, derivatives, err
}

func (r linear) checkShape(m mat.Matrix) error {
	if m == nil {
		return nil
	}
	rows, columns := m.Dims()
	if size := r.sum.Len(); rows != columns || rows != 1 && rows != size {
		return fmt.Errorf("alise: the Model gave a %d by %d matrix, want %d by %[3]d or 1 by 1", rows, columns, size)
	}
	return nil
}
