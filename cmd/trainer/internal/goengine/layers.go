package goengine

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"

	"github.com/onnxtrain/onnxtrain/tensor"
)

func gemm(c *call) (value, error) {
	y, err := matrixProduct(c.input(0), c.input(1), c.integer("transA", 0) != 0, c.integer("transB", 0) != 0)
	if err != nil {
		return value{}, err
	}
	alpha, beta := c.float("alpha", 1), c.float("beta", 1)
	bias, ok := c.optional(2)
	if !ok {
		bias = value{data: []float64{0}}
	}
	return combine(y, bias, func(x, b float64) float64 { return alpha*x + beta*b })
}

// matMul multiplies rows of any leading shape by one matrix or vector.
func matMul(c *call) (value, error) {
	a, b := c.input(0), c.input(1)
	if len(a.shape) == 0 || len(b.shape) == 0 || len(b.shape) > 2 {
		return value{}, fmt.Errorf("it lacks the product of the shapes %v and %v", a.shape, b.shape)
	}
	leading, width := a.shape[:len(a.shape)-1], a.shape[len(a.shape)-1]
	shape := slices.Concat(leading, b.shape[1:])
	a.shape, b.shape = []int{tensor.Elements(leading), width}, []int{b.shape[0], tensor.Elements(b.shape[1:])}
	y, err := matrixProduct(a, b, false, false)
	y.shape = shape
	return y, err
}

func matrixProduct(a, b value, transposeA, transposeB bool) (value, error) {
	if len(a.shape) != 2 || len(b.shape) != 2 {
		return value{}, fmt.Errorf("it needs matrices, got the shapes %v and %v", a.shape, b.shape)
	}
	left, rows, inner := a.oriented(transposeA)
	right, depth, columns := b.oriented(transposeB)
	if inner != depth {
		return value{}, fmt.Errorf("the shapes %v and %v do not multiply", a.shape, b.shape)
	}
	y, err := newValue(a.dtype, rows, columns)
	if len(y.data) > 0 && inner > 0 {
		blas64.Gemm(left, right, 1, a.matrix(), b.matrix(), 0, y.matrix())
	}
	return y, err
}

func (v value) oriented(transpose bool) (form blas.Transpose, rows, columns int) {
	if transpose {
		return blas.Trans, v.shape[1], v.shape[0]
	}
	return blas.NoTrans, v.shape[0], v.shape[1]
}

func (v value) matrix() blas64.General {
	return blas64.General{Rows: v.shape[0], Cols: v.shape[1], Stride: v.shape[1], Data: v.data}
}

// batchNormalization uses the running statistics, also in a model that was exported for training.
func batchNormalization(c *call) (value, error) {
	x := c.input(0)
	for i := 1; i < 5; i++ {
		if len(x.shape) < 2 || len(c.input(i).data) != x.shape[1] {
			return value{}, fmt.Errorf("the shape %v does not give each channel of %v a value", c.input(i).shape, x.shape)
		}
	}
	scale, bias, mean, variance := c.input(1).data, c.input(2).data, c.input(3).data, c.input(4).data
	y, epsilon, area := value{x.dtype, x.shape, slices.Clone(x.data)}, c.float("epsilon", 1e-5), tensor.Elements(x.shape[2:])
	for i := range y.data {
		k := i / area % x.shape[1]
		y.data[i] = (y.data[i]-mean[k])/math.Sqrt(variance[k]+epsilon)*scale[k] + bias[k]
	}
	return y, nil
}

func layerNormalization(c *call) (value, error) {
	x, epsilon := c.input(0), c.float("epsilon", 1e-5)
	axis, err := normalAxis(c.integer("axis", -1), len(x.shape))
	if err != nil {
		return value{}, err
	}
	axes := axesFrom(axis, len(x.shape))
	centred := against(x, mean(x, axes), subtract)
	variance := mean(centred.mapped(func(x float64) float64 { return x * x }), axes)
	y := against(centred, variance, func(x, variance float64) float64 { return x / math.Sqrt(variance+epsilon) })
	y, err = combine(y, c.input(1), multiply)
	if bias, ok := c.optional(2); ok && err == nil {
		return combine(y, bias, add)
	}
	return y, err
}

func reduceMean(c *call) (value, error) {
	if !c.input(0).dtype.IsFloat() {
		return value{}, errors.New("it lacks the mean of integers")
	}
	return reduction(c, mean)
}

func reduceSum(c *call) (value, error) { return reduction(c, sum) }

func reduction(c *call, fold func(x value, axes []int) value) (value, error) {
	x := c.input(0)
	axes, err := c.axes("axes", len(x.shape))
	if len(axes) == 0 && c.integer("noop_with_empty_axes", 0) == 0 {
		axes = axesFrom(0, len(x.shape))
	}
	y := fold(x, axes)
	if c.integer("keepdims", 1) == 0 {
		y.shape = without(y.shape, axes)
	}
	return y, err
}

func softmax(c *call) (value, error) {
	y, err := logSoftmax(c)
	return y.mapped(math.Exp), err
}

// logSoftmax works along one axis. Before operator set 13 it took all later axes too.
func logSoftmax(c *call) (value, error) {
	x, usual := c.input(0), -1
	if c.opset < 13 {
		usual = 1
	}
	axis, err := normalAxis(c.integer("axis", usual), len(x.shape))
	if err != nil {
		return value{}, err
	}
	axes := []int{axis}
	if c.opset < 13 {
		axes = axesFrom(axis, len(x.shape))
	}
	shifted := against(x, reduce(x, axes, math.Inf(-1), math.Max), subtract)
	return against(shifted, sum(shifted.mapped(math.Exp), axes).mapped(math.Log), subtract), nil
}

// reduce folds the axes, and keeps them with length 1.
func reduce(x value, axes []int, start float64, f func(total, x float64) float64) value {
	y := value{dtype: x.dtype, shape: slices.Clone(x.shape)}
	for _, axis := range axes {
		y.shape[axis] = 1
	}
	y.data = slices.Repeat([]float64{start}, tensor.Elements(y.shape))
	strides := y.strides(len(x.shape))
	for i, element := range x.data {
		at := offset(i, x.shape, strides)
		y.data[at] = f(y.data[at], element)
	}
	return y
}

func sum(x value, axes []int) value { return reduce(x, axes, 0, add) }

func mean(x value, axes []int) value {
	sums := sum(x, axes)
	count := float64(len(x.data)) / float64(len(sums.data))
	return sums.mapped(func(total float64) float64 { return total / count })
}

// against combines x with a reduction of itself, which always broadcasts.
func against(x, reduced value, f func(x, y float64) float64) value {
	y, strides := value{x.dtype, x.shape, make([]float64, len(x.data))}, reduced.strides(len(x.shape))
	for i, element := range x.data {
		y.data[i] = f(element, reduced.data[offset(i, x.shape, strides)])
	}
	return y
}

func axesFrom(first, rank int) (axes []int) {
	for axis := first; axis < rank; axis++ {
		axes = append(axes, axis)
	}
	return axes
}
