// Package contract holds the checks that keep every optimizer's promises: bad settings and steps are
// refused before anything changes, and a state loads whole or not at all.
//
// Package optimizer imports this one, so its Parameter and State are matched here by their fields.
package contract

import (
	"errors"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
)

// These are the errors of the same names in package optimizer.
var (
	ErrNotFinite     = errors.New("the loss or gradient is not finite")
	ErrStateMismatch = errors.New("the saved state does not fit this optimizer")
)

// maxGradient leaves room in float32 for a few squares to be added.
const maxGradient = 1 << 62

type parameter = struct {
	Name     string
	Shape    []int
	FanIn    float64
	Value    []float32
	Gradient []float32
	Rows     func() []int64
}

// CheckParameters requires distinct names, and a value, gradient and shape of one size. A nil shape
// fits any size.
func CheckParameters[P ~parameter](parameters []P) error {
	seen := make(map[string]bool, len(parameters))
	for _, each := range parameters {
		p := parameter(each)
		switch {
		case seen[p.Name]:
			return fmt.Errorf("two parameters are named %q", p.Name)
		case len(p.Gradient) != len(p.Value):
			return fmt.Errorf("parameter %q has %d values but %d gradients", p.Name, len(p.Value), len(p.Gradient))
		case p.Shape != nil && !shapeHolds(p.Shape, len(p.Value)):
			return fmt.Errorf("parameter %q has shape %v but %d values", p.Name, p.Shape, len(p.Value))
		}
		seen[p.Name] = true
	}
	return nil
}

func shapeHolds(shape []int, size int) bool {
	product := 1.0
	for _, dim := range shape {
		if dim < 0 {
			return false
		}
		product *= float64(dim)
	}
	return product == float64(size)
}

// Sizes returns the number of values in each parameter.
func Sizes[P ~parameter](parameters []P) []int {
	sizes := make([]int, len(parameters))
	for i, p := range parameters {
		sizes[i] = len(parameter(p).Value)
	}
	return sizes
}

// CheckFinite returns [ErrNotFinite] unless the loss is finite and every gradient can be squared in
// float32. It reads the gradients only if norm, their Euclidean norm, is 0 or leaves a doubt.
func CheckFinite[P ~parameter](parameters []P, loss, norm float64) error {
	if !Finite(loss) {
		return fmt.Errorf("%w: the loss is %v", ErrNotFinite, loss)
	}
	if norm > 0 && norm <= maxGradient {
		return nil
	}
	for _, each := range parameters {
		p := parameter(each)
		if i := FirstTooLarge(p.Gradient, maxGradient); i >= 0 {
			return fmt.Errorf("%w: element %d of the gradient of %q is %v", ErrNotFinite, i, p.Name, p.Gradient[i])
		}
	}
	if !Finite(norm) {
		return fmt.Errorf("%w: the gradient's norm is %v", ErrNotFinite, norm)
	}
	return nil
}

// CheckPerParameter checks a field of a step, such as SecondGradient, that holds one vector for each
// parameter. Its values are held to the same limit as a gradient's.
func CheckPerParameter[P ~parameter](parameters []P, field string, vectors [][]float32) error {
	if len(vectors) != len(parameters) {
		return fmt.Errorf("the step's %s has %d vectors, want one for each of %d parameters",
			field, len(vectors), len(parameters))
	}
	for j, x := range vectors {
		p := parameter(parameters[j])
		if len(x) != len(p.Value) {
			return fmt.Errorf("the step's %s has %d values for %q, want %d", field, len(x), p.Name, len(p.Value))
		}
		if i := FirstTooLarge(x, maxGradient); i >= 0 {
			return fmt.Errorf("%w: element %d of the step's %s for %q is %v", ErrNotFinite, i, field, p.Name, x[i])
		}
	}
	return nil
}

// FirstTooLarge returns the index of the first value that is NaN or beyond ±limit, or -1.
func FirstTooLarge(x []float32, limit float64) int {
	if kernel.SumSquares(x) <= limit*limit {
		return -1
	}
	for i, value := range x {
		if !(math.Abs(float64(value)) <= limit) {
			return i
		}
	}
	return -1
}

// Finite reports whether x is neither NaN nor infinite.
func Finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
