package rules

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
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

func customGemm(c *call) []*ir.Value {
	a, b := factor{c.X, c.Int("transA", 0) != 0}, factor{c.In(1), c.Int("transB", 0) != 0}
	alpha, beta, bias := c.Float("alpha", 1), c.Float("beta", 1), c.In(2)
	dy := factor{stored: c.DY.Scale(alpha)}
	gradients := list(dy.times(b.turned(), a.transposed), a.turned().times(dy, b.transposed))
	y := a.times(b, false).Scale(alpha).Like(c.Y)
	if bias != nil {
		gradients = append(gradients, autodiff.Unbroadcast(c.DY, bias, 0, c.Y).Scale(beta))
		if beta != 0 { // the runtime then ignores the bias, even if that is not finite
			y = y.Add(bias.Scale(beta))
		}
	}
	c.Replace(y)
	return gradients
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
