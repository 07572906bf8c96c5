// Package baseline holds the linear learners that the multiscale EKF is compared with. They keep
// every example, and after each new one they refit to a weighted past.
package baseline

import (
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"
)

// Memory says how much each past example counts in the fit. The newest has age 1.
type Memory struct {
	span   int
	weight func(age int) float64
	ridge  float64
}

// Window counts the last examples fully and the others not at all. Ridge penalises |w|²/2.
func Window(examples int, ridge float64) Memory {
	return Memory{examples, func(int) float64 { return 1 }, ridge}
}

// Discounting counts an example by its age to the power of -exponent.
func Discounting(exponent, ridge float64) Memory {
	return Memory{math.MaxInt, func(age int) float64 { return math.Pow(float64(age), -exponent) }, ridge}
}

// history holds the examples that are still remembered, oldest first.
type history struct {
	memory Memory
	inputs int
	// products has a row for each example: the lower triangle of xxᵀ, and then x.
	products, targets, weights []float64
}

func (h *history) triangle() int { return h.inputs * (h.inputs + 1) / 2 }

func (h *history) add(x []float64, target float64) {
	for i := range x {
		for _, other := range x[:i+1] {
			h.products = append(h.products, x[i]*other)
		}
	}
	h.products, h.targets = append(h.products, x...), append(h.targets, target)
	if len(h.targets) > h.memory.span {
		h.products, h.targets = h.products[h.triangle()+h.inputs:], h.targets[1:]
		return
	}
	h.weights = append([]float64{h.memory.weight(len(h.targets))}, h.weights...)
}

// matrices returns views with a row for each example.
func (h *history) matrices() (squares, x blas64.General) {
	rows, stride := len(h.targets), h.triangle()+h.inputs
	return blas64.General{Rows: rows, Cols: h.triangle(), Stride: stride, Data: h.products},
		blas64.General{Rows: rows, Cols: h.inputs, Stride: stride, Data: h.products[h.triangle():]}
}

// curvature returns the Cholesky factor of Σ c·xxᵀ + ridge·I, with a c for each example. A ridge
// above 0 ensures that there is one.
func (h *history) curvature(c []float64) blas64.Triangular {
	squares, _ := h.matrices()
	packed := weightedSum(squares, c)
	full := blas64.Symmetric{Uplo: blas.Lower, N: h.inputs, Stride: h.inputs, Data: make([]float64, h.inputs*h.inputs)}
	for i := range h.inputs {
		packed = packed[copy(full.Data[i*h.inputs:], packed[:i+1]):]
		full.Data[i*h.inputs+i] += h.memory.ridge
	}
	root, _ := lapack64.Potrf(full)
	return root
}

func weightedSum(rows blas64.General, c []float64) []float64 {
	sum := make([]float64, rows.Cols)
	blas64.Gemv(blas.Trans, 1, rows, vector(c), 0, vector(sum))
	return sum
}

// solve overwrites b.
func solve(root blas64.Triangular, b []float64) []float64 {
	lapack64.Potrs(root, blas64.General{Rows: len(b), Cols: 1, Stride: 1, Data: b})
	return b
}

func vector(data []float64) blas64.Vector { return blas64.Vector{N: len(data), Inc: 1, Data: data} }
