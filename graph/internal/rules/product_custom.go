package rules

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
)

// factor is a stack of matrices as it is stored, and whether the product takes their transposes.
type factor struct {
	stored     *ir.Value
	transposed bool
}

// factorOf looks through a Transpose of the last two axes.
func factorOf(v *ir.Value) factor {
	rank := v.Rank()
	if node := v.From("Transpose"); node != nil && slices.Equal(permutation(node), append(ir.Span(0, rank-2), rank-1, rank-2)) {
		return factor{node.In(0), true}
	}
	return factor{v, false}
}

func (f factor) turned() factor { return factor{f.stored, !f.transposed} }

// times returns the product, stored as the transpose if that is asked for.
func (f factor) times(right factor, transposed bool) *ir.Value {
	if transposed {
		f, right = right.turned(), f.turned()
	}
	return custom.Product(f.stored, right.stored, f.transposed, right.transposed)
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
	x, weight := c.X, c.In(1)
	a, b, dy := factor{stored: x}, factorOf(weight), factor{stored: c.DY}
	c.Replace(a.times(b, false))
	da := dy.times(b.turned(), false)
	if weight.Rank() == 2 { // all the leading axes are rows of a single product
		a.stored, dy.stored = x.Flatten(x.Rank()-1), c.DY.Flatten(x.Rank()-1)
	}
	db := a.turned().times(dy, b.transposed)
	if weight.Rank() > 2 {
		da, db = autodiff.Unbroadcast(da, x, 2, weight), autodiff.Unbroadcast(db, b.stored, 2, x)
	}
	if b.transposed {
		db = swapLast(db, weight.Rank()) // cancels against the gradient of the stored factor's Transpose
	}
	return list(da, db)
}
