package rules_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/layers"
)

type (
	draw  = gradcheck.Draw
	cases = gradcheck.Cases
)

// TestGradients fails on a wrong rule, and on a rule without a check. The layers' own test does
// the same for their part of the table.
func TestGradients(t *testing.T) {
	table, all := rules.Table(), cases{}
	for name := range layers.Table() {
		delete(table, name)
	}
	for _, family := range []cases{
		elementwiseCases(), productCases, reductionCases(), movementCases, indexingCases,
		lossCases, signalCases, sequenceCases, controlCases, classicalCases,
	} {
		maps.Copy(all, family)
	}
	gradcheck.Table(t, table, all)
}

// op applies an operator of any domain.
func op(operator string, inputs ...*ir.Value) *ir.Value {
	dot := strings.LastIndex(operator, ".")
	v := ir.Op(operator[dot+1:], inputs...)
	v.Producer.Domain = operator[:max(dot, 0)]
	return v
}

func list(values ...*ir.Value) []*ir.Value { return values }

// maybe returns v, or leaves it out.
func maybe(d *draw, v *ir.Value) *ir.Value {
	if d.Bool() {
		return nil
	}
	return v
}

// someAxes returns at least one distinct axis, each counted from either end.
func someAxes(d *draw, rank int) []int {
	axes := d.Perm(rank)[:d.Int(1, rank)]
	for i := range axes {
		axes[i] -= rank * d.Int(0, 1)
	}
	return axes
}

func fromZero(axis, rank int) int { return (axis + rank) % rank }
