package blocked

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// With AVX-512, a blocked pointwise convolution multiplies matrices a quarter faster than the
// runtime's Gemm, and half again as fast where Gemm would transpose its left factor. That repays
// the reordering if no side of the product is short.
const (
	wideBlock    = 16
	shortestSide = 256
)

// Linear is the product of the rows of X, which are its leading axes, with a matrix.
type Linear struct {
	X, Weight *ir.Value
	// Bias is nil or a vector.
	Bias *ir.Value
	// Transposed says that the weight is [outputs, inputs].
	Transposed bool
}

func (l Linear) sizes() (inputs, outputs int) {
	if l.Transposed {
		return l.Weight.Shape[1], l.Weight.Shape[0]
	}
	return l.Weight.Shape[0], l.Weight.Shape[1]
}

// Pays reports whether the product can be blocked, and is faster so. A constant weight is not:
// the runtime packs it once.
func (l Linear) Pays(c *autodiff.Call) bool {
	inputs, outputs := l.sizes()
	x := l.unflattened()
	return min(inputs, outputs) >= shortestSide && x.Typical(0, x.Rank()) >= shortestSide*inputs &&
		inputs%wideBlock == 0 && outputs%wideBlock == 0 && l.Weight.Constant() == nil && Size(c) == wideBlock
}

// Differentiate returns the product and the gradients of X and the weight, all as matrices.
func (l Linear) Differentiate(dy *ir.Value) (y, dx, dWeight *ir.Value) {
	inputs, outputs := l.sizes()
	x, dRows := matrix{l.X, inputs}, matrix{dy, outputs}
	forward, backward := matrix{l.Weight, outputs}.byColumns(), matrix{l.Weight, outputs}.byRows(inputs)
	if l.Transposed {
		forward, backward = matrix{l.Weight, inputs}.byRows(outputs), matrix{l.Weight, inputs}.byColumns()
	}
	xBlocks, dBlocks := x.byColumns(), dRows.byColumns()
	y = unblock(multiply(xBlocks, forward, l.Bias, outputs), outputs, false)
	dx = unblock(multiply(dBlocks, backward, nil, inputs), inputs, false)

	// The weight's gradient sums over rows, so one factor needs them in whole blocks.
	switch {
	case !l.wholeBlocksOfRows() && l.Transposed:
		dWeight = ir.Gemm(dRows.plain(), x.plain(), true, false)
	case !l.wholeBlocksOfRows():
		dWeight = ir.Gemm(x.plain(), dRows.plain(), true, false)
	case inputs <= outputs:
		dWeight = unblock(multiply(x.byRows(-1), dBlocks, nil, outputs), outputs, l.Transposed)
	default:
		dWeight = unblock(multiply(dRows.byRows(-1), xBlocks, nil, inputs), inputs, !l.Transposed)
	}
	return y, dx, dWeight
}

// unflattened returns X as it was before a Reshape, which may have merged static sizes into a
// dynamic one.
func (l Linear) unflattened() *ir.Value {
	if reshape := l.X.From("Reshape"); reshape != nil && !l.X.Static() && reshape.In(0).Rank() > l.X.Rank() {
		return reshape.In(0)
	}
	return l.X
}

func (l Linear) wholeBlocksOfRows() bool {
	inputs, _ := l.sizes()
	factor := 1
	for _, size := range l.unflattened().Shape {
		if size != tensor.Dynamic {
			factor *= size
		}
	}
	return factor%(inputs*wideBlock) == 0
}

// matrix is a value seen as rows of some width.
type matrix struct {
	value   *ir.Value
	columns int
}

func (m matrix) plain() *ir.Value { return m.value.ReshapeTo(-1, m.columns) }

// byColumns returns the image whose channels are the columns, and whose pixels are the rows.
func (m matrix) byColumns() *ir.Value {
	return From(m.value.ReshapeTo(1, -1, 1, m.columns)).With("channels_last", 1)
}

// byRows is byColumns of the transpose. The number of rows may be -1.
func (m matrix) byRows(rows int) *ir.Value { return From(m.value.ReshapeTo(1, rows, m.columns, 1)) }

// multiply takes and returns matrices by columns. The right one is in the layout of weights already.
func multiply(left, right, bias *ir.Value, columns int) *ir.Value {
	return Conv(left, right.ReshapeTo(columns, -1, 1, 1), bias).With("kernel_shape", []int{1, 1})
}

func unblock(image *ir.Value, columns int, transpose bool) *ir.Value {
	if transpose {
		return Plain(image, columns).ReshapeTo(columns, -1)
	}
	return Plain(image, columns).With("channels_last", 1).ReshapeTo(-1, columns)
}
