// Package layers holds the gradient rules of network layers: convolution, pooling, normalisation,
// resampling, dropout, recurrence and attention.
package layers

import "github.com/onnxtrain/onnxtrain/graph/internal/autodiff"

// Table returns the operators of this package.
func Table() autodiff.Table {
	return autodiff.Table{}
}
