package baseline

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
)

// Softmax regression has no closed form. After each example it takes a few Newton steps from the
// previous fit, with one block of the Hessian for each class. Those blocks ignore how the classes
// pull on each other, so full steps would diverge.
const (
	newtonSteps   = 3
	stepFraction  = 0.6
	largestChange = 0.3
)

// Softmax is weighted softmax regression with a bias.
type Softmax struct {
	history history
	// weights and probabilities have a row for each class. Probabilities has a column for each example.
	weights, probabilities [][]float64
	scratch                []float64
}

// NewSoftmax returns a learner whose weights start at 0.
func NewSoftmax(memory Memory, inputs, classes int) *Softmax {
	s := &Softmax{history: history{memory: memory, inputs: inputs + 1}, probabilities: make([][]float64, classes)}
	for range classes {
		s.weights = append(s.weights, make([]float64, inputs+1))
	}
	return s
}

// Learn returns the cross-entropy on an example, and then refits.
func (s *Softmax) Learn(x []float64, label float64) (loss float64) {
	s.history.add(append(slices.Clip(x), 1), label)
	s.predictAll()
	loss = -math.Log(s.probabilities[int(label)][len(s.history.targets)-1])
	curvatures := s.curvatures()
	for step := range newtonSteps {
		if step > 0 {
			s.predictAll()
		}
		s.descend(curvatures)
	}
	return loss
}

func (s *Softmax) predictAll() {
	_, x := s.history.matrices()
	totals := s.zeros()
	for class, weights := range s.weights {
		p := slices.Grow(s.probabilities[class][:0], x.Rows)[:x.Rows]
		blas64.Gemv(blas.NoTrans, 1, x, vector(weights), 0, vector(p))
		for i, logit := range p {
			p[i] = math.Exp(logit)
		}
		floats.Add(totals, p)
		s.probabilities[class] = p
	}
	for _, p := range s.probabilities {
		floats.Div(p, totals)
	}
}

func (s *Softmax) curvatures() (roots []blas64.Triangular) {
	c := s.zeros()
	for _, p := range s.probabilities {
		for i, weight := range s.history.weights {
			c[i] = weight * p[i] * (1 - p[i])
		}
		roots = append(roots, s.history.curvature(c))
	}
	return roots
}

// gradient returns the gradient of the weighted loss and the ridge for one class's weights.
func (s *Softmax) gradient(class int) []float64 {
	h, residuals := &s.history, s.zeros()
	for i, p := range s.probabilities[class] {
		if int(h.targets[i]) == class {
			p--
		}
		residuals[i] = h.weights[i] * p
	}
	_, x := h.matrices()
	gradient := weightedSum(x, residuals)
	floats.AddScaled(gradient, h.memory.ridge, s.weights[class])
	return gradient
}

func (s *Softmax) descend(curvatures []blas64.Triangular) {
	var steps [][]float64
	fraction := stepFraction
	for class, root := range curvatures {
		steps = append(steps, solve(root, s.gradient(class)))
		fraction = min(fraction, largestChange/floats.Norm(steps[class], math.Inf(1)))
	}
	// Adding the same to every class changes no prediction, and the ridge is least when they sum to 0.
	centre := make([]float64, s.history.inputs)
	for class, step := range steps {
		floats.AddScaled(s.weights[class], -fraction, step)
		floats.AddScaled(centre, 1/float64(len(steps)), s.weights[class])
	}
	for _, weights := range s.weights {
		floats.Sub(weights, centre)
	}
}

func (s *Softmax) zeros() []float64 {
	s.scratch = slices.Grow(s.scratch[:0], len(s.history.targets))[:len(s.history.targets)]
	clear(s.scratch)
	return s.scratch
}
