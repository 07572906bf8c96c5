package vekf

import (
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// In the comments below, S is the covariance, G the Fisher factor, and H = [G G … G] has one copy
// of G for each component.

// readFactor checks the rows of G and scales them. More rows than weights say no more than a
// triangle does, so they are reduced to one.
func (k *fullFilter) readFactor(rows [][]float32, scale float64) (blas64.General, error) {
	if len(rows) == 0 {
		return blas64.General{}, errors.New("the step has no FisherFactor, which the full EKF needs")
	}
	k.factor = k.factor[:0]
	for r, row := range rows {
		if len(row) != k.weights {
			return blas64.General{}, fmt.Errorf("row %d of the step's FisherFactor has %d values, want %d",
				r, len(row), k.weights)
		}
		if j := contract.FirstTooLarge(row, 1e18); j >= 0 {
			return blas64.General{}, fmt.Errorf("%w: element %d of row %d of the step's FisherFactor is %v",
				optimizer.ErrNotFinite, j, r, row[j])
		}
		k.factor = appendScaled(k.factor, row, scale)
	}
	factor := blas64.General{Rows: len(rows), Cols: k.weights, Stride: k.weights, Data: k.factor}
	if factor.Rows > factor.Cols {
		return triangle(factor), nil
	}
	return factor, nil
}

// triangle overwrites a tall matrix G and returns the square R of its QR factorisation: RᵀR = GᵀG.
func triangle(g blas64.General) blas64.General {
	reflectors, size := make([]float64, g.Cols), []float64{0}
	lapack64.Geqrf(g, reflectors, size, -1)
	work := make([]float64, int(size[0]))
	lapack64.Geqrf(g, reflectors, work, len(work))
	g.Rows = g.Cols
	for r := range g.Rows {
		clear(g.Data[r*g.Stride:][:r])
	}
	return g
}

// shrinkCovariance takes UᵀU from S, where U = C⁻¹HS and CCᵀ = I + HSHᵀ. If it returns an error,
// S has not changed.
func (k *fullFilter) shrinkCovariance(g blas64.General) error {
	size := len(k.belief.mean)
	covariance := blas64.General{Rows: size, Cols: size, Stride: size, Data: k.belief.covariance}
	cross, innovation := zeros(&k.cross, g.Rows, size), zeros(&k.innovation, g.Rows, g.Rows)
	for i := range k.ladder {
		block := blas64.General{Rows: k.weights, Cols: size, Stride: size, Data: covariance.Data[i*k.weights*size:]}
		blas64.Gemm(blas.NoTrans, blas.NoTrans, 1, g, block, 1, cross)
	}
	for i := range k.ladder {
		block := blas64.General{Rows: g.Rows, Cols: k.weights, Stride: size, Data: cross.Data[i*k.weights:]}
		blas64.Gemm(blas.NoTrans, blas.Trans, 1, block, g, 1, innovation)
	}
	for r := range g.Rows {
		innovation.Data[r*g.Rows+r]++
	}
	root, ok := lapack64.Potrf(blas64.Symmetric{Uplo: blas.Lower, N: g.Rows, Stride: g.Rows, Data: innovation.Data})
	if !ok || !contract.Finite(floats.Sum(innovation.Data)) {
		return fmt.Errorf("%w: the Fisher factor is too large for the covariance's precision", optimizer.ErrNotFinite)
	}
	blas64.Trsm(blas.Left, blas.NoTrans, 1, root, cross)
	// An entry and its mirror image get the same products in the same order, so S stays symmetric.
	blas64.Gemm(blas.Trans, blas.NoTrans, -1, cross, cross, 1, covariance)
	return nil
}

// moveMeans takes S·[g; g; …; g] from the means, where g is the scaled gradient.
func (k *fullFilter) moveMeans(scale float64) {
	k.gradient = k.gradient[:0]
	for range k.ladder {
		for _, p := range k.parameters {
			k.gradient = appendScaled(k.gradient, p.Gradient, scale)
		}
	}
	for i := range k.belief.mean {
		k.belief.mean[i] -= floats.Dot(k.belief.row(i), k.gradient)
	}
}

func appendScaled(dst []float64, x []float32, scale float64) []float64 {
	for _, value := range x {
		dst = append(dst, scale*float64(value))
	}
	return dst
}

// zeros returns a matrix of zeros in the buffer, which grows if it must.
func zeros(buffer *[]float64, rows, cols int) blas64.General {
	*buffer = slices.Grow((*buffer)[:0], rows*cols)[:rows*cols]
	clear(*buffer)
	return blas64.General{Rows: rows, Cols: cols, Stride: cols, Data: *buffer}
}
