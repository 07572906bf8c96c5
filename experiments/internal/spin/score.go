package spin

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
)

var errCollapsed = errors.New("the states have become linearly dependent")

// whitening is L⁻ᵀ, where L is the Cholesky factor of sigma. It makes the states orthonormal in
// order, so that each depends only on those before it. Only sigma's upper triangle is read.
func whitening(sigma *mat.Dense) (*mat.TriDense, error) {
	var factor mat.Cholesky
	if raw := sigma.RawMatrix(); !factor.Factorize(mat.NewSymDense(raw.Rows, raw.Data)) {
		return nil, errCollapsed
	}
	var inverse mat.TriDense
	if inverse.InverseTri(factor.RawU()) != nil {
		return nil, errCollapsed
	}
	return &inverse, nil
}

// score says how close a field is to the first eigenfunctions.
type score struct {
	energies []float64
	// misalignment is the paper's d_align: the mean squared sine of the angle between each state and
	// the exact states of its level.
	misalignment float64
	// states is the field after whitening.
	states field
}

func (s score) worstEnergyError() (worst float64) {
	for state, energy := range s.energies {
		worst = max(worst, math.Abs(energy/exactEnergy(state)-1))
	}
	return worst
}

// judge scores fields against the exact solution on a disk.
type judge struct {
	quadrature sample
	// points are those of the paper's 128 by 128 grid that lie in the disk.
	points []point
	// exact has orthonormal columns, level by level, on the whole grid. Its rows follow points.
	exact *mat.Dense
}

func newJudge(states int, radius float64) *judge {
	j := &judge{quadrature: quadrature(radius)}
	var outside []point
	for _, p := range grid(radius, 128) {
		if p.radius() < radius {
			j.points = append(j.points, p)
		} else {
			outside = append(outside, p)
		}
	}
	// The grid's symmetry makes a level's states orthogonal, so normalising them is enough.
	exact := exactValues(states, slices.Concat(j.points, outside))
	for k := range states {
		column := exact.ColView(k).(*mat.VecDense)
		column.ScaleVec(1/column.Norm(2), column)
	}
	j.exact = exact.Slice(0, len(j.points), 0, states).(*mat.Dense)
	return j
}

func (j *judge) score(f field) (score, error) {
	m, err := measure(f, j.quadrature)
	if err != nil {
		return score{}, err
	}
	white, err := whitening(&m.sigma)
	if err != nil {
		return score{}, err
	}
	s := score{states: whitened(f, white)}
	values, err := s.states(j.points)
	if err != nil {
		return score{}, err
	}
	var lambda, overlaps mat.Dense
	lambda.Product(white.T(), &m.pi, white)
	overlaps.Mul(values.T(), j.exact)
	states, _ := lambda.Dims()
	for k := range states {
		n := level(k)
		cosine := mat.Norm(overlaps.Slice(k, k+1, n*n, (n+1)*(n+1)), 2) / mat.Norm(values.ColView(k), 2)
		s.misalignment += (1 - cosine*cosine) / float64(states)
		s.energies = append(s.energies, lambda.At(k, k))
	}
	return s, nil
}

func whitened(f field, white mat.Matrix) field {
	return func(points []point) (*mat.Dense, error) {
		values, err := f(points)
		if err != nil {
			return nil, err
		}
		var product mat.Dense
		product.Mul(values, white)
		return &product, nil
	}
}
