// Package rules says how each ONNX operator is differentiated. There is a file for each family of
// operators, and network layers have a package of their own.
package rules

import (
	"maps"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/layers"
)

// Table returns every operator that is known.
func Table() autodiff.Table {
	table := autodiff.Table{}
	maps.Copy(table, layers.Table())
	return table
}
