package rules

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// factor is a matrix as it is stored, and whether the product takes its transpose.
type factor struct {
	stored     *ir.Value
	transposed bool
}

func (f factor) turned() factor { return factor{f.stored, !f.transposed} }

// times returns the product, stored as the transpose if that is asked for.
func (f factor) times(right factor, transposed bool) *ir.Value {
	if transposed {
		f, right = right.turned(), f.turned()
	}
	return custom.Linear(f.stored, right.stored, f.transposed, right.transposed)
}

func servesGemm(c *call) bool {
	return custom.ServesProduct(c, c.X.Typical(0, 2)/max(c.Y.Typical(0, 1), 1))
}

func servesMatMul(c *call) bool {
	return c.X.Rank() >= 2 && custom.ServesProduct(c, c.X.Typical(c.X.Rank()-1, c.X.Rank()))
}

func gemmFactors(c *call) (a, b factor) {
	return factor{c.X, c.Int("transA", 0) != 0}, factor{c.In(1), c.Int("transB", 0) != 0}
}

func customGemmResult(c *call) *ir.Value {
	a, b := gemmFactors(c)
	y := a.times(b, false).Scale(c.Float("alpha", 1)).Like(c.Y)
	if bias, beta := c.In(2), c.Float("beta", 1); bias != nil && beta != 0 {
		return y.Add(bias.Scale(beta))
	}
	return y
}

func customGemm(c *call) []*ir.Value {
	c.Replace(customGemmResult(c))
	a, b := gemmFactors(c)
	dy := factor{stored: c.DY.Scale(c.Float("alpha", 1))}
	gradients := list(dy.times(b.turned(), a.transposed), a.turned().times(dy, b.transposed))
	if bias := c.In(2); bias != nil {
		gradients = append(gradients, autodiff.Unbroadcast(c.DY, bias, 0, c.Y).Scale(c.Float("beta", 1)))
	}
	return gradients
}

func frozenGemm(c *call) []*ir.Value {
	if !servesGemm(c) || !custom.ServesFrozen(c, c.In(1)) {
		return nil
	}
	return list(customGemmResult(c))
}

func frozenMatMul(c *call) []*ir.Value {
	weight, transposed := storedMatrix(c.In(1))
	if weight.Rank() != 2 || !servesMatMul(c) || !custom.ServesFrozen(c, weight) {
		return nil
	}
	return list(custom.Linear(c.X, weight, false, transposed))
}

// standInMatMul reads a large weight in place, which the runtime would repack for a probe's few rows.
func standInMatMul(c *call) []*ir.Value {
	weight, transposed := storedMatrix(c.In(1))
	if weight.Constant() == nil || weight.DType != tensor.Float32 || weight.Rank() != 2 || !custom.ServesFrozen(c, weight) || !custom.Serves(c) {
		return nil
	}
	if c.X.Rank() < 2 { // It is a vector, or its rank is not known yet.
		return list(custom.Linear(c.X.Unsqueeze(0), weight, false, transposed).Squeeze(0))
	}
	return list(custom.Linear(c.X, weight, false, transposed))
}

func customMatMul(c *call) []*ir.Value {
	a, b := c.X, c.In(1)
	if b.Rank() == 2 {
		return customLinear(c)
	}
	c.Replace(custom.MatMul(a, b))
	da, db := custom.MatMul(c.DY, swapLast(b, b.Rank())), custom.MatMul(swapLast(a, a.Rank()), c.DY)
	return list(autodiff.Unbroadcast(da, a, 2, b), autodiff.Unbroadcast(db, b, 2, a))
}

// customLinear takes all the leading axes as rows, so that each gradient is a single product.
func customLinear(c *call) []*ir.Value {
	x, dy := factor{stored: c.X}, factor{stored: c.DY}
	var weight factor
	weight.stored, weight.transposed = storedMatrix(c.In(1))
	c.Replace(x.times(weight, false))
	x.stored = c.X.Flatten(c.X.Rank() - 1)
	dWeight := x.turned().times(factor{stored: c.DY.Flatten(c.X.Rank() - 1)}, weight.transposed)
	if weight.transposed {
		dWeight = dWeight.Transpose(1, 0) // cancels against the gradient of the stored weight's Transpose
	}
	return list(dy.times(weight.turned(), false), dWeight)
}
