package baseline

import "gonum.org/v1/gonum/floats"

// Regression is weighted ridge regression, solved exactly.
type Regression struct {
	history history
	weights []float64
	scratch []float64
}

// NewRegression returns a learner whose weights start at 0.
func NewRegression(memory Memory, inputs int) *Regression {
	return &Regression{history: history{memory: memory, inputs: inputs}, weights: make([]float64, inputs)}
}

// Learn returns the squared error on an example, and then refits.
func (r *Regression) Learn(x []float64, target float64) float64 {
	residual := floats.Dot(r.weights, x) - target
	h := &r.history
	h.add(x, target)
	r.scratch = append(r.scratch[:0], h.weights...)
	floats.Mul(r.scratch, h.targets)
	_, inputs := h.matrices()
	r.weights = solve(h.curvature(h.weights), weightedSum(inputs, r.scratch))
	return residual * residual
}
