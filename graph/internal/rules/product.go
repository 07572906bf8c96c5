package rules

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
)

// largestCofactorSize is the size up to which Det's gradient is made of determinants. That also
// serves singular matrices, but its cost grows with the fifth power of the size.
const largestCofactorSize = 8

var products = autodiff.Table{
	"Gemm": {Gradient: gemm, Frozen: frozenGemm},
	"MatMul": {
		Gradient: matMul, Rewrite: avoidTransposeTimesVector, Lower: lowerVectorProduct,
		Frozen: frozenMatMul, StandIn: standInMatMul, Fuse: custom.Attention,
	},
	"Einsum": {Gradient: einsum},
	"Det":    noted("Above 8 x 8, or at a dynamic size, the matrix must be invertible.", gradient(determinant)),

	"com.microsoft.FusedMatMul": lowering(func(c *call) *ir.Value {
		a := fusedOperand(c.X, c.Int("transBatchA", 0), c.Int("transA", 0))
		b := fusedOperand(c.In(1), c.Int("transBatchB", 0), c.Int("transB", 0))
		return a.MatMul(b).Scale(c.Float("alpha", 1))
	}),
}

func gemm(c *call) []*ir.Value {
	if servesGemm(c) {
		return customGemm(c)
	}
	a, b := c.X, c.In(1)
	transA, transB := c.Int("transA", 0) != 0, c.Int("transB", 0) != 0
	da, db := ir.Gemm(c.DY, b, false, !transB), ir.Gemm(a, c.DY, !transA, false)
	if transA {
		da = ir.Gemm(b, c.DY, transB, true)
	}
	if transB {
		db = ir.Gemm(c.DY, a, true, transA)
	}
	if alpha := c.Float("alpha", 1); alpha != 1 {
		da.With("alpha", alpha)
		db.With("alpha", alpha)
	}
	if !c.Wants(2) {
		return list(da, db)
	}
	return list(da, db, autodiff.Unbroadcast(c.DY, c.In(2), 0, c.Y).Scale(c.Float("beta", 1)))
}

func matMul(c *call) []*ir.Value {
	a, b := c.X, c.In(1)
	if servesMatMul(c) {
		return customMatMul(c)
	}
	if b.Rank() == 2 {
		return matrixProduct(c)
	}
	da, db := c.DY.MatMul(swapLast(b, b.Rank())), swapLast(a, a.Rank()).MatMul(c.DY)
	return list(zeroIfEmpty(autodiff.Unbroadcast(da, a, 2, b), b, -1), zeroIfEmpty(autodiff.Unbroadcast(db, b, 2, a), a, -2))
}

// zeroIfEmpty guards a batched product that sums over an axis of v. If that axis is empty, as when
// no token is routed to an expert, ONNX Runtime leaves all but the first matrix unwritten.
func zeroIfEmpty(product, v *ir.Value, axis int) *ir.Value {
	if v.Shape[v.Axis(axis)] > 0 {
		return product
	}
	return v.Dim(axis).Greater(ir.Int(0)).Where(product, zero())
}

// matrixProduct takes all the leading axes of a as rows, so that each gradient is a single product.
func matrixProduct(c *call) []*ir.Value {
	a := c.X
	weight, transposed := storedMatrix(c.In(1))
	rows, dRows := a.Flatten(a.Rank()-1), c.DY.Flatten(a.Rank()-1)
	da, db := ir.Gemm(dRows, weight, false, !transposed), ir.Gemm(rows, dRows, true, false)
	if transposed {
		db = ir.Gemm(dRows, rows, true, false).Transpose(1, 0) // cancels against the gradient of the stored weight's Transpose
	}
	if a.Rank() > 2 {
		da = da.ReshapeLike(a)
	}
	return list(da, db)
}

// storedMatrix looks through a Transpose of a matrix.
func storedMatrix(v *ir.Value) (stored *ir.Value, transposed bool) {
	if node := v.From("Transpose"); node != nil && slices.Equal(permutation(node), []int{1, 0}) {
		return node.In(0), true
	}
	return v, false
}

func lowerVectorProduct(c *call) []*ir.Value {
	switch a, b := c.X, c.In(1); {
	case a.Rank() == 1 && b.Rank() == 1:
		return list(a.Mul(b).Sum(0))
	case a.Rank() == 1:
		return list(a.Unsqueeze(0).MatMul(b).Squeeze(-2))
	case b.Rank() == 1:
		return list(a.MatMul(b.Unsqueeze(1)).Squeeze(-1))
	}
	return nil
}

// avoidTransposeTimesVector makes the vector a column, as the runtime's fused form of such a product
// forgets to transpose. The guard on a written graph cannot tell the rank of a computed value.
func avoidTransposeTimesVector(c *call) []*ir.Value {
	if c.In(1).Rank() != 1 || c.X.From("Transpose") == nil {
		return nil
	}
	return lowerVectorProduct(c)
}

func fusedOperand(v *ir.Value, transposeBatch, transpose int) *ir.Value {
	rank := v.Rank()
	if transposeBatch != 0 {
		v = v.Transpose(append(ir.Span(1, rank-1), 0, rank-1)...)
	}
	if transpose != 0 && rank > 1 {
		v = swapLast(v, rank)
	}
	return v
}

func swapLast(v *ir.Value, rank int) *ir.Value {
	return v.Transpose(append(ir.Span(0, rank-2), rank-1, rank-2)...)
}

func determinant(c *call) *ir.Value {
	scale := c.DY.Unsqueeze(-1, -2)
	size := c.X.Shape[c.X.Rank()-1]
	if size < 1 || size > largestCofactorSize {
		inverse := ir.Op("Inverse", c.X)
		inverse.Producer.Domain = "com.microsoft"
		return swapLast(inverse, c.X.Rank()).Mul(scale.Mul(c.Y.Unsqueeze(-1, -2)))
	}
	// Cofactor (i, j) is the determinant of the matrix with unit vector j in place of row i.
	index := ir.Ints(ir.Span(0, size)...)
	identity := index.Unsqueeze(1).Equal(index)
	isRow, unit := identity.ReshapeTo(size, 1, size, 1), identity.Float().ReshapeTo(1, size, 1, size)
	return ir.Op("Det", isRow.Where(unit, c.X.Unsqueeze(-3, -4))).Mul(scale)
}
